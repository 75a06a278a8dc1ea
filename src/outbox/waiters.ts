import type { Standing } from "../core/record.js";

export interface Waiter {
  settle(standing: Standing): void;
  fail(error: unknown): void;
}

/** The callers of `settled`, by key. */
export class Waiters {
  private readonly byKey = new Map<string, Set<Waiter>>();

  get keys(): string[] {
    return [...this.byKey.keys()];
  }

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  wait(key: string, signal: AbortSignal | undefined): { result: Promise<Standing>; waiter: Waiter } {
    let waiter!: Waiter;
    const result = new Promise<Standing>((resolve, reject) => {
      const onAbort = (): void => waiter.fail(signal?.reason);
      const leave = (): void => {
        signal?.removeEventListener("abort", onAbort);
        const fellows = this.byKey.get(key);
        if (fellows?.delete(waiter) && fellows.size === 0) this.byKey.delete(key);
      };
      waiter = {
        settle(standing: Standing): void {
          leave();
          resolve(standing);
        },
        fail(error: unknown): void {
          leave();
          reject(error);
        },
      };
      this.byKey.set(key, (this.byKey.get(key) ?? new Set<Waiter>()).add(waiter));
      signal?.addEventListener("abort", onAbort);
    });
    return { result, waiter };
  }

  settle(standing: Standing): void {
    for (const waiter of this.byKey.get(standing.prompt.key) ?? []) waiter.settle(standing);
  }

  failAll(error: unknown): void {
    for (const waiters of this.byKey.values()) for (const waiter of waiters) waiter.fail(error);
  }
}
