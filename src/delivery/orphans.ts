import type { OpenTurn } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import { statesIn } from "../core/states.js";
import type { AgentRow } from "../store/store.js";
import type { Context } from "./claimed-prompt.js";

/** For each phase, so that many held prompts hide none in flight. It bounds the search for an orphan's oldest turn. */
const SEARCH_LIMIT = 10_000;
const PHASES = ["in-flight", "held"] as const;

/** Stops agents that have outlived their run. */
export class Orphans {
  private readonly stopping = new Map<string, Promise<ProcessState>>();

  constructor(
    private readonly context: Context,
    private readonly hurry: AbortSignal,
  ) {}

  async sweep(): Promise<void> {
    const { store } = this.context;
    // In this order: a run joins before it starts an agent, so no live run's agent can look like an orphan.
    const agents = await store.agents();
    const live = new Set((await store.runs()).map((run) => run.id));
    const orphans = agents.filter((agent) => !live.has(agent.run));
    if (orphans.length === 0) return;
    // Held ones too: what an earlier run could not see stop may still be at work.
    const lists = await Promise.all(PHASES.map((phase) => store.list(statesIn(phase), 0, SEARCH_LIMIT)));
    const turns = lists.flat().flatMap(({ conversation }) => conversation.openTurn ?? []);
    await Promise.all(
      orphans.map((orphan) => {
        const times = turns.filter((turn) => turn.agent === orphan.processTag).map((turn) => turn.since);
        return this.stop(orphan, times.length === 0 ? null : Math.min(...times));
      }),
    );
  }

  /** Stops the agent that had this turn, unless it is gone already. */
  async end(turn: OpenTurn): Promise<ProcessState> {
    if (turn.agent === null) return "unknown";
    // An agent is recorded before it is started, and struck out only once it is seen to be gone.
    const row = (await this.context.store.agents()).find((agent) => agent.processTag === turn.agent);
    return row === undefined ? "stopped" : this.stop(row, turn.since);
  }

  private stop({ processTag, processRecord }: AgentRow, busySince: number | null): Promise<ProcessState> {
    const { store, target } = this.context;
    const stopped =
      this.stopping.get(processTag) ??
      target.stopOrphan(processRecord, { busySince, hurry: this.hurry }).then(async (processState) => {
        if (processState === "stopped") await store.removeAgent(processTag);
        // What cannot be seen will not come into sight during this run. What is alive may yet die.
        if (processState !== "unknown") this.stopping.delete(processTag);
        return processState;
      });
    this.stopping.set(processTag, stopped);
    return stopped;
  }
}
