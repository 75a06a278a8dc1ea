import { within } from "../base/clock.js";
import type { AgentPool } from "./agent-pool.js";
import { ClaimedPrompt } from "./claimed-prompt.js";
import { deliver } from "./deliver.js";
import { closeSession, idleConversation } from "./idle-sessions.js";
import { recover } from "./recover.js";
import { logOf, type WorkerContext } from "./stored-records.js";
import { successorOf } from "./successor.js";
import type { Supervisor } from "./supervisor.js";

interface Step {
  readonly done: Promise<void>;
  /** Set before `done` resolves, if at all. */
  next: Promise<Step | null> | null;
}

/** Hands out a run's work: one prompt at a time in a conversation, the oldest first. */
export class Dispatcher {
  /** The step that each busy conversation is in. */
  private readonly steps = new Map<string, Promise<void>>();
  private onIdle: (() => void)[] = [];
  private claiming: Promise<boolean> | null = null;
  /** Kept for as long as no conversation has become busy or due. */
  private oldestWaiting: Promise<number | null> | null = null;
  private ring: () => void = () => {};

  constructor(
    private readonly context: WorkerContext,
    private readonly pool: AgentPool,
  ) {
    pool.run.ending.addEventListener("abort", () => this.wake());
  }

  /** Something may have become due. */
  wake(): void {
    this.oldestWaiting = null;
    this.ring();
  }

  /** Resolves when there is nothing that this run is doing or waiting to do. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle.push(resolve);
      this.wake();
    });
  }

  /** Resolves when the run is ending. Its last steps may still be going. */
  async work(): Promise<void> {
    const { store, clock, policy } = this.context;
    const { id, ending } = this.pool.run;
    while (!ending.aborted) {
      // Made before we look, so that a wake-up during the look is not lost.
      let woken = false;
      const bell = new Promise<void>((resolve) => {
        this.ring = (): void => {
          woken = true;
          resolve();
        };
      });
      if (this.steps.size >= policy.concurrency) {
        await bell;
        continue;
      }
      this.claiming = this.claim();
      const claimed = await this.claiming.finally(() => {
        this.claiming = null;
      });
      if (claimed) continue;
      const due = await store.nextDue(id, [...this.steps.keys()], this.context.filter?.conversations);
      if (due === null && this.steps.size === 0 && !woken) for (const tell of this.onIdle.splice(0)) tell();
      await (due === null ? bell : within(clock, Math.max(1, due - clock.now()), bell));
    }
  }

  async stepsDone(): Promise<void> {
    while (this.steps.size > 0) await Promise.all(this.steps.values());
  }

  private async claim(): Promise<boolean> {
    const { store } = this.context;
    const { run, stumbled } = this.pool;
    const only = this.context.filter?.conversations;
    let claim = await store.claimNext(run.id, [...this.steps.keys(), ...stumbled], only);
    if (claim === null && stumbled.length > 0)
      claim = await store.claimNext(run.id, [...this.steps.keys()], only);
    if (claim !== null)
      this.occupy(
        claim.view.conversation.id,
        this.stepsFrom(new ClaimedPrompt(this.context, logOf(store, claim), claim.view)),
      );
    return claim !== null;
  }

  private occupy(id: string, work: Promise<void>): void {
    const step = work.catch(this.pool.run.fail).finally(() => {
      this.steps.delete(id);
      this.wake();
    });
    this.steps.set(id, step);
    this.oldestWaiting = null;
  }

  /** The conversation keeps its slot for as long as its next prompt is the one that a claim would give. */
  private async stepsFrom(first: ClaimedPrompt): Promise<void> {
    for (let step: Step | null = this.begin(first); step !== null; step = await step.next) await step.done;
  }

  private begin(claimed: ClaimedPrompt): Step {
    const { store, filter } = this.context;
    const { id, ending, fail } = this.pool.run;
    const step: Step = { done: this.step(claimed).catch(fail), next: null };
    claimed.onNormalEnd = (): void => {
      if (store.lookahead === undefined || filter !== undefined || ending.aborted || step.next !== null)
        return;
      this.oldestWaiting ??= store.lookahead.oldestWaiting(id, [...this.steps.keys()]);
      step.next = this.oldestWaiting
        .then((oldest) => successorOf(store, claimed, oldest))
        .then(
          (next) => next && this.begin(next),
          (error) => {
            fail(error);
            return null;
          },
        );
    };
    return step;
  }

  private async step(claimed: ClaimedPrompt): Promise<void> {
    // Only a queued prompt is ever sent. One found in flight was left by a run that died.
    const advance = claimed.prompt.state === "queued" ? deliver : recover;
    const work = (): Promise<Supervisor> =>
      this.pool.work(claimed, (supervisor) => advance(claimed, supervisor));
    if (this.context.filter !== undefined) return this.context.filter.step(this.context.store, claimed, work);
    const { agent } = await work();
    if (!agent?.usable) return;
    // A claim that is on its way could be for the very conversation that we are about to let go.
    while (this.claiming !== null) await this.claiming;
    const idle = idleConversation(claimed, agent, (id) => this.steps.has(id));
    if (idle === claimed.conversation.id) await closeSession(this.context.store, claimed, agent, idle);
    else if (idle !== null) this.occupy(idle, closeSession(this.context.store, claimed, agent, idle));
  }
}
