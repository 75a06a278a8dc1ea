// The part of a turn's reducer that deals with its end. `end_turn` only says that the agent has stopped talking. The
// turn is complete once its work has ended too, and only if it showed some work and no failure.
import type { Answer } from "./agent-client.js";
import { lastMessage } from "./answer-text.js";
import { notMadeAgain } from "./approvals.js";
import { type Ending, isNormal } from "./attempts.js";
import { seconds } from "./duration.js";
import { COMMAND_POLL_MS, LATE_TEXT_MS } from "./limits.js";
import { spoilerOf } from "./turn-actions.js";
import { type Draft, enter, type OpenCall, type TurnState } from "./turn-state.js";
import type { Failure } from "./verdicts.js";

export const UNRECORDED: Failure = { cause: "client-crashed", detail: "the outbox could not be written" };
const LINK_CLOSED: Failure = { cause: "link-closed", detail: "the link to the agent was closed" };
const END_TURN: Answer = { type: "answered", stopReason: "end_turn" };
const CANCELLED: Answer = { type: "answered", stopReason: "cancelled" };

/** A turn this quick had no model behind it, and pays nothing for the wait for late chunks. */
const INSTANT_MS = 50;
const LONGEST_ERROR_LINE = 300;
/** The labels under which agents pass on their model's failure as if it were an answer. */
const ERROR_LINE =
  /^(?:(?:\p{Extended_Pictographic}\uFE0F?|✗)\s*)?[[*]*(?:(?:(?:API|LLM|model|provider|agent|connection|network|stream|internal|server|authentication|rate limit|fatal) ?)?error[\]*]*\s*(?::|\(?[45]\d\d\b)|(?:API|LLM|model) (?:call|request) failed\b)/iu;

/** A failure that the agent has hidden behind `end_turn`. */
export function hiddenFailure(detail: string): Answer {
  const cause = "agent-error";
  const claim = { verdict: "incorporated", reason: "acknowledged", cause, transient: true } as const;
  return { type: "failed", claim, failure: { cause, detail }, isHidden: true };
}

export function isErrorLine(message: string): boolean {
  const line = message.trim();
  return line.length <= LONGEST_ERROR_LINE && !line.includes("\n") && ERROR_LINE.test(line);
}

/** How long to wait for another chunk after a turn of this length. */
function lateTextMs(turnMs: number): number {
  return Math.min(Math.max((turnMs - INSTANT_MS) / 3, 0), LATE_TEXT_MS);
}

export function takeAnswer(draft: Draft, answer: Answer): void {
  const { turn, now, inputClosed } = draft;
  const { rules } = turn;
  if (turn.answer !== null) return;
  const isEnd = answer.type === "answered" && answer.stopReason === "end_turn";
  if (inputClosed) {
    // Closing its input makes an agent abort its commands, and then answer as if all were well. A ledger
    // keeps that from its agent, and gives the same answer again on the next connection.
    if (!rules.hasLedger) turn.spoiled = turn.failure ?? LINK_CLOSED;
    if (!rules.hasLedger && answer.type === "answered" && answer.stopReason !== "cancelled")
      turn.answer = answer;
    enter(draft, "quiet");
    return;
  }
  turn.answer = answer;
  if (!isEnd || rules.backgroundMs === null) {
    enter(draft, "quiet");
    return;
  }
  if (turn.phase !== "open") {
    // Some agents answer a cancel with `end_turn`. A replay may show results from before the cancel.
    const hasOpenCall =
      turn.calls.some(({ status }) => status !== "ended" || !rules.rejoins) ||
      awaitedActions(turn).length > 0;
    if (turn.phase === "cancelling" && (hasOpenCall || !turn.worked)) turn.answer = CANCELLED;
    else if (turn.phase === "quiet" && hasOpenCall) turn.spoiled ??= turn.failure;
    finish(draft);
    return;
  }
  if (answer.stopped !== undefined) {
    // A ledger has waited already.
    finish(draft);
    return;
  }
  enter(draft, "settling");
  turn.heardAt = now;
  if (turn.mayRunCommands) turn.lookAt = now;
}

/** The user has stated that this agent answers with an error only if it has not inserted the prompt. */
export function takeAsRefusal({ turn }: Draft): void {
  if (turn.answer?.type !== "failed") return;
  const claim = { ...turn.answer.claim, verdict: "safe-to-resend", reason: "agent-rejected" } as const;
  turn.answer = { ...turn.answer, claim };
}

export function reopenForRequest(draft: Draft): void {
  Object.assign(draft.turn, { written: true, active: true, worked: true, answer: END_TURN });
  enter(draft, "settling");
}

/** An agent may announce a call and never make it, so one that has not started counts only until it speaks again. */
function liveCalls({ calls }: TurnState): OpenCall[] {
  return calls.filter(
    ({ status, isPassed }) => status === "in_progress" || (status !== "ended" && !isPassed),
  );
}

/** The actions whose results the agent has promised, and not yet given. */
export function awaitedActions({ rules, started }: TurnState): TurnState["started"] {
  return rules.givesResults ? started : [];
}

/** What the agent itself still has under way. */
export function openWork(turn: TurnState): string[] {
  const calls = [...liveCalls(turn), ...awaitedActions(turn)];
  return [...new Set(calls.map(({ title }) => title)), ...turn.background];
}

export function hasLiveWork(turn: TurnState): boolean {
  return turn.debts > 0 || turn.commands.length > 0 || openWork(turn).length > 0;
}

function boundOf({ phaseAt, rules }: TurnState): number {
  return phaseAt + (rules.backgroundMs ?? 0);
}

export function settlingDeadline(turn: TurnState): number {
  const { lookAt, heardAt, startedAt, worked, rules } = turn;
  // A look that is under way is always waited for, so that even a bound of zero stops and names what it finds.
  if (lookAt !== null) return lookAt;
  if (hasLiveWork(turn)) return boundOf(turn);
  const wait = worked ? Math.max(lateTextMs(heardAt - startedAt), rules.lateMs) : LATE_TEXT_MS;
  return Math.min(heardAt + wait, Math.max(boundOf(turn), turn.phaseAt + LATE_TEXT_MS));
}

export function passSettlingDeadline(draft: Draft): void {
  const { turn } = draft;
  if (turn.lookAt === null) {
    endWait(draft);
    return;
  }
  turn.lookAt = Number.POSITIVE_INFINITY;
  draft.effects.push({ type: "look-for-commands" });
}

export function takeCommands(draft: Draft, running: readonly string[]): void {
  const { turn, now } = draft;
  if (turn.phase !== "settling") return;
  if (turn.commands.length > 0) turn.heardAt = now;
  turn.commands = running;
  turn.lookAt = running.length === 0 ? null : now + COMMAND_POLL_MS;
  if (running.length > 0 && now >= boundOf(turn)) endWait(draft);
}

/** Work that the agent has left behind on purpose, such as a server, is stopped. A call that it never got past is a failure. */
function endWait(draft: Draft): void {
  const { turn } = draft;
  const awaited = liveCalls(turn).find(({ isPassed }) => !isPassed) ?? awaitedActions(turn)[0];
  if (awaited !== undefined) {
    const detail = `"${awaited.title}" was still open ${seconds(turn.rules.backgroundMs ?? 0)} after the turn ended`;
    turn.spoiled ??= { cause: "timeout", detail };
  }
  finish(draft);
}

function finish(draft: Draft): void {
  const { turn } = draft;
  enter(draft, "quiet");
  if (!isNormal(endingOf(turn))) return;
  const last = lastMessage(turn.text);
  turn.wasEmpty = !turn.worked;
  if (turn.wasEmpty) turn.answer = hiddenFailure("the agent ended the turn with no output and no tool call");
  else if (isErrorLine(last))
    turn.answer = hiddenFailure(`the agent ended the turn with an error: ${last.trim()}`);
}

export function cancelSettling(draft: Draft): void {
  const { turn } = draft;
  if (hasLiveWork(turn) || !turn.worked) turn.answer = CANCELLED;
  finish(draft);
}

/** Stops waiting. */
export function cut(draft: Draft, failure: Failure): void {
  const { turn } = draft;
  if (turn.phase !== "settling") {
    if (turn.answer === null) turn.failure ??= failure;
    enter(draft, "quiet");
    return;
  }
  // An agent may exit once it has answered, and leave its commands to finish.
  const leavesCommands = turn.lookAt !== null && turn.debts === 0 && openWork(turn).length === 0;
  if (failure.cause === "agent-exited" && leavesCommands) return;
  if (hasLiveWork(turn)) {
    turn.failure ??= failure;
    turn.spoiled ??= failure;
  }
  finish(draft);
}

export function endingOf(turn: TurnState): Ending {
  const { answer } = turn;
  const cutBy = turn.failure ?? LINK_CLOSED;
  if (!turn.written) return { type: "not-sent", failure: cutBy };
  if (answer === null)
    return { type: "cut", failure: turn.spoiled?.cause === "too-large" ? turn.spoiled : cutBy };
  const spoiled = spoilerOf(turn);
  if (answer.type === "answered") {
    const { type, stopReason } = answer;
    const unmade = stopReason === "end_turn" ? notMadeAgain(turn.unmade) : null;
    return { type, stopReason, failure: spoiled ?? turn.barred ?? unmade };
  }
  const ours = spoiled?.cause === "stopped-early" ? null : spoiled;
  const failure = ours ?? turn.failure ?? answer.failure;
  // A timeout says that we heard all there was. If the ledger has lost the turn, the agent worked on unheard.
  const isUnheard = answer.mayGoOn !== undefined && answer.failure.cause === "link-closed";
  return isUnheard && failure.cause === "timeout" ? answer : { ...answer, failure };
}

/**
 * A follow-up after the agent's own failure rests on a journal of all that it said. With a write lost, the turn
 * counts as one that we crashed in. Call it inside the commit, by when each earlier write has landed or failed.
 */
export function asRecorded({ lostAWrite, active }: TurnState, ending: Ending): Ending {
  if (!lostAWrite || !active || ending.type === "not-sent") return ending;
  const cause = ending.failure?.cause;
  const barsFollowUp = cause === "permission-denied" || cause === "action-unconfirmed";
  return isNormal(ending) || barsFollowUp ? ending : { ...ending, failure: UNRECORDED };
}
