// When to pause an agent, when to probe it, and how to come back. In an outage every prompt that is sent fails, and
// most such prompts must then be held. So after a few failures we send one prompt at a time, ever more rarely.
import type { Outcome } from "./failure-kinds.js";
import type { Failure } from "./verdicts.js";

const FAILURES_TO_PAUSE = 3;
const FIRST_WAIT_MS = 1_000;
const LONGEST_WAIT_MS = 300_000;
/** An agent can name any wait, also one that would end past the last date. */
const LONGEST_STATED_MS = 366 * 86_400_000;
/** The clocks of two workers may differ by this much before we take it that one has gone back. */
export const CLOCK_SKEW_MS = 60_000;
/** A conversation that has failed in this many streaks, while others worked in between, is itself at fault. */
const STREAKS_TO_BLAME = 2;
/** While the workers come back, they may take on twice as much after each such span. */
export const WIDENING_MS = 10_000;

export type Failed = Extract<Outcome, { type: "failed" }>;

/** Stored in the outbox, so that all its workers share it. Times are epoch milliseconds. */
export interface Pause {
  readonly failure: Pick<Failure, "cause" | "detail">;
  readonly since: number;
  readonly failedProbes: number;
  readonly nextTryAt: number;
  readonly decidedAt: number;
  /** The worker whose probe is under way. */
  readonly prober: number | null;
}

/** One of the failures since the last turn that worked. */
export interface Strike {
  readonly conversationId: string;
  /** When its turn began, and when it failed. */
  readonly since: number;
  readonly at: number;
  readonly kind: Failed["kind"];
}

/**
 * A second failure in one conversation may be the same bad prompt, and so adds nothing, unless it is a rate limit.
 * Nor does a turn that was open at the time of a crash, which has cut it too.
 */
export function withStrike(streak: readonly Strike[], strike: Strike): readonly Strike[] {
  const isRepeat = ({ conversationId, at, kind }: Strike): boolean =>
    (conversationId === strike.conversationId && strike.kind !== "rate-limit") ||
    (kind === "crash" && strike.kind === "crash" && strike.since < at);
  return streak.length >= FAILURES_TO_PAUSE || streak.some(isRepeat) ? streak : [...streak, strike];
}

/** One more conversation would tell an outage from bad prompts, and another try of these would only use up attempts. */
export function triedEnough(streak: readonly Strike[]): string[] {
  return streak.length === FAILURES_TO_PAUSE - 1 ? streak.map(({ conversationId }) => conversationId) : [];
}

/** Without this, three bad prompts at the end of an inbox would look like an outage for hours. */
export function isToBlame(endedStreaks: number, { kind }: Failed): boolean {
  return endedStreaks >= STREAKS_TO_BLAME && kind !== "quota" && kind !== "rate-limit";
}

/** An agent that says its quota is spent, or how long to wait, is believed the first time. */
export function shouldPause(streak: readonly Strike[], { kind, waitMs }: Failed): boolean {
  return streak.length >= FAILURES_TO_PAUSE || kind === "quota" || waitMs !== null;
}

export function waitAfter(failedTries: number): number {
  return Math.min(FIRST_WAIT_MS * 2 ** failedTries, LONGEST_WAIT_MS);
}

/** A turn that began before the pause says nothing new, unless it names a later time. */
export function afterFailure(pause: Pause | null, failed: Failed, wasProbe: boolean, now: number): Pause {
  const failure = { cause: failed.failure.cause, detail: failed.failure.detail };
  const stated = now + Math.min(failed.waitMs ?? 0, LONGEST_STATED_MS);
  if (pause !== null && !wasProbe)
    return failed.waitMs !== null && stated > pause.nextTryAt
      ? { ...pause, failure, nextTryAt: stated }
      : pause;
  const failedProbes = pause === null ? 0 : pause.failedProbes + 1;
  const nextTryAt = Math.max(now + waitAfter(failedProbes), stated, pause === null ? 0 : dueAt(pause, now));
  return { failure, since: pause?.since ?? now, failedProbes, nextTryAt, decidedAt: now, prober: null };
}

/** A wait that began in the future shows that the clock has gone back, and counts as over. */
export function dueAt({ nextTryAt, decidedAt }: Pause, now: number): number {
  return decidedAt > now + CLOCK_SKEW_MS ? now : nextTryAt;
}

/** Makes the worker the prober, if a probe is due and nobody else is at it. `gone` is a worker that has ended. */
export function withProber(pause: Pause, worker: number, gone: number | null, now: number): Pause {
  const isFree = pause.prober === null || pause.prober === gone;
  return isFree && dueAt(pause, now) <= now ? { ...pause, prober: worker } : pause;
}

/**
 * A prompt that has failed and is queued again risks no new hold, so it is the usual probe. Every third is one that
 * has not failed, or a few bad prompts could keep a healthy agent paused.
 */
export function prefersUntried({ failedProbes }: Pause): boolean {
  return failedProbes % 3 === 2;
}

/** How many conversations a worker may have at once after a pause. It doubles with each round of turns that work. */
export function widthAfter(workedTurns: number, elapsedMs: number): number {
  return (2 + workedTurns) * 2 ** Math.floor(elapsedMs / WIDENING_MS);
}
