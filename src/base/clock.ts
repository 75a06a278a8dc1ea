import { randomUUID } from "node:crypto";

/** Time and chance, passed in so that delivery can run under a simulated clock. */
export interface Clock {
  /** Epoch milliseconds, for what is stored. It can jump. */
  now(): number;
  /** Milliseconds that never jump, for measuring a wait within this process. */
  monotonic(): number;
  random(): number;
  /** A name that nobody else has or can guess. */
  uniqueId(): string;
  /** Gives a function that calls the timer off. With `unref`, the timer does not keep the process alive. */
  after(ms: number, fire: () => void, options?: { readonly unref: boolean }): () => void;
  /** Resolves once the input that has already arrived has been read. */
  afterInput(): Promise<void>;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: Date.now,
  monotonic: () => performance.now(),
  random: Math.random,
  uniqueId: randomUUID,
  after(ms: number, fire: () => void, options?: { readonly unref: boolean }): () => void {
    const timer = setTimeout(fire, Math.min(ms, LONGEST_TIMER_MS));
    if (options?.unref) timer.unref();
    return () => clearTimeout(timer);
  },
  afterInput: () => new Promise((resolve) => setImmediate(resolve)),
};

/** Resolves when `work` does, or with undefined once the time is up or the signal aborts. */
export function within<T>(
  clock: Clock,
  ms: number,
  work: Promise<T>,
  signal?: AbortSignal,
): Promise<T | undefined> {
  return new Promise<T | undefined>((resolve, reject) => {
    const giveUp = (): void => {
      tidy();
      resolve(undefined);
    };
    const callOff = clock.after(ms, giveUp);
    const tidy = (): void => {
      callOff();
      signal?.removeEventListener("abort", giveUp);
    };
    work.then(resolve, reject).finally(tidy);
    if (signal?.aborted) giveUp();
    else signal?.addEventListener("abort", giveUp);
  });
}

/** Ends early, and without an error, when the signal aborts. */
export async function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  await within(clock, ms, new Promise<never>(() => {}), signal);
}
