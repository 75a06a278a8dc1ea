// Whether a turn is over, which means that it can do no more. No verdict, follow-up or next prompt is safe before
// that, and an error or a dead link ends only the request. Delivery gathers the facts, and these functions decide.
import { type Ending, isNormal } from "./attempts.js";
import { withConversation } from "./change.js";
import { doubtAbout, type ToolCall } from "./journal.js";
import type { Attempt, Change, PromptState } from "./model.js";
import type { ProcessState } from "./process-state.js";
import { awaitedActions, openWork } from "./turn-end.js";
import type { TurnState } from "./turn-state.js";
import { isSafe, verdictFor } from "./verdicts.js";

export interface EndFacts {
  readonly turn: TurnState;
  readonly ending: Ending;
  /** For a rejoin, what is known of the agent that first had the turn. Null for a first send. */
  readonly rejoining: ProcessState | null;
  /** The agent keeps the turn as a task, which does not hang on its link. */
  readonly isTask: boolean;
  /** We started the agent, and so can stop it. */
  readonly canStop: boolean;
  /** Its sessions outlive a restart. */
  readonly canReopen: boolean;
  /** A restart costs no conversation its history. */
  readonly mayRestart: boolean;
  /** `verify` or a follow-up may come next, without the caller's asking. */
  readonly goesOnUnasked: boolean;
}

/**
 * `stop-agent`: the turn is over once the agent is seen to stop. `only-a-relay`: stop it, though that says nothing
 * of the turn. `left-open`: it may still run in an agent that we keep, and which is stopped before its next prompt.
 */
export type Closure = ProcessState | "stop-agent" | "only-a-relay" | "left-open";

export function closureOf(facts: EndFacts): Closure {
  const { turn, ending, rejoining, canStop, canReopen } = facts;
  const { answer } = turn;
  if (ending.type === "not-sent") return rejoining ?? "stopped";
  // A new connection would gain a task nothing, and hold up the other turns.
  if (answer === null && facts.isTask) return "unknown";
  if (answer === null || (turn.failure !== null && canStop))
    return rejoining === null ? "stop-agent" : "only-a-relay";
  // The turn's processes are not this agent's, so neither its word nor its end shows that they have stopped.
  if (rejoining === "unknown" && canStop && !isNormal(ending)) return "unknown";
  if (answer.type === "failed" && answer.mayGoOn !== undefined)
    return rejoining === "stopped" || !answer.mayGoOn ? "stopped" : "unknown";

  const isEnd = answer.type === "answered" && answer.stopReason === "end_turn";
  const open = isEnd ? openWork(turn) : [...turn.calls, ...awaitedActions(turn), ...turn.background];
  const hasOpenWork = open.length > 0;
  // A caller who is present sees the answer, and would not thank us for a restart after every error.
  if (turn.rules.interactive && !(answer.type === "failed" && facts.goesOnUnasked && canReopen))
    return answer.type === "failed" && hasOpenWork ? "unknown" : "stopped";
  const mayGoOn = answer.type === "answered" ? hasOpenWork : !isSafe(answer.claim.reason) || turn.active;
  if (!mayGoOn || rejoining === "stopped") return "stopped";
  // It cannot be stopped from here, so its word is all that there is.
  if (!canStop) return hasOpenWork && !isNormal(ending) ? "unknown" : "stopped";
  if (canReopen || (isEnd && facts.mayRestart)) return "stop-agent";
  // A restart would lose all its sessions, so that waits until this conversation has more to send.
  return hasOpenWork && (answer.type === "failed" || (isEnd && !isNormal(ending))) ? "left-open" : "stopped";
}

/** Stores what is known of the turn's processes. */
export function withProcessState(change: Change, state: ProcessState): Change {
  const { openTurn } = change.conversation;
  if (openTurn === null || state === "running") return change;
  // What slipped out of sight is not in the agent's process record, so a later look at that would prove nothing.
  return withConversation(change, { openTurn: state === "stopped" ? null : { ...openTurn, agent: null } });
}

/** What recovery has found out about a failed turn. */
export interface OldTurnFacts {
  readonly processState: ProcessState;
  /** A command that outlived its agent may still be at work. */
  readonly keptRunning: boolean;
  /** Those of the last attempt. */
  readonly toolCalls: readonly ToolCall[];
}

export function isOver({ prompt, conversation }: PromptState, facts: OldTurnFacts): boolean {
  if (facts.keptRunning) return false;
  if (conversation.openTurn === null) return true;
  // A witnessed turn acts only when we answer it, and we answer it no more. A ledger would ask its next client.
  // The prompt must be known to have arrived, or it could still turn up behind its own follow-up.
  const attempt = prompt.attempts.at(-1) as Attempt;
  return (
    facts.processState === "unknown" &&
    attempt.ledger === null &&
    verdictFor(attempt.evidence) === "incorporated" &&
    doubtAbout(attempt, facts.toolCalls) === null
  );
}
