import { phaseOf } from "../core/states.js";
import type { Agent } from "./agent.js";
import type { Job } from "./job.js";
import { OPEN_SESSIONS } from "./limits.js";

/**
 * The conversation whose session is no longer worth keeping open after this job: its own if it has no name,
 * or the least recently used one if there are too many and they can be loaded again.
 */
export function idleConversation(job: Job, agent: Agent, busy: (id: string) => boolean): string | null {
  const { connection, sessions } = agent;
  if (job.conversation.name === null && phaseOf(job.prompt.state) === "final") return job.conversation.id;
  if (sessions.size <= OPEN_SESSIONS || !connection.canReopen || !connection.canClose) return null;
  for (const id of sessions.keys()) if (!busy(id)) return id;
  return null;
}

/**
 * The lease goes with the session and not before: while our agent has it open, the turns of another run
 * would be missing from our agent's copy.
 */
export async function closeSession(job: Job, agent: Agent, conversationId: string): Promise<void> {
  const session = agent.sessions.get(conversationId);
  agent.sessions.delete(conversationId);
  if (session !== undefined) await agent.connection.closeSession(session.id);
  await job.context.store.release(job.lease.run, conversationId);
}
