// Delivery's records, kept in the outbox's store.
import type { Target } from "../core/agent-client.js";
import type { Assumption } from "../core/assumptions.js";
import type { Pause } from "../core/pause.js";
import type { Processes } from "../core/processes.js";
import type { PromptView } from "../core/record.js";
import { statesIn } from "../core/states.js";
import { storedPrompts, wholeView } from "../store/reads.js";
import { checkTarget, UNDER_WAY } from "../store/rules.js";
import type { Store } from "../store/store.js";
import type { Budget } from "./budget.js";
import type { ClaimFilter } from "./claim-filter.js";
import type { AgentRecords, Context } from "./context.js";

export interface WorkerContext extends Context {
  readonly store: Store;
  readonly processes: Pick<Processes, "own" | "stateOf">;
  readonly budget?: Budget | undefined;
  /** Without one, the worker delivers all that is open. */
  readonly filter?: ClaimFilter | undefined;
  /** Hears of each change once it is durable. */
  readonly saved: (before: PromptView, after: PromptView) => void;
  readonly onPause?: ((pause: Pause | null) => void) | undefined;
}

function pauseIn(setting: string | null): Pause | null {
  return setting === null ? null : (JSON.parse(setting) as Pause);
}

export async function readPause(store: Store): Promise<Pause | null> {
  return pauseIn(await store.setting("pause"));
}

/** Gives the pause as it then is. */
export async function changePause(
  store: Store,
  decide: (pause: Pause | null) => Pause | null,
): Promise<Pause | null> {
  let after: Pause | null = null;
  await store.updateSetting("pause", (setting) => {
    after = decide(pauseIn(setting));
    return after && JSON.stringify(after);
  });
  return after;
}

/** With nothing open and no other worker, an outbox follows its agent to new arguments, such as another model. */
export async function takeNewArguments(store: Store, { name, isSameAgent }: Target): Promise<void> {
  const bound = isSameAgent === undefined ? null : await store.setting("target");
  if (bound === null || bound === name || !isSameAgent?.(bound)) return;
  const open = await store.list({ states: statesIn("waiting", "in-flight", "held") }, 1);
  if (open.length > 0 || (await store.workers()).length > 0) return;
  await store.updateSetting("target", (current) => (current === bound ? name : current));
  // The pause may have been for the old model's quota. What the agent was seen to break still holds.
  await changePause(store, () => null);
}

export function agentRecordsIn(store: Store, worker: number): AgentRecords {
  const refutedIn = (setting: string | null): Assumption[] => JSON.parse(setting ?? "[]") as Assumption[];
  return {
    saveAgent: (agent) => store.saveAgent({ ...agent, worker }),
    removeAgent: (processTag) => store.removeAgent(processTag),
    findAgent: async (tag) => (await store.agents()).find(({ processTag }) => processTag === tag) ?? null,
    async orphans() {
      // In this order: a worker joins before it starts an agent, so no live worker's agent can look like an orphan.
      const agents = await store.agents();
      const live = new Set((await store.workers()).map(({ id }) => id));
      const orphans = agents.filter((agent) => !live.has(agent.worker));
      if (orphans.length === 0) return [];
      const oldest = await oldestOpenTurns(store);
      return orphans.map((orphan) => ({ ...orphan, busySince: oldest.get(orphan.processTag) ?? null }));
    },
    amend: async (key, decide) => wholeView(store, await store.change(key, decide)),
    bindTarget: (target) =>
      store.updateSetting("target", (bound) => {
        checkTarget(bound, target);
        return target;
      }),
    refuted: async () => refutedIn(await store.setting("refuted")),
    refute: (assumption) =>
      store.updateSetting("refuted", (known) =>
        JSON.stringify([...new Set([...refutedIn(known), assumption])]),
      ),
  };
}

/** By agent. Held prompts count too: what an earlier worker could not see stop may still be at work. */
async function oldestOpenTurns(store: Store): Promise<Map<string | null, number>> {
  const oldest = new Map<string | null, number>();
  for await (const { view } of storedPrompts(store, { states: UNDER_WAY })) {
    const turn = view.conversation.openTurn;
    if (turn !== null) oldest.set(turn.agent, Math.min(turn.since, oldest.get(turn.agent) ?? turn.since));
  }
  return oldest;
}
