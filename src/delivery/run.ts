import { setMaxListeners } from "node:events";
import { sleep } from "../base/clock.js";
import { begin, withConversation } from "../core/change.js";
import { AcpRetryError, hasCode } from "../core/errors.js";
import { HEARTBEAT_MS, LEASE_MS, POLL_MS } from "../core/limits.js";
import type { Failure } from "../core/verdicts.js";
import { ownProcess, processStateOf } from "../process/host.js";
import type { Store } from "../store/store.js";
import { AgentPool } from "./agent-pool.js";
import { warnOfWithdrawn } from "./assumed.js";
import { Dispatcher } from "./dispatcher.js";
import { Orphans } from "./orphans.js";
import { agentRecordsIn, type WorkerContext } from "./stored-records.js";
import type { RunControl } from "./supervisor.js";

export type RunEnd =
  | { readonly type: "closed" }
  | { readonly type: "halted"; readonly failure: Failure }
  | { readonly type: "evicted" }
  | { readonly type: "failed"; readonly error: unknown };

/** One spell of delivering, from joining the outbox to giving up its leases. */
export class Run implements RunControl {
  /** Resolves once its agent is stopped and its leases are free. It never rejects. */
  readonly done: Promise<RunEnd>;
  readonly dispatcher: Dispatcher;
  private readonly pool: AgentPool;
  private readonly ender = new AbortController();
  private readonly hurrier = new AbortController();
  private end: RunEnd | null = null;

  static async join(given: Omit<WorkerContext, "records">): Promise<Run> {
    const { store, target, policy } = given;
    await evictTheDead(store, null);
    const id = await store.joinRun(ownProcess(), target.name, policy.retarget, LEASE_MS);
    const context = { ...given, records: agentRecordsIn(store, id) };
    await warnOfWithdrawn(context);
    return new Run(context, id);
  }

  private constructor(
    private readonly context: WorkerContext,
    readonly id: number,
  ) {
    // Every waiting conversation listens.
    setMaxListeners(0, this.ending, this.hurry);
    this.pool = new AgentPool(context, this, new Orphans(context, this.hurry), (keys) => this.resume(keys));
    this.dispatcher = new Dispatcher(context, this.pool);
    this.done = this.live();
  }

  get ending(): AbortSignal {
    return this.ender.signal;
  }

  get hurry(): AbortSignal {
    return this.hurrier.signal;
  }

  /** Takes no more prompts, and lets the turns that are running end. */
  close(): void {
    this.finish({ type: "closed" });
  }

  /** Kills the agent. The turns that were running are held. */
  abort(): void {
    this.close();
    this.hurrier.abort();
  }

  halt(failure: Failure): void {
    this.finish({ type: "halted", failure });
  }

  /** Without our store or our leases nothing can be recorded, so the agent must do nothing more. */
  readonly fail = (error: unknown): void => {
    const evicted = hasCode(error, "lease-lost") || this.end?.type === "evicted";
    if (this.end?.type !== "failed") this.end = evicted ? { type: "evicted" } : { type: "failed", error };
    this.abort();
  };

  /** Passes on the cancels that the store has for our running turns. */
  async relayCancels(): Promise<void> {
    const { turns } = this.pool;
    if (turns.length === 0) return;
    const cancelled = new Set(await this.context.store.cancelsAmong(turns.map(({ key }) => key)));
    for (const turn of turns) if (cancelled.has(turn.key)) turn.cancel();
  }

  private async resume(keys: readonly string[]): Promise<void> {
    for (const key of keys) {
      await this.context.store.change(key, null, (current) =>
        current.conversation.pausedBy === this.id
          ? withConversation(begin(current), { pausedBy: null })
          : begin(current),
      );
    }
    this.dispatcher.wake();
  }

  private finish(end: RunEnd): void {
    this.end ??= end;
    this.ender.abort();
  }

  private async live(): Promise<RunEnd> {
    const { store } = this.context;
    const over = new AbortController();
    const chores = [this.keepLeases(over.signal), this.watchRivals()].map((chore) => chore.catch(this.fail));
    await this.dispatcher.work().catch(this.fail);
    await this.pool.stop();
    await this.dispatcher.stepsDone();
    over.abort();
    await Promise.all(chores);
    try {
      if (this.end?.type === "halted") await store.setHalt(this.end.failure);
      await store.evictRun(this.id, false);
    } catch (error) {
      this.fail(error);
    }
    return this.end ?? { type: "closed" };
  }

  private async keepLeases(over: AbortSignal): Promise<void> {
    const { store, clock } = this.context;
    for (;;) {
      await sleep(clock, HEARTBEAT_MS, over);
      if (over.aborted) return;
      if (!(await store.renewRun(this.id, LEASE_MS))) throw new AcpRetryError("lease-lost", "evicted");
    }
  }

  private async watchRivals(): Promise<void> {
    const { store, clock } = this.context;
    await this.pool.orphans.sweep();
    while (!this.ending.aborted) {
      if (await evictTheDead(store, this.id)) {
        this.dispatcher.wake();
        await this.pool.orphans.sweep();
      }
      await sleep(clock, POLL_MS, this.ending);
    }
  }
}

/** Frees the conversations of runs that are dead or past their lease. That proves nothing about a prompt. */
async function evictTheDead(store: Store, own: number | null): Promise<boolean> {
  let evicted = false;
  for (const run of await store.runs()) {
    if (run.id === own) continue;
    const dead = (await processStateOf(run.process)) === "stopped";
    if (dead || run.expired) await store.evictRun(run.id, !dead);
    evicted ||= dead || run.expired;
  }
  return evicted;
}
