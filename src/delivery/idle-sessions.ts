import { OPEN_SESSIONS } from "../core/limits.js";
import { phaseOf } from "../core/states.js";
import type { Store } from "../store/store.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";

/**
 * The conversation whose session is no longer worth keeping open after this job: its own if it has no name,
 * or the least recently used one if there are too many and they can be loaded again.
 */
export function idleConversation(
  claimed: ClaimedPrompt,
  agent: Agent,
  busy: (id: string) => boolean,
): string | null {
  const { client, sessions } = agent;
  if (claimed.conversation.name === null && phaseOf(claimed.prompt.state) === "final")
    return claimed.conversation.id;
  if (sessions.size <= OPEN_SESSIONS || !client.canReopen || !client.canClose) return null;
  for (const id of sessions.keys()) if (!busy(id)) return id;
  return null;
}

/**
 * The lease goes with the session and not before: while our agent has it open, the turns of another run
 * would be missing from our agent's copy.
 */
export async function closeSession(
  store: Pick<Store, "release">,
  claimed: ClaimedPrompt,
  agent: Agent,
  conversationId: string,
): Promise<void> {
  const session = agent.sessions.get(conversationId);
  agent.sessions.delete(conversationId);
  if (session !== undefined) await agent.client.closeSession(session.id);
  await store.release(claimed.log.worker, conversationId);
}
