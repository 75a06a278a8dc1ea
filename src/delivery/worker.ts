// One spell of delivering, from joining the outbox to giving up its leases. `Scheduler` decides what goes when.
import { setMaxListeners } from "node:events";
import { sleep } from "../base/clock.js";
import { begin, withConversation } from "../core/change.js";
import { hasCode } from "../core/errors.js";
import { HEARTBEAT_MS, LEASE_MS, POLL_MS, UNRENEWED_MS } from "../core/limits.js";
import type { Failure } from "../core/verdicts.js";
import { evicted } from "../store/rules.js";
import { AgentPool } from "./agent-pool.js";
import { warnOfWithdrawn } from "./assumed.js";
import type { Pacing } from "./context.js";
import { Orphans } from "./orphans.js";
import { PauseGate } from "./pause-gate.js";
import { RateGate } from "./rate-gate.js";
import { Rivals } from "./rivals.js";
import { Scheduler } from "./scheduler.js";
import { agentRecordsIn, takeNewArguments, type WorkerContext } from "./stored-records.js";
import type { RunControl } from "./supervisor.js";

export type WorkerEnd =
  | { readonly type: "closed" }
  | { readonly type: "halted"; readonly failure: Failure }
  | { readonly type: "evicted" }
  | { readonly type: "failed"; readonly error: unknown };

export class Worker implements RunControl {
  /** Resolves once its agent is stopped and its leases are free. It never rejects. */
  readonly done: Promise<WorkerEnd>;
  readonly scheduler: Scheduler;
  private readonly pool: AgentPool;
  private readonly gate: PauseGate;
  private readonly closer = new AbortController();
  private readonly ender = new AbortController();
  private readonly hurrier = new AbortController();
  private end: WorkerEnd | null = null;

  /** `prepare` runs once the outbox has accepted our target, and before anything is claimed. */
  static async join(given: Omit<WorkerContext, "records">, prepare?: () => Promise<void>): Promise<Worker> {
    const { store, clock, processes, target, policy } = given;
    const rivals = new Rivals(store, clock, processes);
    for (;;) {
      await rivals.evictTheDead(null);
      await takeNewArguments(store, target);
      const id = await store.join(processes.own(), target.name, policy.retarget, LEASE_MS).catch((error) => {
        // The worker that delivers to another agent may be gone.
        if (hasCode(error, "wrong-target") && rivals.hasSuspect) return null;
        throw error;
      });
      if (id !== null) {
        const context = { ...given, records: agentRecordsIn(store, id) };
        try {
          await warnOfWithdrawn(context);
          await prepare?.();
        } catch (error) {
          // The caller needs the first error. A row that is left behind expires.
          await store.evict(id).catch(() => {});
          throw error;
        }
        return new Worker(context, id, rivals);
      }
      await sleep(clock, POLL_MS);
    }
  }

  private constructor(
    private readonly context: WorkerContext,
    readonly id: number,
    private readonly rivals: Rivals,
  ) {
    // Every waiting conversation listens.
    setMaxListeners(0, this.ending, this.closing, this.hurry);
    this.gate = new PauseGate(context, this, () => this.scheduler.wake());
    const paced = { ...context, pacing: this.pacing() };
    this.pool = new AgentPool(paced, this, new Orphans(context, this.hurry), (keys) => this.resume(keys));
    this.scheduler = new Scheduler(paced, this.pool, this.gate, () => rivals.hasSuspect);
    this.done = this.live();
  }

  private pacing(): Pacing {
    const { gate, context } = this;
    const { sendGapMs } = context.policy;
    const rate = sendGapMs === null ? null : new RateGate(context, sendGapMs, this.ending);
    return {
      async admit(id, isWanted) {
        const mayGo = (): boolean => isWanted() && gate.allows(id) && context.budget?.isSpent !== true;
        if (rate !== null) await rate.wait(mayGo);
        return mayGo();
      },
      began: (id, isAtWork) => gate.began(id, isAtWork),
      ended: (id, since, outcome) => gate.ended(id, since, outcome),
      excuses: (id) => gate.excuses(id),
      standAside: (id) => this.scheduler.standAside(id),
      comeBack: (id, closing) => this.scheduler.comeBack(id, closing),
      wake: () => this.scheduler.wake(),
    };
  }

