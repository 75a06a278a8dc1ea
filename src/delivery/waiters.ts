import type { PromptView } from "../core/record.js";

/** Hears once about each key that it waits for. One waiter may wait for many, which costs next to no memory. */
export interface Waiter {
  settle(view: PromptView): void;
  fail(error: unknown): void;
}

/** Those who wait for a prompt to settle, by key. */
export class Waiters {
  private readonly byKey = new Map<string, readonly Waiter[]>();

  get keys(): string[] {
    return [...this.byKey.keys()];
  }

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  add(keys: readonly string[], waiter: Waiter): void {
    const alone = [waiter];
    for (const key of keys) this.byKey.set(key, this.byKey.get(key)?.concat(waiter) ?? alone);
  }

  remove(key: string, waiter: Waiter): void {
    const others = this.take(key).filter((each) => each !== waiter);
    if (others.length > 0) this.byKey.set(key, others);
  }

  settle(view: PromptView): void {
    for (const waiter of this.take(view.prompt.key)) waiter.settle(view);
  }

  fail(keys: readonly string[], error: unknown): void {
    for (const key of keys) for (const waiter of this.take(key)) waiter.fail(error);
  }

  failAll(error: unknown): void {
    this.fail(this.keys, error);
  }

  private take(key: string): readonly Waiter[] {
    const waiters = this.byKey.get(key) ?? [];
    this.byKey.delete(key);
    return waiters;
  }
}
