import { within } from "../base/clock.js";
import { sortLeftovers } from "../base/leftovers.js";
import type { AgentClient } from "../core/agent-client.js";
import { seconds } from "../core/duration.js";
import { DRAIN_MS } from "../core/limits.js";
import type { ProcessState, RunningCommand } from "../core/process-state.js";
import type { Failure } from "../core/verdicts.js";
import type { Context } from "./context.js";
import { Seats } from "./seats.js";
import type { RunControl } from "./supervisor.js";
import type { TurnDriver } from "./turn-driver.js";

const STOPPED_NOW: Failure = { cause: "client-crashed", detail: "acp-retry was stopped during the turn" };
const DRAIN_OVER: Failure = {
  cause: "timeout",
  detail: `the agent had to be stopped, and the turn did not end within ${seconds(DRAIN_MS)}`,
};

/** One start of an agent, with the sessions and turns that are open in it. */
export class Agent {
  /** By conversation id, the least recently used first. */
  readonly sessions = new Map<string, { readonly id: string; restored: boolean }>();
  /** The conversations whose keyed `session/new` has not succeeded. It may have opened their sessions all the same. */
  readonly halfOpen = new Set<string>();
  readonly turns = new Set<TurnDriver>();
  readonly seats = new Seats();
  /** The starts of turns that were answered while a command of theirs ran on. */
  readonly leftOpen: number[] = [];
  /** How long after a turn's end its last chunks may come, going by the turns so far. */
  lateMs = 0;
  /** Its last turn showed no work. */
  endedEmpty = false;
  greeted = false;
  /** A prompt was written to it, so its start did not fail, whatever came after. */
  prompted = false;
  /** We chose to stop it while its link was up, so calls that fail on it say nothing about it. */
  dismissed = false;
  /** It is retired, and some of its turns still run. */
  isDraining = false;
  /** All that can be done to stop it has been done. */
  isGone = false;
  private retirement: Promise<ProcessState> | null = null;

  constructor(
    readonly client: AgentClient,
    private readonly context: Context,
    private readonly run: Pick<RunControl, "hurry" | "closing">,
  ) {}

  get usable(): boolean {
    return this.greeted && this.retirement === null && this.client.open;
  }

  /** Whether a session that it refused is worth a restart. One that cannot load would lose its conversations. */
  get hasRoomAfterRestart(): boolean {
    return this.usable && this.client.processTag !== null && this.mayRestart;
  }

  /** A restart costs no conversation its history. */
  get mayRestart(): boolean {
    return this.client.canReopen || ![...this.sessions.keys()].some((id) => id.startsWith("c:"));
  }

  /** From now on it waits for the turn before it is stopped, unless `begin` fails or gives false. */
  async admit(turn: TurnDriver, begin: () => Promise<boolean>): Promise<boolean> {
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

  /** What the conversation's session has asked for since its last turn completed, and is still at work on. */
  lateTurnsOf(conversationId: string): TurnDriver[] {
    return [...this.turns].filter((turn) => turn.isLate && turn.conversationId === conversationId);
  }

  /** The commands that the turn has left running. A doubtful one is `shared`, unless only another turn names it. */
  async commandsOf(turn: TurnDriver): Promise<{ own: RunningCommand[]; shared: RunningCommand[] }> {
    const commandsSince = async (since: number): Promise<RunningCommand[]> =>
      (await this.client.commands?.commandsSince(since)) ?? [];
    const young = await commandsSince(turn.since);
    const others = [...this.turns].filter((other) => other !== turn && other.state.mayRunCommands);
    const starts = others.map(({ since }) => since);
    const { own, doubtful } = await sortLeftovers(young, starts, commandsSince);
    const isNamedBy = ({ state }: TurnDriver, { command }: RunningCommand): boolean =>
      [...state.calls, ...state.started].some(
        ({ title }) => command.includes(title) || title.includes(command),
      );
    const mayBeOwn = (command: RunningCommand): boolean =>
      isNamedBy(turn, command) || !others.some((other) => isNamedBy(other, command));
    return { own, shared: doubtful.filter(mayBeOwn) };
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
      this.retirement = this.drainAndStop(busySince).finally(() => {
        this.isGone = true;
      });
      this.seats.close();
    }
    // The caller's turn now only waits, so its slot can go to new work.
    if (this.isDraining) this.context.pacing?.wake();
    return this.retirement;
  }

  /** A turn that is healthy may take as long as it needs, until the run is closing. */
  private async drain(): Promise<void> {
    const { clock, pacing } = this.context;
    const { hurry, closing } = this.run;
    const running = [...this.turns].filter(({ state }) => state.phase !== "quiet");
    if (running.length === 0) return;
    this.isDraining = true;
    for (const turn of running) turn.approvals?.giveWay();
    const quiet = Promise.all(running.map((turn) => turn.quiet));
    while (closing?.aborted === false && (await within(clock, DRAIN_MS, quiet, closing)) === undefined);
    await within(clock, DRAIN_MS, quiet, hurry);
    this.isDraining = false;
    pacing?.wake();
  }

  private async drainAndStop(answeredSince: number | null): Promise<ProcessState> {
    const { records, warn } = this.context;
    const { hurry } = this.run;
    await this.drain();
    const turns = [...this.turns];
    for (const turn of turns) turn.cut(hurry.aborted ? STOPPED_NOW : DRAIN_OVER);
    const times = [...turns.map((turn) => turn.since), ...this.leftOpen];
    if (answeredSince !== null) times.push(answeredSince);
    const busySince = times.length === 0 ? null : Math.min(...times);
    const processState = await this.client.stop({ busySince, hurry });
    const { processTag } = this.client;
    if (processState === "running") warn("some of the agent's processes would not stop, even on KILL");
    // If this write fails the row stays, and the next run only looks for the agent once more.
    if (processState === "stopped" && processTag !== null)
      await records.removeAgent(processTag).catch(() => {});
    return processState;
  }
}
