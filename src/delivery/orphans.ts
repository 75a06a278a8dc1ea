import { sleep } from "../base/clock.js";
import { EVICTED_MS } from "../core/limits.js";
import type { OpenTurn } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import type { Context, StartedAgent } from "./context.js";

/** Stops agents that have outlived their run. */
export class Orphans {
  private readonly stopping = new Map<string, Promise<ProcessState>>();
  /** When we first saw that each one's worker was gone, in monotonic time. */
  private readonly seenAt = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly hurry: AbortSignal,
  ) {}

  async sweep(): Promise<void> {
    const orphans = await this.context.records.orphans();
    const now = this.context.clock.monotonic();
    for (const { processTag } of orphans) if (!this.seenAt.has(processTag)) this.seenAt.set(processTag, now);
    await Promise.all(orphans.map((orphan) => this.stop(orphan, orphan.busySince)));
  }

  /** Stops the agent that had this turn, unless it is gone already. */
  async end(turn: OpenTurn): Promise<ProcessState> {
    if (turn.agent === null) return "unknown";
    // An agent is recorded before it is started, and struck out only once it is seen to be gone.
    const row = await this.context.records.findAgent(turn.agent);
    if (row === null) return "stopped";
    const processState = await this.stop(row, turn.since);
    const isAssumed = processState === "unknown" && this.context.policy.assume.includes("stops-with-run");
    return isAssumed ? this.outwait(row, turn.since) : processState;
  }

  /** A worker that is only cut off from the store kills its agent by itself. This leaves it the time for that. */
  private async outwait(
    { processTag, processRecord }: StartedAgent,
    busySince: number,
  ): Promise<ProcessState> {
    const { clock, records, target } = this.context;
    if (!this.seenAt.has(processTag)) await this.sweep();
    const seenAt = this.seenAt.get(processTag);
    if (seenAt === undefined) return "unknown";
    await sleep(clock, Math.max(0, seenAt + EVICTED_MS - clock.monotonic()), this.hurry);
    if (this.hurry.aborted) return "unknown";
    const options = { busySince, hurry: this.hurry, stoppedWithRun: true };
    const processState = await target.stopOrphan(processRecord, options);
    if (processState === "stopped") await records.removeAgent(processTag);
    return processState;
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
