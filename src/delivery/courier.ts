import { type Clock, within } from "../base/clock.js";
import { PAGE_SIZE, POLL_MS } from "../core/limits.js";
import { isSettled, type PromptView } from "../core/record.js";
import { unknownKey } from "../store/rules.js";
import type { Store } from "../store/store.js";
import { Run, type RunEnd } from "./run.js";
import type { WorkerContext } from "./stored-records.js";
import { type Waiter, Waiters } from "./waiters.js";

/** What a run needs beyond the store. An outbox that only stores has none. */
export type Delivery = Pick<WorkerContext, "target" | "policy" | "warn" | "filter">;

/** Keeps a run going for an open outbox, and tells those who wait for a prompt when it has settled. */
export class Courier {
  /** Why there is no run, if there is none and none is coming. */
  stopped: RunEnd | null = null;
  private run: Run | null = null;
  private life: Promise<void> = Promise.resolve();
  private leaving: "no" | "gently" | "now" = "no";
  private readonly waiters = new Waiters();
  private callOffPoll: (() => void) | null = null;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly delivery: Delivery | null,
    private readonly onChange: (view: PromptView) => void,
  ) {}

  /** Throws if the outbox belongs to another target. */
  async start(): Promise<void> {
    if (this.delivery !== null) this.life = this.follow(this.delivery, await this.join(this.delivery));
  }

  /** After a halt, tries again: a person has acted, or there is a new prompt to try with. */
  resume(): void {
    const { delivery } = this;
    if (delivery === null || this.stopped?.type !== "halted" || this.leaving !== "no") return;
    this.stopped = null;
    this.life = this.life.then(() => this.follow(delivery, null));
  }

  /** The store was changed by a caller or by another process, and not by our run. */
  async notice(keys: readonly string[] = this.waiters.keys): Promise<void> {
    this.run?.dispatcher.wake();
    await this.run?.relayCancels();
    await this.offerAtRest(keys);
  }

  private async offerAtRest(keys: readonly string[]): Promise<void> {
    for (const page of pagesOf(keys)) {
      for (const view of await this.store.readAtRest(page)) this.offer(view);
    }
  }

  wake(): void {
    this.run?.dispatcher.wake();
  }

  async settled(key: string, signal: AbortSignal | undefined): Promise<PromptView> {
    signal?.throwIfAborted();
    let onAbort = (): void => {};
    return new Promise<PromptView>((settle, fail) => {
      const waiter = { settle, fail };
      onAbort = (): void => {
        this.waiters.remove(key, waiter);
        fail(signal?.reason);
      };
      signal?.addEventListener("abort", onAbort);
      // Join first and read second, or a prompt that settles in between would never be reported.
      this.waiters.add([key], waiter);
      this.poll();
      void this.look([key]);
    }).finally(() => signal?.removeEventListener("abort", onAbort));
  }

  /** `settled` for many keys, which must all be stored. */
  watch(keys: readonly string[], waiter: Waiter): void {
    this.waiters.add(keys, waiter);
    this.poll();
    if (this.stopped !== null) void this.look(keys);
    else this.offerAtRest(keys).catch((error) => this.waiters.fail(keys, error));
  }

  /** Once there is no run, a prompt is as settled as it is going to be. */
  private async look(keys: readonly string[]): Promise<void> {
    try {
      for (const page of pagesOf(keys)) {
        const { stopped } = this;
        for (const [at, view] of (await Promise.all(page.map((key) => this.store.read(key)))).entries()) {
          const key = page[at] as string;
          if (view === null) this.waiters.fail([key], unknownKey(key));
          else if (stopped === null || this.isSettled(view)) this.offer(view);
          else if (stopped.type === "failed") this.waiters.fail([key], stopped.error);
          else this.waiters.settle(view);
        }
      }
    } catch (error) {
      this.waiters.fail(keys, error);
    }
  }

  /** Resolves when our run has nothing left to do, or cannot go on. */
  async idle(): Promise<void> {
    while (this.stopped === null && this.delivery !== null) {
      const { run } = this;
      if (run !== null && (await Promise.race([run.dispatcher.idle(), run.done])) === undefined) return;
      // An evicted run is followed by another.
      await within(this.clock, POLL_MS, this.life);
    }
  }

  /** Resolves when there is no run and none is coming. */
  ended(): Promise<void> {
    return this.life;
  }

  async leave(how: "gently" | "now"): Promise<void> {
    if (this.leaving !== "now") this.leaving = how;
    this.passOnLeave();
    await this.life;
    await this.stop(this.stopped ?? { type: "closed" });
  }

  private passOnLeave(): void {
    if (this.leaving === "now") this.run?.abort();
    else if (this.leaving === "gently") this.run?.close();
  }

  private async join(delivery: Delivery): Promise<Run> {
    const { store, clock } = this;
    this.run = await Run.join({ ...delivery, store, clock, changed: (a, b) => this.changed(a, b) });
    this.passOnLeave();
    this.poll();
    return this.run;
  }

  private async follow(delivery: Delivery, first: Run | null): Promise<void> {
    let end: RunEnd;
    try {
      end = await (first ?? (await this.join(delivery))).done;
      while (end.type === "evicted" && this.leaving === "no") {
        delivery.warn("this process was out of touch for too long, and another run took over its turns");
        end = await (await this.join(delivery)).done;
      }
    } catch (error) {
      end = { type: "failed", error };
    }
    this.run = null;
    await this.stop(end);
  }

  private async stop(end: RunEnd): Promise<void> {
    this.stopped = end;
    this.callOffPoll?.();
    this.callOffPoll = null;
    if (end.type === "failed") this.waiters.failAll(end.error);
    else await this.look(this.waiters.keys);
  }

  private changed(before: PromptView, after: PromptView): void {
    const paused =
      after.conversation.pausedBy === this.run?.id && before.conversation.pausedBy !== this.run?.id;
    if (before.prompt.state !== after.prompt.state || (paused && after.prompt.state === "queued")) {
      this.onChange(after);
    }
    this.offer(after);
    // The prompts behind it are now blocked, which settles them too.
    if (paused) this.notice().catch((error) => this.waiters.failAll(error));
  }

  private isSettled(view: PromptView): boolean {
    return isSettled(view, this.delivery === null ? null : (this.run?.id ?? Number.POSITIVE_INFINITY));
  }

  private offer(view: PromptView): void {
    if (this.isSettled(view)) this.waiters.settle(view);
  }

  /** Watches for other processes' writes, for as long as anybody here cares. */
  private poll(): void {
    if (this.callOffPoll !== null || this.stopped !== null) return;
    if (this.run === null && this.waiters.isEmpty) return;
    this.callOffPoll = this.clock.after(POLL_MS, async () => {
      this.callOffPoll = null;
      try {
        if (await this.store.changedElsewhere()) await this.notice();
      } catch (error) {
        this.run?.fail(error);
        this.waiters.failAll(error);
      }
      this.poll();
    });
  }
}

function* pagesOf(keys: readonly string[]): Generator<readonly string[]> {
  for (let at = 0; at < keys.length; at += PAGE_SIZE) yield keys.slice(at, at + PAGE_SIZE);
}
