import type { Trouble } from "../core/verdicts.js";
import type { Fate } from "../link/link.js";
import { seconds, within } from "./clock.js";
import type { Connection } from "./dialect.js";
import type { Context } from "./job.js";
import { DRAIN_MS } from "./limits.js";
import type { Turn } from "./turn.js";

const STOPPED_NOW: Trouble = { cause: "client-crashed", detail: "acp-retry was stopped during the turn" };
const DRAIN_OVER: Trouble = {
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
  private retirement: Promise<Fate> | null = null;

  constructor(
    readonly connection: Connection,
    private readonly context: Context,
    private readonly hurry: AbortSignal,
  ) {}

  get usable(): boolean {
    return this.greeted && this.retirement === null && this.connection.open;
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

  down(trouble: Trouble): void {
    for (const turn of this.turns) {
      const age = seconds(this.context.clock.now() - turn.since);
      const detail = `${trouble.detail} ${age} into the turn`;
      turn.cut({ cause: trouble.cause, detail, stderr: this.connection.lastWords() });
    }
    void this.retire();
  }

  /**
   * Takes no more turns, lets the open ones drain, then stops it and all that it started. `busySince` is
   * the start of a turn that has been answered and may still have a command running.
   */
  retire(busySince: number | null = null): Promise<Fate> {
    if (this.retirement === null) {
      this.dismissed = this.connection.open;
      this.retirement = this.drainAndStop(busySince);
    }
    return this.retirement;
  }

  private async drainAndStop(answeredSince: number | null): Promise<Fate> {
    const { clock, store, warn } = this.context;
    const draining = [...this.turns].map((turn) => turn.quiet);
    await within(clock, DRAIN_MS, Promise.all(draining), this.hurry);
    const turns = [...this.turns];
    for (const turn of turns) turn.cut(this.hurry.aborted ? STOPPED_NOW : DRAIN_OVER);
    const times = [...turns.map((turn) => turn.since), ...this.leftOpen];
    if (answeredSince !== null) times.push(answeredSince);
    const busySince = times.length === 0 ? null : Math.min(...times);
    const fate = await this.connection.stop({ busySince, hurry: this.hurry });
    const { mark } = this.connection;
    if (fate === "alive") warn("some of the agent's processes would not stop, even on KILL");
    // If this write fails the row stays, and the next run only looks for the agent once more.
    if (fate === "gone" && mark !== null) await store.removeAgent(mark).catch(() => {});
    return fate;
  }
}
