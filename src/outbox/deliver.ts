// Takes one queued prompt to the agent.
import { folderOf } from "../core/admission.js";
import { beginAttempt, type Ending, endAttempt, refuse } from "../core/attempts.js";
import { begin, withConversation, withEvidence } from "../core/change.js";
import type { Block, Session } from "../core/model.js";
import { phaseOf } from "../core/states.js";
import { isSafe, type Trouble } from "../core/verdicts.js";
import type { Fate } from "../link/link.js";
import type { Agent } from "./agent.js";
import { seconds } from "./clock.js";
import { AgentFault } from "./dialect.js";
import type { Job } from "./job.js";
import { recover } from "./recover.js";
import { earlierTurns, reopen } from "./reopen.js";
import type { Supervisor } from "./supervisor.js";
import { Turn } from "./turn.js";

const STILL_RUNNING: Trouble = {
  cause: "timeout",
  detail: "processes of the last turn are still running, and would not stop",
};

/** Returns early whenever the prompt cannot go just now. It is then still queued, and is claimed again. */
export async function deliver(job: Job, supervisor: Supervisor): Promise<void> {
  const { store, policy } = job.context;
  const { openTurn } = job.conversation;
  // Where the old agent is out of sight, the user's resolve is their word that its turn is over.
  if (openTurn !== null && (await supervisor.end(openTurn)) === "alive") return park(job, STILL_RUNNING);

  const content = await store.content(job.prompt.key);
  const first = await supervisor.ready();
  if (first === null || content === null) return;
  const cwd = folderOf(job.conversation, policy.cwd);
  const objection = first.connection.objection(content, cwd);
  if (objection !== null)
    return job.change((subject) => refuse(subject, { cause: "agent-error", detail: objection }));

  const home = await findHome(job, supervisor);
  if (home === null) return;
  const round = supervisor.failures;
  try {
    await attempt(job, supervisor, home.agent, await prepare(job, home, cwd), content);
  } catch (error) {
    if (!(error instanceof AgentFault)) throw error;
    supervisor.stumbled.add(job.conversation.id);
    supervisor.setUpFailed(error, home.agent, round);
  }
}

/** The agent to use, and the conversation's session if that is open there. */
interface Home {
  readonly agent: Agent;
  readonly session: Session | null;
}

async function findHome(job: Job, supervisor: Supervisor): Promise<Home | null> {
  const { session } = job.conversation;
  if (session !== null && (session.finished || (await earlierTurns(job, session)).length > 0)) {
    const reopened = await reopen(job, supervisor, session, false);
    if (reopened.type === "run-ended") return null;
    if (reopened.type === "open") return { agent: reopened.agent, session };
    if (session.finished && job.context.policy.onSessionLost === "hold") {
      await park(job, reopened.trouble);
      return null;
    }
    if (session.finished)
      job.context.warn(`${job.label}: ${reopened.trouble.detail}. It goes on in a new one.`);
  }
  const agent = await supervisor.ready();
  if (agent === null) return null;
  const stillOpen = session !== null && agent.sessions.get(job.conversation.id)?.id === session.id;
  return { agent, session: stillOpen ? session : null };
}

/** A new session is stored only with its first attempt, so until then the old one is not given up. */
async function prepare(job: Job, { agent, session }: Home, cwd: string): Promise<Session> {
  const { connection, sessions } = agent;
  const open = (session && sessions.get(job.conversation.id)) ?? {
    id: session?.id ?? (await connection.newSession(cwd)),
    restored: false,
  };
  sessions.delete(job.conversation.id);
  sessions.set(job.conversation.id, open);
  let settings = job.conversation.session?.settings ?? { config: {} };
  if (!open.restored) settings = await connection.restore(open.id, settings);
  open.restored = true;
  if (!agent.usable)
    throw new AgentFault({ cause: "link-closed", detail: "the agent ended before the prompt" });
  return { id: open.id, cwd, settings, finished: session?.finished ?? false };
}

