import type { OpenTurn } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import type { Context, StartedAgent } from "./context.js";

/** Stops agents that have outlived their run. */
export class Orphans {
  private readonly stopping = new Map<string, Promise<ProcessState>>();

  constructor(
    private readonly context: Context,
    private readonly hurry: AbortSignal,
  ) {}

  async sweep(): Promise<void> {
    const orphans = await this.context.records.orphans();
    await Promise.all(orphans.map((orphan) => this.stop(orphan, orphan.busySince)));
  }

  /** Stops the agent that had this turn, unless it is gone already. */
  async end(turn: OpenTurn): Promise<ProcessState> {
    if (turn.agent === null) return "unknown";
    // An agent is recorded before it is started, and struck out only once it is seen to be gone.
    const row = await this.context.records.findAgent(turn.agent);
    return row === null ? "stopped" : this.stop(row, turn.since);
  }

  private stop({ processTag, processRecord }: StartedAgent, busySince: number | null): Promise<ProcessState> {
    const { records, target } = this.context;
    const stopped =
      this.stopping.get(processTag) ??
      target.stopOrphan(processRecord, { busySince, hurry: this.hurry }).then(async (processState) => {
        if (processState === "stopped") await records.removeAgent(processTag);
        // What cannot be seen will not come into sight during this run. What is alive may yet die.
        if (processState !== "unknown") this.stopping.delete(processTag);
        return processState;
      });
    this.stopping.set(processTag, stopped);
    return stopped;
  }
}
