import { seconds, within } from "../base/clock.js";
import type { AgentClient } from "../core/agent-client.js";
import { DRAIN_MS } from "../core/limits.js";
import type { ProcessState } from "../core/process-state.js";
import type { Failure } from "../core/verdicts.js";
import type { Context } from "./context.js";
import type { Turn } from "./turn.js";

const STOPPED_NOW: Failure = { cause: "client-crashed", detail: "acp-retry was stopped during the turn" };
const DRAIN_OVER: Failure = {
  cause: "timeout",
  detail: `the agent had to be stopped, and the turn did not end within ${seconds(DRAIN_MS)}`,
};

/** One start of an agent, with the sessions and turns that are open in it. */
export class Agent {
  /** By conversation id, the least recently used first. */
  readonly sessions = new Map<string, { readonly id: string; restored: boolean }>();
  readonly turns = new Set<Turn>();
  /** The starts of turns that were answered while a command of theirs ran on. */
  readonly leftOpen: number[] = [];
  greeted = false;
  /** A prompt was written to it, so its start did not fail, whatever came after. */
  prompted = false;
  /** We chose to stop it while its link was up, so calls that fail on it say nothing about it. */
  dismissed = false;
  private retirement: Promise<ProcessState> | null = null;

  constructor(
    readonly client: AgentClient,
    private readonly context: Context,
    private readonly hurry: AbortSignal,
  ) {}

  get usable(): boolean {
    return this.greeted && this.retirement === null && this.client.open;
  }

  /** From now on it waits for the turn before it is stopped, unless `begin` fails or gives false. */
  async admit(turn: Turn, begin: () => Promise<boolean>): Promise<boolean> {
    let begun = false;
    this.turns.add(turn);
    try {
      begun = await begin();
      return begun;
    } finally {
      if (!begun) {
        turn.detach();
        this.turns.delete(turn);
      }
    }
  }

  down(failure: Failure): void {
    for (const turn of this.turns) {
      const age = seconds(this.context.clock.now() - turn.since);
      const detail = `${failure.detail} ${age} into the turn`;
      turn.cut({ cause: failure.cause, detail, stderr: this.client.stderrTail() });
    }
    void this.retire();
  }

  /**
   * Takes no more turns, lets the open ones drain, then stops it and all that it started. `busySince` is
   * the start of a turn that has been answered and may still have a command running.
   */
  retire(busySince: number | null = null): Promise<ProcessState> {
    if (this.retirement === null) {
      this.dismissed = this.client.open;
      this.retirement = this.drainAndStop(busySince);
    }
    return this.retirement;
  }

  private async drainAndStop(answeredSince: number | null): Promise<ProcessState> {
    const { clock, records, warn } = this.context;
    const draining = [...this.turns].map((turn) => turn.quiet);
    await within(clock, DRAIN_MS, Promise.all(draining), this.hurry);
    const turns = [...this.turns];
    for (const turn of turns) turn.cut(this.hurry.aborted ? STOPPED_NOW : DRAIN_OVER);
    const times = [...turns.map((turn) => turn.since), ...this.leftOpen];
    if (answeredSince !== null) times.push(answeredSince);
    const busySince = times.length === 0 ? null : Math.min(...times);
    const processState = await this.client.stop({ busySince, hurry: this.hurry });
    const { processTag } = this.client;
    if (processState === "running") warn("some of the agent's processes would not stop, even on KILL");
    // If this write fails the row stays, and the next run only looks for the agent once more.
    if (processState === "stopped" && processTag !== null)
      await records.removeAgent(processTag).catch(() => {});
    return processState;
  }
}
