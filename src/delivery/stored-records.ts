// Delivery's records, kept in the outbox's store.
import { statesIn } from "../core/states.js";
import type { Claim, Store } from "../store/store.js";
import type { ClaimFilter } from "./claim-filter.js";
import type { AgentRecords, Context, ConversationLog } from "./context.js";

export interface WorkerContext extends Context {
  readonly store: Store;
  /** Without one, the worker delivers all that is open. */
  readonly filter?: ClaimFilter | undefined;
}

/** For each phase, so that many held prompts hide none in flight. It bounds the search for an orphan's oldest turn. */
const SEARCH_LIMIT = 10_000;
const PHASES = ["in-flight", "held"] as const;

export function logOf(store: Store, { lease, view }: Claim): ConversationLog {
  return {
    worker: lease.run,
    change: (key, decide, deferred) => store.change(key, lease, decide, deferred),
    content: (key) => store.content(key),
    timeline: (key) => store.timeline(key),
    exchanges: () => store.exchanges(view.conversation.id),
  };
}

export function agentRecordsIn(store: Store, run: number): AgentRecords {
  return {
    saveAgent: (agent) => store.saveAgent({ ...agent, run }),
    removeAgent: (processTag) => store.removeAgent(processTag),
    findAgent: async (tag) => (await store.agents()).find(({ processTag }) => processTag === tag) ?? null,
    async orphans() {
      // In this order: a worker joins before it starts an agent, so no live worker's agent can look like an orphan.
      const agents = await store.agents();
      const live = new Set((await store.runs()).map(({ id }) => id));
      const orphans = agents.filter((agent) => !live.has(agent.run));
      if (orphans.length === 0) return [];
      // Held ones too: what an earlier worker could not see stop may still be at work.
      const lists = await Promise.all(PHASES.map((phase) => store.list(statesIn(phase), 0, SEARCH_LIMIT)));
      const turns = lists.flat().flatMap(({ conversation }) => conversation.openTurn ?? []);
      return orphans.map((orphan) => {
        const times = turns.filter((turn) => turn.agent === orphan.processTag).map((turn) => turn.since);
        return { ...orphan, busySince: times.length === 0 ? null : Math.min(...times) };
      });
    },
    bindTarget: (target) => store.bindTarget(target),
    refuted: () => store.refuted(),
    refute: (assumption) => store.refute(assumption),
  };
}