async function attempt(
  job: Job,
  supervisor: Supervisor,
  agent: Agent,
  session: Session,
  content: readonly Block[],
): Promise<void> {
  // The agent may have been retired since it was last looked at. From here on it waits for this turn.
  if (!agent.usable || supervisor.run.ending.aborted) return;
  const turn = new Turn(job, agent.connection, supervisor.run.fail);
  let fate: Fate;
  agent.turns.add(turn);
  try {
    // Commit, then write. The other way round, a crash in between would leave a sent prompt `queued`.
    const openTurn = { agent: agent.connection.mark, since: turn.since };
    // An earlier prompt may have been resent while this one's session was being set up.
    await job.change((subject, isNext) =>
      isNext ? beginAttempt(subject, session, openTurn) : begin(subject),
    );
    if (job.prompt.state !== "sending") return;
    if (turn.start(session.id, content)) {
      agent.prompted = true;
      supervisor.started(job.conversation.id);
    }
    await turn.quiet;
    fate = await bringToEnd(turn, agent);
  } finally {
    turn.detach();
    agent.turns.delete(turn);
  }
  const ending = turn.ending();
  await conclude(job, turn, ending, fate);
  if (ending.type === "answered") supervisor.loginAccepted();
  else if (ending.trouble.cause === "auth-required") supervisor.loginRefused(ending.trouble, agent);
  if (phaseOf(job.prompt.state) === "in-flight") return recover(job, supervisor);
  if (ending.type === "not-sent" && phaseOf(job.prompt.state) === "waiting")
    throw new AgentFault(ending.trouble);
  announce(job, turn);
}

/** Makes sure that the turn's work is over, and gives what is known of it. An error only ends the request. */
async function bringToEnd(turn: Turn, agent: Agent): Promise<Fate> {
  const ending = turn.ending();
  if (ending.type === "not-sent") return "gone";
  if (turn.wasCut) return agent.retire();
  const toolIsOpen = turn.openTools.size > 0;
  const mayGoOn =
    ending.type === "answered"
      ? ending.stopReason !== "end_turn" && toolIsOpen
      : ending.type === "cut" || !isSafe(ending.claim.reason) || turn.active;
  if (!mayGoOn) return "gone";
  if (agent.connection.canReopen) return agent.retire();
  // A restart would lose all its sessions, so that waits until this conversation has more to send.
  return ending.type === "failed" && toolIsOpen ? "alive" : "gone";
}

function conclude(job: Job, turn: Turn, ending: Ending, fate: Fate): Promise<void> {
  const { clock, policy } = job.context;
  const retry = { maxAttempts: policy.maxAttempts, now: clock.now(), random: clock.random() };
  return job.change((subject) => {
    let change = turn.active ? withEvidence(begin(subject), "activity-seen") : begin(subject);
    if (fate === "gone") change = withConversation(change, { openTurn: null });
    // What slipped out of sight is not in the agent's trace, so a later look at that would prove nothing.
    if (fate === "unseen")
      change = withConversation(change, { openTurn: { agent: null, since: turn.since } });
    const text = turn.text === "" && ending.type !== "answered" ? null : turn.text;
    return { ...endAttempt(change, ending, retry), text };
  });
}

function announce(job: Job, turn: Turn): void {
  const { key, state, trouble, dueAt } = job.prompt;
  const { warn, clock } = job.context;
  if (state === "completed" && !turn.active) {
    warn(`${key}: the agent ended the turn with no output and no tool call. Check that it did the work.`);
  } else if (state === "queued" && trouble !== null && dueAt > clock.now()) {
    warn(
      `${key}: ${trouble.detail}. It is safe to resend, and goes again in ${seconds(dueAt - clock.now())}.`,
    );
  }
}

async function park(job: Job, obstacle: Trouble): Promise<void> {
  await job.change((subject) => {
    // Parking is for this prompt. If it was cancelled meanwhile, the next one gets its own try.
    const parkedBy = subject.prompt.state === "queued" ? job.lease.run : null;
    return withConversation(begin(subject), { obstacle, parkedBy });
  });
  job.context.warn(`${job.label}: ${obstacle.detail}`);
}
