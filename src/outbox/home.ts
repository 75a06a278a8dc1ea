// Finds the agent and the session for a conversation's next prompt.
import { begin, withConversation } from "../core/change.js";
import type { Session } from "../core/model.js";
import type { Trouble } from "../core/verdicts.js";
import { fingerprint } from "../fingerprint.js";
import type { Agent } from "./agent.js";
import { AgentFault } from "./dialect.js";
import type { Job } from "./job.js";
import { earlierTurns, reopen } from "./reopen.js";
import type { Supervisor } from "./supervisor.js";

/** The agent to use, and the conversation's session if that is open there. */
export interface Home {
  readonly agent: Agent;
  readonly session: Session | null;
}

/** Null if the prompt cannot go just now. */
export async function findHome(job: Job, supervisor: Supervisor): Promise<Home | null> {
  const { session } = job.conversation;
  const isWanted = session?.finished || job.context.policy.attended;
  if (session !== null && (isWanted || (await earlierTurns(job, session)).length > 0)) {
    const reopened = await reopen(job, supervisor, session, false);
    if (reopened.type === "run-ended") return null;
    if (reopened.type === "open") return { agent: reopened.agent, session };
    if (session.finished && job.context.policy.onSessionLost === "hold") {
      await park(job, reopened.trouble);
      return null;
    }
    if (session.finished)
      job.context.warn(`${job.label}: ${reopened.trouble.detail}. It goes on in a new one.`);
    await job.change((subject) => withConversation(begin(subject), { sessionKey: null }));
  }
  const agent = await supervisor.ready();
  if (agent === null) return null;
  const stillOpen = session !== null && agent.sessions.get(job.conversation.id)?.id === session.id;
  return { agent, session: stillOpen ? session : null };
}

/** A new session is stored only with its first attempt, so until then the old one is not given up. */
export async function prepare(job: Job, { agent, session }: Home, cwd: string): Promise<Session> {
  const { connection, sessions } = agent;
  const isKeyed = connection.ledger !== null || connection.linksAfter !== undefined;
  const open = (session && sessions.get(job.conversation.id)) ?? {
    id:
      session?.id ??
      (await connection.newSession(
        cwd,
        isKeyed ? await sessionKeyOf(job, cwd) : null,
        job.conversation.name,
      )),
    restored: false,
  };
  sessions.delete(job.conversation.id);
  sessions.set(job.conversation.id, open);
  const old = job.conversation.session;
  let settings = old?.settings ?? { config: {} };
  if (!open.restored) settings = await connection.restore(open.id, settings);
  open.restored = true;
  if (!agent.usable)
    throw new AgentFault({ cause: "link-closed", detail: "the agent ended before the prompt" });
  return { ...old, id: open.id, cwd, settings, finished: session?.finished ?? false };
}

/** Stored before it is sent, so that a lost answer costs the agent no second session. */
async function sessionKeyOf(job: Job, cwd: string): Promise<string> {
  const sessionKey = job.conversation.sessionKey ?? job.context.clock.uniqueId();
  if (job.conversation.sessionKey === null)
    await job.change((subject) => withConversation(begin(subject), { sessionKey }));
  // The user may correct the folder until a session exists, and a key belongs to one folder.
  return fingerprint([sessionKey, cwd]);
}

export async function park(job: Job, obstacle: Trouble): Promise<void> {
  await job.change((subject) => {
    // Parking is for this prompt. If it was cancelled meanwhile, the next one gets its own try.
    const parkedBy = subject.prompt.state === "queued" ? job.lease.run : null;
    return withConversation(begin(subject), { obstacle, parkedBy });
  });
  job.context.warn(`${job.label}: ${obstacle.detail}`);
}