  get closing(): AbortSignal {
    return this.closer.signal;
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
    this.closer.abort();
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
    const isEvicted = hasCode(error, "lease-lost") || this.end?.type === "evicted";
    if (this.end?.type !== "failed") this.end = isEvicted ? { type: "evicted" } : { type: "failed", error };
    this.abort();
    // Here and now, since the way out through `live` may be waiting for the store. That way reports any error.
    if (this.stopsWithRun) this.pool.stopWithCommands().catch(() => {});
  };

  private get stopsWithRun(): boolean {
    return this.context.policy.assume.includes("stops-with-run");
  }

  /** A user has given an order. It may have freed a conversation, or be a cancel or an answer for one of our turns. */
  async takeOrders(): Promise<void> {
    void this.gate.refresh();
    this.scheduler.wake();
    const { turns } = this.pool;
    if (turns.length === 0) return;
    const stored = await this.context.store.list({ keys: turns.map(({ key }) => key) }, turns.length);
    const prompts = new Map(stored.map(({ view: { prompt } }) => [prompt.key, prompt]));
    for (const turn of turns) {
      const prompt = prompts.get(turn.key);
      if (prompt?.cancelRequested) turn.cancel();
      else if (prompt !== undefined) turn.approvals?.takeAnswers(prompt);
    }
  }

  private async resume(keys: readonly string[]): Promise<void> {
    for (const key of keys) {
      await this.context.store.change(key, (current) =>
        current.conversation.pausedBy === this.id
          ? withConversation(begin(current), { pausedBy: null })
          : begin(current),
      );
    }
    this.scheduler.wake();
  }

  private finish(end: WorkerEnd): void {
    this.end ??= end;
    this.ender.abort();
  }

  private async live(): Promise<WorkerEnd> {
    const { store } = this.context;
    const over = new AbortController();
    const watches = [
      store.watch("work", () => this.scheduler.wake()),
      store.watch("orders", () => void this.takeOrders().catch(this.fail)),
      store.watch("workers", () => this.rivals.forget()),
    ];
    const chores = [this.keepLeases(over.signal), this.watchRivals()].map((chore) => chore.catch(this.fail));
    await this.gate.refresh();
    await this.scheduler.work().catch(this.fail);
    // It has no end yet if it was its budget that ran out.
    this.finish({ type: "closed" });
    await this.pool.stop();
    await this.scheduler.drained();
    over.abort();
    for (const unwatch of watches) unwatch();
    await Promise.all([...chores, this.gate.saved()]);
    try {
      const { end } = this;
      if (end?.type === "halted") await store.updateSetting("halt", () => JSON.stringify(end.failure));
      await store.evict(this.id);
    } catch (error) {
      this.fail(error);
    }
    return this.end ?? { type: "closed" };
  }

  private async keepLeases(over: AbortSignal): Promise<void> {
    const { store, clock } = this.context;
    for (let renewedAt = clock.monotonic(); !over.aborted; ) {
      // A successor that cannot see our agent will take it for stopped, so we make that true well before.
      const leftMs = renewedAt + UNRENEWED_MS - clock.monotonic();
      const callOff = this.stopsWithRun ? clock.after(leftMs, () => this.fail(evicted())) : null;
      try {
        await sleep(clock, HEARTBEAT_MS, over);
        renewedAt = clock.monotonic();
        if (!over.aborted && !(await store.renew(this.id, LEASE_MS))) throw evicted();
      } finally {
        callOff?.();
      }
    }
  }

  private async watchRivals(): Promise<void> {
    const { rivals, scheduler, pool } = this;
    await pool.orphans.sweep();
    while (!this.ending.aborted) {
      const hadSuspect = rivals.hasSuspect;
      const hasEvicted = await rivals.evictTheDead(this.id);
      if (hasEvicted || hadSuspect !== rivals.hasSuspect) scheduler.wake();
      if (hasEvicted) await pool.orphans.sweep();
      await sleep(this.context.clock, POLL_MS, this.ending);
    }
  }
}
