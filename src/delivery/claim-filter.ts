import { sleep } from "../base/clock.js";
import { POLL_MS } from "../core/limits.js";
import type { Prompt } from "../core/model.js";
import { phaseOf } from "../core/states.js";
import type { Store } from "../store/store.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { closeSession } from "./idle-sessions.js";
import type { Supervisor } from "./supervisor.js";

/**
 * The prompts that callers are asking for. A run that has one claims only their conversations, sends nothing
 * that comes after them, and lets go after each step, so that any other run can take the next.
 */
export class ClaimFilter {
  private readonly asks = new Set<{ readonly prompt: Prompt }>();
  private readonly steps = new Map<string, Promise<void>>();

  get conversations(): string[] {
    return [...new Set([...this.asks].map(({ prompt }) => prompt.conversationId))];
  }

  /** Gives a function that withdraws the request. A turn that has begun goes on without it. */
  add(prompt: Prompt): () => void {
    const ask = { prompt };
    this.asks.add(ask);
    return () => void this.asks.delete(ask);
  }

  /** Resolves when this process has let go of the conversation. */
  async released(conversationId: string): Promise<void> {
    await this.steps.get(conversationId)?.catch(() => {});
  }

  step(store: Store, claimed: ClaimedPrompt, work: () => Promise<Supervisor>): Promise<void> {
    const { id } = claimed.conversation;
    const step = this.covers(claimed.prompt)
      ? work().then((used) => letGo(store, claimed, used))
      : passOver(store, claimed);
    this.steps.set(id, step);
    return step.finally(() => this.steps.delete(id));
  }

  private covers({ state, conversationId, position }: Prompt): boolean {
    return (
      state !== "queued" ||
      [...this.asks].some(
        ({ prompt }) => prompt.conversationId === conversationId && prompt.position >= position,
      )
    );
  }
}

/** Another run has settled the prompt that was asked for, and its caller hears of that at the next poll. */
async function passOver(store: Store, { context, log, conversation }: ClaimedPrompt): Promise<void> {
  await store.release(log.worker, conversation.id);
  await sleep(context.clock, POLL_MS);
}

async function letGo(store: Store, claimed: ClaimedPrompt, { agent }: Supervisor): Promise<void> {
  const { id, openTurn } = claimed.conversation;
  const session = agent?.sessions.get(id);
  if (agent?.usable && session !== undefined) {
    const { ledger, processTag, canClose, canReopen } = agent.client;
    // Any other agent would keep a copy of the session that lacks the turns of other runs.
    const isShared = ledger !== null && processTag === null;
    const isOver = phaseOf(claimed.prompt.state) === "final" && openTurn === null;
    // With more to come it stays open, which saves a load for each turn.
    const isIdle =
      isOver &&
      canClose &&
      (claimed.conversation.name === null ||
        (canReopen && (await store.list({ conversationId: id, only: "heads" }, 1)).length === 0));
    if (isIdle || (!isShared && openTurn === null)) return closeSession(store, claimed, agent, id);
    agent.sessions.delete(id);
    agent.client.leaveSession?.(session.id);
  }
  await store.release(claimed.log.worker, id);
}
