// Sees one turn through on one connection, be it a first send or a rejoin.
import { type Ending, endAttempt, isNormal } from "../core/attempts.js";
import { begin, withConversation, withEvidence, withLastAttempt } from "../core/change.js";
import { contentOf } from "../core/follow-up.js";
import type { Deed } from "../core/journal.js";
import type { Block } from "../core/model.js";
import { refOf } from "../core/tasks.js";
import { isSafe } from "../core/verdicts.js";
import type { Fate } from "../link/link.js";
import type { Agent } from "./agent.js";
import { standingAssumptions, withdraw } from "./assumed.js";
import type { Outgoing } from "./dialect.js";
import type { Job } from "./job.js";
import type { Supervisor } from "./supervisor.js";
import type { Turn } from "./turn.js";

export interface Attendance {
  readonly agent: Agent;
  readonly turn: Turn;
  readonly content: readonly Block[];
  readonly deeds: readonly Deed[];
  /** For a rejoin, what is known of the agent that first had the turn. Null for a first send. */
  readonly rejoining: Fate | null;
}

/** The attempt must be committed, and the turn among the agent's. A prompt that stays in flight needs recovery. */
export async function attend(job: Job, supervisor: Supervisor, attendance: Attendance): Promise<Ending> {
  const { agent, turn, rejoining } = attendance;
  let fate: Fate;
  try {
    turn.journal.recall(attendance.deeds);
    const wasWritten = (): void => {
      agent.prompted = true;
      supervisor.started(job.conversation.id);
    };
    if (turn.start(outgoingOf(job, attendance)) && !turn.isTentative) wasWritten();
    await turn.quiet;
    // Not sooner, or an address that refuses every prompt would never count as a failed start.
    if (turn.isTentative && turn.ending().type !== "not-sent") wasWritten();
    await applyAssumption(job, turn);
    fate = await bringToEnd(job, attendance);
    await turn.journal.withdrawals;
  } finally {
    turn.detach();
    agent.turns.delete(turn);
  }
  let ending = turn.ending();
  // That the repeat never left says nothing about the attempt.
  if (ending.type === "not-sent" && rejoining !== null) ending = { type: "cut", trouble: ending.trouble };
  const concluded = conclude(job, turn, ending, fate);
  if (isNormal(ending) && fate === "gone" && !turn.changedSession && job.conversation.session?.finished)
    job.onNormalEnd();
  await concluded;
  if (ending.type === "answered") supervisor.loginAccepted();
  else if (ending.trouble.cause === "auth-required" && rejoining === null && !job.context.policy.attended)
    supervisor.loginRefused(ending.trouble, agent);
  return ending;
}

function outgoingOf({ prompt, attempt }: Job, { content, rejoining }: Attendance): Outgoing {
  const { attempts } = prompt;
  const before = attempts.findLast(({ key, evidence }) => key !== attempt.key && !isSafe(evidence));
  return {
    sessionId: attempt.sessionId,
    content: contentOf(attempt, content),
    key: attempt.key,
    attempt: attempts.length,
    follows: attempt.preface === null ? null : (before?.key ?? null),
    ref: refOf(prompt),
    rejoins: rejoining !== null,
  };
}

/** Makes sure that the turn's work is over, and gives what is known of it. An error only ends the request. */
async function bringToEnd(job: Job, { agent, turn, rejoining }: Attendance): Promise<Fate> {
  const { answer, journal } = turn;
  const { connection } = agent;
  if (turn.ending().type === "not-sent") return rejoining ?? "gone";
  // A task does not hang on its link, so a new connection would gain nothing, and hold up the other turns.
  if (answer === null && job.attempt.task !== undefined) return "unseen";
  if (answer === null || (turn.wasCut && connection.mark !== null)) {
    const fate = await agent.retire();
    // The end of this agent says nothing of a turn that it only relayed from another.
    return rejoining ?? fate;
  }
  // The turn's processes are not this agent's, so neither its word nor its end shows that they have stopped.
  if (rejoining === "unseen" && connection.mark !== null && !isNormal(turn.ending())) return "unseen";
  if (answer.type === "failed" && answer.mayGoOn !== undefined) {
    return rejoining === "gone" || !answer.mayGoOn ? "gone" : "unseen";
  }
  const toolIsOpen = journal.open.size > 0;
  // A caller who is present sees the answer, and would not thank us for a restart after every error.
  // But `verify` and a follow-up do not wait for the caller, and rest on the turn being over.
  const { attended, onInterrupted, verify } = job.context.policy;
  const goesOnUnasked = answer.type === "failed" && (onInterrupted === "continue" || verify !== null);
  if (attended && !(goesOnUnasked && connection.canReopen))
    return answer.type === "failed" && toolIsOpen ? "unseen" : "gone";
  const mayGoOn =
    answer.type === "answered"
      ? answer.stopReason !== "end_turn" && toolIsOpen
      : !isSafe(answer.claim.reason) || turn.active;
  if (!mayGoOn || rejoining === "gone") return "gone";
  if (connection.mark === null) {
    // It cannot be stopped from here, so its word is all that there is. A load will show what it kept.
    if (!turn.active) agent.sessions.delete(job.conversation.id);
    return toolIsOpen ? "unseen" : "gone";
  }
  if (connection.canReopen) return agent.retire();
  // A restart would lose all its sessions, so that waits until this conversation has more to send.
  if (answer.type !== "failed" || !toolIsOpen) return "gone";
  agent.leftOpen.push(turn.since);
  return "alive";
}

/** On v2 an error answer means "not inserted", but only the user can say that an agent keeps to that. */
async function applyAssumption({ attempt, context, prompt }: Job, turn: Turn): Promise<void> {
  const { answer } = turn;
  if (answer?.type !== "failed" || answer.claim.reason !== "no-evidence") return;
  if (attempt.protocol < 2 || attempt.ledger !== null) return;
  if (turn.active)
    await withdraw(context, "v2-conformant", `it took ${prompt.key}, and answered with an error`);
  if (turn.active || turn.wasCut || !(await standingAssumptions(context)).has("v2-conformant")) return;
  turn.answer = {
    ...answer,
    claim: { ...answer.claim, verdict: "safe-to-resend", reason: "agent-rejected" },
  };
}

function conclude(job: Job, turn: Turn, ending: Ending, fate: Fate): Promise<void> {
  const policy = job.retryPolicy;
  const text = turn.bestText === "" && ending.type !== "answered" ? null : turn.bestText;
  return job.change((subject) => {
    const { openTurn } = subject.conversation;
    const noticed = turn.wasNoticed || job.attempt.noticed;
    let change = withLastAttempt(begin(subject), { answered: turn.answer !== null, noticed });
    if (turn.active) change = withEvidence(change, "activity-seen");
    if (fate === "gone") change = withConversation(change, { openTurn: null });
    // What slipped out of sight is not in the agent's trace, so a later look at that would prove nothing.
    if (fate === "unseen" && openTurn !== null)
      change = withConversation(change, { openTurn: { ...openTurn, agent: null } });
    return { ...endAttempt(change, turn.asRecorded(ending), policy), text };
  });
}
