import { setMaxListeners } from "node:events";
import { sleep } from "../base/clock.js";
import { AcpRetryError, hasCode } from "../core/errors.js";
import { HEARTBEAT_MS, LEASE_MS, POLL_MS } from "../core/limits.js";
import type { Failure } from "../core/verdicts.js";
import { ownProcess, processStateOf } from "../process/host.js";
import type { Store } from "../store/store.js";
import { warnOfWithdrawn } from "./assumed.js";
import type { Context } from "./claimed-prompt.js";
import { Dispatcher } from "./dispatcher.js";
import { Hosts } from "./hosts.js";
import { Orphans } from "./orphans.js";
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
  private readonly hosts: Hosts;
  private readonly ender = new AbortController();
  private readonly hurrier = new AbortController();
  private end: RunEnd | null = null;

  static async join(context: Context): Promise<Run> {
    const { store, target, policy } = context;
    await evictTheDead(store, null);
    const id = await store.joinRun(ownProcess(), target.name, policy.retarget, LEASE_MS);
    await warnOfWithdrawn(context);
    return new Run(context, id);
  }

  private constructor(
    private readonly context: Context,
    readonly id: number,
  ) {
    // Every waiting conversation listens.
    setMaxListeners(0, this.ending, this.hurry);
    this.hosts = new Hosts(context, this, new Orphans(context, this.hurry), () => this.dispatcher.wake());
    this.dispatcher = new Dispatcher(context, this.hosts);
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
    const { turns } = this.hosts;
    if (turns.length === 0) return;
    const cancelled = new Set(await this.context.store.cancelsAmong(turns.map(({ key }) => key)));
    for (const turn of turns) if (cancelled.has(turn.key)) turn.cancel();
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
    await this.hosts.stop();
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
    await this.hosts.orphans.sweep();
    while (!this.ending.aborted) {
      if (await evictTheDead(store, this.id)) {
        this.dispatcher.wake();
        await this.hosts.orphans.sweep();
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
