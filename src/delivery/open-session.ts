// Finds the agent and the session for a conversation's next prompt.

import { fingerprint } from "../base/fingerprint.js";
import { AgentFault } from "../core/agent-client.js";
import { begin, withConversation, withPauseReason } from "../core/change.js";
import type { Session } from "../core/model.js";
import { updated } from "../core/updated.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { earlierTurns, reopen } from "./reopen.js";
import type { Supervisor } from "./supervisor.js";

/** The agent to use, and the conversation's session if that is open there. */
export interface Home {
  readonly agent: Agent;
  readonly session: Session | null;
}

/** Null if the prompt cannot go just now. */
export async function findHome(claimed: ClaimedPrompt, supervisor: Supervisor): Promise<Home | null> {
  const { session } = claimed.conversation;
  const isWanted = session?.finished || claimed.context.policy.interactive;
  if (session !== null && (isWanted || (await earlierTurns(claimed, session)).length > 0)) {
    const reopened = await reopen(claimed, supervisor, session, false);
    if (reopened.type === "run-ended") return null;
    if (reopened.type === "open") return { agent: reopened.agent, session };
    if (session.finished && claimed.context.policy.onSessionLost === "hold") {
      await pauseConversation(claimed, reopened.failure);
      return null;
    }
    if (session.finished)
      claimed.context.warn(`${claimed.label}: ${reopened.failure.detail}. It goes on in a new one.`);
    await claimed.change((current) => withConversation(begin(current), { sessionKey: null }));
  }
  const agent = await supervisor.ready(claimed.conversation.id);
  if (agent === null) return null;
  const stillOpen = session !== null && agent.sessions.get(claimed.conversation.id)?.id === session.id;
  return { agent, session: stillOpen ? session : null };
}

/** A new session is stored only with its first attempt, so until then the old one is not given up. */
export async function prepare(
  claimed: ClaimedPrompt,
  { agent, session }: Home,
  cwd: string,
): Promise<Session> {
  const { client, sessions } = agent;
  const isKeyed = client.ledger !== null || client.linksAfter !== undefined;
  // The same key leads the next agent to the same session.
  if (session === null && client.ledger !== null) agent.halfOpen.add(claimed.conversation.id);
  const open = (session && sessions.get(claimed.conversation.id)) ?? {
    id:
      session?.id ??
      (await client.newSession(
        cwd,
        isKeyed ? await sessionKeyOf(claimed, cwd) : null,
        claimed.conversation.name,
      )),
    restored: false,
  };
  agent.halfOpen.delete(claimed.conversation.id);
  sessions.delete(claimed.conversation.id);
  sessions.set(claimed.conversation.id, open);
  const old = claimed.conversation.session;
  let settings = old?.settings ?? { config: {} };
  if (!open.restored) settings = await client.restore(open.id, settings);
  open.restored = true;
  if (!agent.usable)
    throw new AgentFault({ cause: "link-closed", detail: "the agent ended before the prompt" });
  const fields = { id: open.id, cwd, settings, finished: session?.finished ?? false, wasLost: undefined };
  return old === null ? fields : updated(old, fields);
}

/** Stored before it is sent, so that a lost answer costs the agent no second session. */
async function sessionKeyOf(claimed: ClaimedPrompt, cwd: string): Promise<string> {
  const sessionKey = claimed.conversation.sessionKey ?? claimed.context.clock.uniqueId();
  if (claimed.conversation.sessionKey === null)
    await claimed.change((current) => withConversation(begin(current), { sessionKey }));
  // The user may correct the folder until a session exists, and a key belongs to one folder.
  return fingerprint([sessionKey, cwd]);
}

export async function pauseConversation(claimed: ClaimedPrompt, pauseReason: Failure): Promise<void> {
  await claimed.change((current) => {
    // Parking is for this prompt. If it was cancelled meanwhile, the next one gets its own try.
    const pausedBy = current.prompt.state === "queued" ? claimed.log.worker : null;
    return withConversation(withPauseReason(begin(current), pauseReason), { pausedBy });
  });
  claimed.context.warn(`${claimed.label}: ${pauseReason.detail}`);
}
