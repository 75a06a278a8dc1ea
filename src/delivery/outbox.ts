import type { Clock } from "../base/clock.js";
import type { Submission } from "../core/admission.js";
import { AcpRetryError, hasCode } from "../core/errors.js";
import { PAGE_SIZE } from "../core/limits.js";
import type { Block, Decision, Resolution, TimelineEvent } from "../core/model.js";
import { cancel, resolve } from "../core/orders.js";
import type { PromptView } from "../core/record.js";
import type { State } from "../core/states.js";
import type { InboxEntry } from "../inbox/entry.js";
import type { Store } from "../store/store.js";
import { Courier, type Delivery } from "./courier.js";
import type { RunEnd } from "./run.js";
import { submissionOf } from "./submission.js";
import type { Waiter } from "./waiters.js";

export type { Delivery };

export interface Arrival {
  readonly entry: InboxEntry;
  /** Goes in front of an error about the entry. */
  readonly origin: string;
  /** It is a line of an inbox that is run again, so it may replace a waiting prompt that was never sent. */
  readonly corrects?: boolean;
}

export interface OutboxParts {
  readonly store: Store;
  readonly clock: Clock;
  readonly delivery: Delivery | null;
  /** The `cwd` option as an absolute path, if it was given. */
  readonly defaultCwd: string | null;
  /** Checks the folder that a new prompt names. Default: any will do. */
  readonly isFolder?: (path: string) => boolean;
  readonly warn?: (message: string) => void;
  readonly onChange: ((view: PromptView) => void) | null;
}

/** An open outbox. The library and the command are both thin layers over it. */
export class Outbox {
  private readonly store: Store;
  private readonly courier: Courier;
  private readonly requests = new Set<Promise<unknown>>();
  private isShut = false;
  private closed: Promise<void> | null = null;

  constructor(private readonly parts: OutboxParts) {
    this.store = parts.store;
    this.courier = new Courier(parts.store, parts.clock, parts.delivery, parts.onChange ?? (() => {}));
  }

  /** Joins as a worker, stores `first`, and then delivers. Throws if the outbox belongs to another target. */
  async start(first?: Iterable<Arrival>): Promise<void> {
    await this.courier.start();
    if (first !== undefined) await this.add(first);
  }

  get stopped(): RunEnd | null {
    return this.courier.stopped;
  }

  resume(): void {
    this.courier.resume();
  }

  wake(): void {
    this.courier.wake();
  }

  settled(key: string, signal?: AbortSignal): Promise<PromptView> {
    return this.courier.settled(key, signal);
  }

  watch(keys: readonly string[], waiter: Waiter): void {
    this.courier.watch(keys, waiter);
  }

  idle(): Promise<void> {
    return this.courier.idle();
  }

  ended(): Promise<void> {
    return this.courier.ended();
  }

  leave(how: "gently" | "now"): Promise<void> {
    return this.courier.leave(how);
  }

  get(key: string): Promise<PromptView | null> {
    return this.store.read(key);
  }

  head(conversationId: string): Promise<PromptView | null> {
    return this.store.head(conversationId);
  }

  count(): Promise<Partial<Record<State, number>>> {
    return this.store.count();
  }

  content(key: string): Promise<Block[] | null> {
    return this.store.content(key);
  }

  timeline(key: string): Promise<TimelineEvent[]> {
    return this.store.timeline(key);
  }

  /** Stores all of them or none. */
  async add(arrivals: Iterable<Arrival>): Promise<void> {
    const { defaultCwd, onChange } = this.parts;
    function* submissions(): Generator<Submission> {
      for (const { entry, origin } of arrivals) yield submissionOf(entry, defaultCwd, origin);
    }
    const fresh = await this.written(this.store.addPrompts(submissions()));
    if (onChange !== null) for (const key of fresh) onChange(await this.read(key));
    this.courier.wake();
  }

  async read(key: string): Promise<PromptView> {
    const view = await this.store.read(key);
    if (view === null) throw new AcpRetryError("unknown-key", `no prompt has the key ${key}`);
    return view;
  }

  /** In the order stored, a page at a time. */
  async *list(states: readonly State[] | null, _options: { readonly texts?: boolean } = {}): AsyncGenerator<PromptView> {
    for (let after = 0; ; ) {
      const page = await this.store.list(states, after, PAGE_SIZE);
      yield* page;
      if (page.length < PAGE_SIZE) return;
      after = (page.at(-1) as PromptView).prompt.position;
    }
  }

  resolve(key: string, resolution: Resolution): Promise<PromptView> {
    return this.order(key, (current) => resolve(current, resolution));
  }

  cancel(key: string): Promise<PromptView> {
    return this.order(key, cancel);
  }

  async order(key: string, decide: Decision): Promise<PromptView> {
    let before: State | undefined;
    const after = await this.written(
      this.store.change(key, null, (current, isNext) => {
        before = current.prompt.state;
        return decide(current, isNext);
      }),
    );
    if (after.prompt.state !== before) this.parts.onChange?.(after);
    await this.courier.notice([key]);
    return after;
  }

  /** A commit that is reported as failed may be on disk, and no poll looks for our own writes. */
  private async written<T>(write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      // The caller needs the write's error, and not that of the look.
      if (hasCode(error, "store-failed")) await this.courier.notice().catch(() => {});
      throw error;
    }
  }

  prune(olderThanMs: number): Promise<number> {
    return this.store.prune(this.parts.clock.now() - olderThanMs);
  }

  /** Runs a caller's request. The store stays open for it, even if `close` is called meanwhile. */
  async serve<T>(request: () => Promise<T>): Promise<T> {
    if (this.isShut) throw new AcpRetryError("closed", "the outbox is closed");
    const answer = request();
    this.requests.add(answer);
    return answer.finally(() => this.requests.delete(answer));
  }

  close(): Promise<void> {
    this.closed ??= this.courier.leave("gently").finally(async () => {
      this.isShut = true;
      await Promise.allSettled(this.requests);
      await this.store.close();
    });
    return this.closed;
  }
}
