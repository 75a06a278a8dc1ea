import { PAGE_SIZE } from "../core/limits.js";
import type { PromptView } from "../core/record.js";
import { storedPrompts, wholeView } from "../store/reads.js";
import { unknownKey } from "../store/rules.js";
import type { Query, Store } from "../store/store.js";

/** Hears once about each key that it waits for. One waiter may wait for many, which costs next to no memory. */
export interface Waiter {
  settle(view: PromptView): void;
  fail(error: unknown): void;
}

/** Most of the keys in a look are not at rest and give no row, so it can name many more than a page. */
const KEYS_AT_ONCE = 10 * PAGE_SIZE;

/** Those who wait for a prompt to settle, by key. */
export class Waiters {
  private readonly byKey = new Map<string, readonly Waiter[]>();
  private unwatch: (() => void) | null = null;
  private looking: "no" | "yes" | "again" = "no";

  constructor(
    private readonly store: Store,
    private readonly isSettled: (view: PromptView) => boolean,
  ) {}

  get keys(): string[] {
    return [...this.byKey.keys()];
  }

  /** Add first and look second, or a prompt that settles in between would never be reported. */
  add(keys: readonly string[], waiter: Waiter): void {
    const alone = [waiter];
    for (const key of keys) this.byKey.set(key, this.byKey.get(key)?.concat(waiter) ?? alone);
    if (keys.length > 0) this.unwatch ??= this.store.watch("results", () => void this.lookAtAll());
  }

  remove(key: string, waiter: Waiter): void {
    const others = this.byKey.get(key)?.filter((each) => each !== waiter) ?? [];
    if (others.length > 0) this.byKey.set(key, others);
    else this.take(key);
  }

  offer(view: PromptView): void {
    if (this.isSettled(view)) this.settle(view);
  }

  /** For keys that are known to be stored. */
  async lookAtRest(keys: readonly string[]): Promise<void> {
    for (const page of pagesOf(keys, KEYS_AT_ONCE)) {
      await this.lookFor({ keys: page, only: "at-rest" }).catch((error) => this.fail(page, error));
    }
  }

  /** News that comes during a look is answered by one more. */
  async lookAtAll(): Promise<void> {
    const isBusy = this.looking !== "no";
    this.looking = "again";
    if (isBusy) return;
    while (this.looking === "again") {
      this.looking = "yes";
      await this.lookAtRest(this.keys);
    }
    this.looking = "no";
  }

  /** The prompts behind a held or paused one are blocked, which settles them too. */
  async lookBehind({ conversation }: PromptView): Promise<void> {
    if (conversation.name === null || this.byKey.size === 0) return;
    await this.lookFor({ conversationId: conversation.id, states: ["queued"] }).catch((error) =>
      this.failAll(error),
    );
  }

  private async lookFor(query: Query): Promise<void> {
    for await (const stored of storedPrompts(this.store, { ...query, texts: true })) {
      const isWanted = this.byKey.has(stored.view.prompt.key) && this.isSettled(stored.view);
      if (isWanted) this.settle(await wholeView(this.store, stored));
    }
  }

  /** Reads each key, and fails those that are unknown. `unsettled` may settle or fail the others. */
  async lookAtEach(keys: readonly string[], unsettled: (view: PromptView) => void): Promise<void> {
    try {
      for (const page of pagesOf(keys, PAGE_SIZE)) {
        const unknown = new Set(page);
        for (const stored of await this.store.list({ keys: page, texts: true }, PAGE_SIZE)) {
          const view = await wholeView(this.store, stored);
          unknown.delete(view.prompt.key);
          if (this.isSettled(view)) this.settle(view);
          else unsettled(view);
        }
        for (const key of unknown) this.fail([key], unknownKey(key));
      }
    } catch (error) {
      this.fail(keys, error);
    }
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
    if (this.byKey.size === 0) {
      this.unwatch?.();
      this.unwatch = null;
    }
    return waiters;
  }
}

function* pagesOf(keys: readonly string[], size: number): Generator<readonly string[]> {
  for (let at = 0; at < keys.length; at += size) yield keys.slice(at, at + size);
}
