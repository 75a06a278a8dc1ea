// Sees one turn through on one connection, be it a first send or a rejoin.

import type { Outgoing } from "../core/agent-client.js";
import { type Ending, endAttempt, isNormal } from "../core/attempts.js";
import { begin, withConversation, withEvidence, withLastAttempt } from "../core/change.js";
import { contentOf } from "../core/follow-up.js";
import type { ToolCall } from "../core/journal.js";
import type { Block } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import { refOf } from "../core/tasks.js";
import { isSafe } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import { assumptionsInForce, withdraw } from "./assumed.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import type { Supervisor } from "./supervisor.js";
import type { Turn } from "./turn.js";

export interface Attendance {
  readonly agent: Agent;
  readonly turn: Turn;
  readonly content: readonly Block[];
  readonly toolCalls: readonly ToolCall[];
  /** For a rejoin, what is known of the agent that first had the turn. Null for a first send. */
  readonly rejoining: ProcessState | null;
}

/** The attempt must be committed, and the turn among the agent's. A prompt that stays in flight needs recovery. */
export async function runTurn(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  attendance: Attendance,
): Promise<Ending> {
  const { agent, turn, rejoining } = attendance;
  let processState: ProcessState;
  try {
    turn.journal.recall(attendance.toolCalls);
    const wasWritten = (): void => {
      agent.prompted = true;
      supervisor.started(claimed.conversation.id);
    };
    if (turn.start(outgoingOf(claimed, attendance)) && !turn.isTentative) wasWritten();
    await turn.quiet;
    // Not sooner, or an address that refuses every prompt would never count as a failed start.
    if (turn.isTentative && turn.ending().type !== "not-sent") wasWritten();
    await applyAssumption(claimed, turn);
    processState = await bringToEnd(claimed, attendance);
    await turn.journal.withdrawals;
  } finally {
    turn.detach();
    agent.turns.delete(turn);
  }
  let ending = turn.ending();
  // That the repeat never left says nothing about the attempt.
  if (ending.type === "not-sent" && rejoining !== null) ending = { type: "cut", failure: ending.failure };
  const concluded = conclude(claimed, turn, ending, processState);
  if (
    isNormal(ending) &&
    processState === "stopped" &&
    !turn.changedSession &&
    claimed.conversation.session?.finished
  )
    claimed.onNormalEnd();
  await concluded;
  if (ending.type === "answered") supervisor.loginAccepted();
  else if (
    ending.failure.cause === "auth-required" &&
    rejoining === null &&
    !claimed.context.policy.interactive
  )
    supervisor.loginRefused(ending.failure, agent);
  return ending;
}

function outgoingOf({ prompt, attempt }: ClaimedPrompt, { content, rejoining }: Attendance): Outgoing {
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
async function bringToEnd(
  claimed: ClaimedPrompt,
  { agent, turn, rejoining }: Attendance,
): Promise<ProcessState> {
  const { answer, journal } = turn;
  const { client } = agent;
  if (turn.ending().type === "not-sent") return rejoining ?? "stopped";
  // A task does not hang on its link, so a new connection would gain nothing, and hold up the other turns.
  if (answer === null && claimed.attempt.task !== undefined) return "unknown";
  if (answer === null || (turn.wasCut && client.processTag !== null)) {
    const processState = await agent.retire();
    // The end of this agent says nothing of a turn that it only relayed from another.
    return rejoining ?? processState;
  }
  // The turn's processes are not this agent's, so neither its word nor its end shows that they have stopped.
  if (rejoining === "unknown" && client.processTag !== null && !isNormal(turn.ending())) return "unknown";
  if (answer.type === "failed" && answer.mayGoOn !== undefined) {
    return rejoining === "stopped" || !answer.mayGoOn ? "stopped" : "unknown";
  }
  const toolIsOpen = journal.open.size > 0;
  // A caller who is present sees the answer, and would not thank us for a restart after every error.
  // But `verify` and a follow-up do not wait for the caller, and rest on the turn being over.
  const { interactive, onInterrupted, verify } = claimed.context.policy;
  const goesOnUnasked = answer.type === "failed" && (onInterrupted === "continue" || verify !== null);
  if (interactive && !(goesOnUnasked && client.canReopen))
    return answer.type === "failed" && toolIsOpen ? "unknown" : "stopped";
  const mayGoOn =
    answer.type === "answered"
      ? answer.stopReason !== "end_turn" && toolIsOpen
      : !isSafe(answer.claim.reason) || turn.active;
  if (!mayGoOn || rejoining === "stopped") return "stopped";
  if (client.processTag === null) {
    // It cannot be stopped from here, so its word is all that there is. A load will show what it kept.
    if (!turn.active) agent.sessions.delete(claimed.conversation.id);
    return toolIsOpen ? "unknown" : "stopped";
  }
  if (client.canReopen) return agent.retire();
  // A restart would lose all its sessions, so that waits until this conversation has more to send.
  if (answer.type !== "failed" || !toolIsOpen) return "stopped";
  agent.leftOpen.push(turn.since);
  return "running";
}

/** On v2 an error answer means "not inserted", but only the user can say that an agent keeps to that. */
async function applyAssumption({ attempt, context, prompt }: ClaimedPrompt, turn: Turn): Promise<void> {
  const { answer } = turn;
  if (answer?.type !== "failed" || answer.claim.reason !== "no-evidence") return;
  if (attempt.protocol < 2 || attempt.ledger !== null) return;
  if (turn.active)
    await withdraw(context, "v2-conformant", `it took ${prompt.key}, and answered with an error`);
  if (turn.active || turn.wasCut || !(await assumptionsInForce(context)).has("v2-conformant")) return;
  turn.answer = {
    ...answer,
    claim: { ...answer.claim, verdict: "safe-to-resend", reason: "agent-rejected" },
  };
}

function conclude(
  claimed: ClaimedPrompt,
  turn: Turn,
  ending: Ending,
  processState: ProcessState,
): Promise<void> {
  const policy = claimed.retryPolicy;
  const text = turn.bestText === "" && ending.type !== "answered" ? null : turn.bestText;
  return claimed.change((current) => {
    const { openTurn } = current.conversation;
    const noticed = turn.wasNoticed || claimed.attempt.noticed;
    let change = withLastAttempt(begin(current), { answered: turn.answer !== null, noticed });
    if (turn.active) change = withEvidence(change, "activity-seen");
    if (processState === "stopped") change = withConversation(change, { openTurn: null });
    // What slipped out of sight is not in the agent's trace, so a later look at that would prove nothing.
    if (processState === "unknown" && openTurn !== null)
      change = withConversation(change, { openTurn: { ...openTurn, agent: null } });
    return { ...endAttempt(change, turn.asRecorded(ending), policy), text };
  });
}
