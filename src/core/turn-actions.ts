// The part of a turn's reducer that deals with what the agent does: its tool calls, its permission requests, and
// the action boundary. Each ruling is saved in the step whose reply tells it to the agent.
import type { ActionAnswer, ActionResult, WitnessReport } from "./actions.js";
import type { Request } from "./agent-client.js";
import { afterTool } from "./answer-text.js";
import { type Approval, afterAsking, spend, store, toMakeAgain } from "./approvals.js";
import { note, withLastAttempt, withPrompt } from "./change.js";
import { repeatAnswer } from "./follow-up.js";
import {
  afterRecordedAnswer,
  afterWork,
  guardAction,
  guardedCalls,
  guardRequest,
  restsOnWitness,
} from "./guard.js";
import { hasResult, isRead, isRefusal, resultLine, type ToolCall } from "./journal.js";
import type { Action, Attempt, Change, Prompt } from "./model.js";
import { type Draft, isClosing, type OpenCall, save, type TurnState } from "./turn-state.js";
import type { Failure } from "./verdicts.js";

const RUN: ActionAnswer = { run: true };
export const TURN_IS_ENDING: ActionAnswer = { run: false, message: "Not run: the turn is ending." };
const CANCELLED: Failure = { cause: "stopped-early", detail: "it was cancelled with a request open" };

export function isAsking({ calls, waits }: TurnState): boolean {
  return waits !== null || calls.some(({ status }) => status === "asking");
}

export function recall({ turn }: Draft, prompt: Prompt, toolCalls: readonly ToolCall[]): void {
  const attempt = prompt.attempts.at(-1) as Attempt;
  turn.guarded = guardedCalls(prompt, toolCalls);
  // A resend would repeat what earlier attempts did, so a denial now does not make this a trial run.
  if (turn.rules.isRuled) turn.grants += turn.guarded.length;
  turn.restsOnWitness = restsOnWitness(prompt, turn.guarded);
  turn.spoiled = attempt.spoiled;
  turn.witness = attempt.witness;
  turn.unmade = toMakeAgain(prompt);
  for (const call of toolCalls.filter(({ attempt }) => attempt === prompt.attempts.length)) {
    const { id, kind, title, status, grantedAt, witnessed, input } = call;
    if (wasBarred(call, turn.guarded)) {
      turn.barredBefore = [...turn.barredBefore, id];
      turn.barredAtLength = call.answerLength ?? 0;
      turn.barred = stoppedAt(title);
      if (input !== undefined) turn.repeats = afterRecordedAnswer(turn.repeats, input);
    } else if (status === "denied") turn.policyDenials++;
    const wasLetRun = witnessed === "started" || witnessed === "ended";
    if (grantedAt !== null || (turn.rules.isRuled && wasLetRun)) turn.grants++;
    if (grantedAt !== null || isRefusal(status)) turn.asked = [...turn.asked, id];
    if (witnessed === "started")
      turn.started = [...turn.started, { id, kind, title, likeness: { exact: input ?? "" } }];
    else if (witnessed === "ended") turn.repeats = afterWork(turn.guarded, turn.repeats, input ?? "");
    else if (status === "granted" || status === "in_progress")
      turn.calls = [...turn.calls, { id, kind, title, status, isPassed: false, isRecalled: true }];
    turn.worked = true;
  }
}

/** Whether the guard denied it. Where the journal does not say, the title is all that there is to go by. */
function wasBarred({ deniedBy, grantedAt, status, title }: ToolCall, guarded: readonly ToolCall[]): boolean {
  if (deniedBy === undefined) return status === "denied" && guarded.some((call) => call.title === title);
  return deniedBy === "guard" && (status === "denied" || grantedAt === null);
}

/** Keeps the list of open calls. A null status closes the call. */
function track(draft: Draft, { id, kind, title }: Request, status: OpenCall["status"] | null): void {
  const { turn, now } = draft;
  const others = turn.calls.filter((call) => call.id !== id);
  const wasOpen = turn.calls.some((call) => call.id === id && !call.isRecalled);
  if (!wasOpen || status === null) turn.text = afterTool(turn.text, wasOpen ? "result" : "call");
  turn.calls = status === null ? others : [...others, { id, kind, title, status, isPassed: false }];
  turn.worked = true;
  turn.heardAt = now;
  if (isRead(kind) || !turn.rules.seesCommands) return;
  turn.mayRunCommands = true;
  if (turn.phase === "settling") turn.lookAt ??= now;
}

export function report(draft: Draft, action: Action): void {
  const { turn, inputClosed, isNews } = draft;
  const { id, kind, status, title } = action;
  // A stopping agent reports the commands that it kills as completed.
  const isDoubtful = hasResult(status) && (isClosing(turn) || inputClosed);
  const known = turn.calls.find((call) => call.id === id)?.status;
  if (hasResult(status)) track(draft, action, isDoubtful ? "ended" : null);
  // A call may be announced after we have refused it, and some agents then never mention it again.
  else if (status === "pending" && known === undefined && turn.refused.includes(id)) turn.heardAt = draft.now;
  else if (known === "asking" || status === "pending") track(draft, action, known ?? "pending");
  else track(draft, action, "in_progress");
  // The replay of a rejoin lacks the request, so the call's own updates show where the denial came.
  if (turn.barredBefore.includes(id)) turn.barred = stoppedAt(title);
  if (!isNews) return;
  const line: Action = isDoubtful ? { ...action, status: "in_progress" } : action;
  save(draft, (change) => journalled(change, line));
  // Only now: some agents announce a call as running before they ask. A sub-agent's own calls ask for themselves.
  if (status === "completed" && !isDoubtful && !isRead(kind) && kind !== "think" && !turn.asked.includes(id))
    stopsAsking(draft, `it ran "${title}" unasked`);
}

/** Takes in a permission request before anyone rules on it. It replies only if the guard denies it. */
export function ask(draft: Draft, request: Request): void {
  const { turn } = draft;
  // A live boundary sees the whole input, and its denial does not end the turn, so it judges the calls that it knows.
  const isLive = turn.witness?.state === "live";
  const ruling = guardRequest(
    turn.guarded.filter(({ input }) => !isLive || input === undefined),
    request,
  );
  if (ruling.type === "free" && request.unattributed) return;
  turn.asked = [...turn.asked, request.id];
  if (ruling.type === "free") {
    track(draft, request, "asking");
    return;
  }
  bar(draft, request, ruling.type);
  draft.effects.push({ type: "reply", answer: { run: false, message: repeatAnswer(ruling.earlier) } });
}

function bar(draft: Draft, request: Request, why: "done" | "unconfirmed"): void {
  const detail = `the agent asked again for "${request.title}", and it is not known whether that took effect`;
  const answerLength = draft.turn.text.length;
  refuse(
    draft,
    { ...request, deniedBy: "guard", answerLength },
    "denied",
    why === "done" ? null : { cause: "action-unconfirmed", detail },
  );
  draft.turn.barred = stoppedAt(request.title);
}

/** The journal says that the call waits, so after a crash it is known not to have run. */
export function wait(draft: Draft, request: Request, approval: Approval): void {
  const { turn, now } = draft;
  turn.waits = { count: (turn.waits?.count ?? 0) + 1, since: turn.waits?.since ?? now };
  const { unmade } = turn;
  turn.unmade = afterAsking(unmade, approval);
  turn.worked = true;
  const journal = unlessCancelled({ ...request, status: "waiting" });
  save(draft, (change) => store(journal(change), approval, unmade));
}

export function endWait({ turn, now }: Draft): void {
  if (turn.waits === null) return;
  const { count, since } = turn.waits;
  turn.waits = count > 1 ? { count: count - 1, since } : null;
  if (count === 1) turn.startedAt += now - since;
  if (turn.phase === "settling") turn.phaseAt = now;
}

export function grant(draft: Draft, { unattributed, ...request }: Request, always: boolean): void {
  const { turn, linkOpen } = draft;
  if (always) stopsAsking(draft, `"${request.title}" was allowed for always`);
  // Another turn may grant it though this one is ending, and it may be this one's all the same.
  if (unattributed) save(draft, (change) => withLastAttempt(change, { unattributed }));
  // A caller's grant reaches the agent whatever we say, so the guard must know of it even after our timeout.
  if (isClosing(turn) && !(turn.rules.interactive && linkOpen)) return;
  draft.effects.push({ type: "reply", answer: RUN });
  if (unattributed) return;
  track(draft, request, "granted");
  turn.grants++;
  waitAnew(draft);
  save(draft, unlessCancelled({ ...request, status: "granted", ...(always && { always }) }));
}

/** Work that begins after the turn's end gets a whole wait of its own, for as long as the turn has time left. */
function waitAnew({ turn, now }: Draft): void {
  const hasTimeLeft = turn.rules.turnMs === null || now < turn.startedAt + turn.rules.turnMs;
  if (turn.phase === "settling" && hasTimeLeft) turn.phaseAt = now;
}

export function deny(draft: Draft, request: Request, unwanted: string | null): void {
  const { turn } = draft;
  const failure: Failure | null = unwanted === null ? null : { cause: "permission-denied", detail: unwanted };
  if (!request.unattributed) {
    if (failure === null) turn.policyDenials++;
    refuse(draft, { ...request, deniedBy: "policy" }, "denied", failure);
  } else if (failure !== null) {
    turn.sharedDenials = [...turn.sharedDenials, { id: request.id, failure }];
    saveSpoiled(draft);
  }
}

export function disown(draft: Draft, id: string): void {
  draft.turn.sharedDenials = draft.turn.sharedDenials.filter((denial) => denial.id !== id);
  saveSpoiled(draft);
}

export function withdraw(draft: Draft, request: Request): void {
  const { turn, linkOpen } = draft;
  if (request.unattributed) return;
  if (turn.answer !== null) {
    track(draft, request, null);
    return;
  }
  // Over a dead link our answer reaches nobody, and a ledger will ask again.
  const isHeard = !turn.rules.hasLedger || linkOpen;
  refuse(draft, request, "withdrawn", isClosing(turn) && isHeard ? (turn.failure ?? CANCELLED) : null);
}

function refuse(
  draft: Draft,
  request: Request,
  status: "denied" | "withdrawn",
  spoils: Failure | null,
): void {
  const { signature: _, unattributed: __, ...action } = request;
  track(draft, request, null);
  draft.turn.refused = [...draft.turn.refused, request.id];
  // An action is asked for before its permission is, and without that it will not run.
  if (request.boundary === undefined)
    draft.turn.started = draft.turn.started.filter(({ id }) => id !== request.id);
  draft.turn.spoiled ??= spoils;
  saveSpoiled(draft);
  save(draft, (change) => {
    const denied = change.prompt.denied + Number(status === "denied");
    return journalled(withPrompt(change, { denied }), { ...action, status });
  });
}

export function spoilerOf({ spoiled, sharedDenials }: TurnState): Failure | null {
  return spoiled ?? sharedDenials[0]?.failure ?? null;
}

/** Durable before the agent hears of a refusal: after a crash of ours, a rejoin must not call the turn completed. */
function saveSpoiled(draft: Draft): void {
  const spoiled = spoilerOf(draft.turn);
  save(draft, (change) => withLastAttempt(change, { spoiled }));
}

/** Rules on a side effect at the boundary. */
export function act(draft: Draft, asked: Request): void {
  const { turn } = draft;
  const request: Request = { ...asked, boundary: "asked" };
  const input = request.likeness?.exact ?? "";
  if (isClosing(turn)) {
    withdraw(draft, request);
    return void draft.effects.push({ type: "reply", answer: TURN_IS_ENDING });
  }
  const ruling = guardAction(turn.guarded, turn.repeats, request.likeness);
  if (ruling.type !== "free") {
    bar(draft, request, ruling.type);
    if (ruling.type === "done") turn.repeats = afterRecordedAnswer(turn.repeats, input);
    const message = repeatAnswer(ruling.earlier, ruling.earlier.input !== input);
    return void draft.effects.push({ type: "reply", answer: { run: false, message } });
  }
  turn.started = [...turn.started.filter(({ id }) => id !== request.id), request];
  turn.worked = true;
  turn.mayRunCommands = turn.rules.seesCommands;
  // Without an open call the turn could go quiet while this is being saved, and the action would then be refused.
  if (turn.phase === "settling") track(draft, request, "granted");
  waitAnew(draft);
  // Any other action may still be denied its permission, so it counts only with its result.
  if (request.approval !== undefined) turn.grants++;
  save(draft, unlessCancelled({ ...request, status: "in_progress" }));
  draft.effects.push({ type: "reply", answer: RUN });
}

export function takeResult(draft: Draft, result: ActionResult): void {
  const { turn, now } = draft;
  const request = turn.started.find(({ id }) => id === result.toolCallId);
  if (request === undefined) return;
  turn.started = turn.started.filter((other) => other !== request);
  turn.heardAt = now;
  if (result.status !== "not-run")
    turn.repeats = afterWork(turn.guarded, turn.repeats, request.likeness?.exact ?? "");
  if (result.status !== "not-run" && turn.rules.isRuled) turn.grants++;
  // Our own cancel or stop makes a command fail midway, which is no result.
  const wasStopped = result.status === "failed" && (wasCutShort(turn) || draft.inputClosed);
  if (wasStopped) track(draft, request, "ended");
  else if (turn.phase === "settling" && turn.calls.some(({ id }) => id === request.id))
    track(draft, request, null);
  const line = resultLine(request, result);
  save(draft, (change) => journalled(change, wasStopped ? { ...line, status: "in_progress" } : line));
}

/** An agent may confirm a cancel before the commands that it is stopping have ended. */
function wasCutShort({ phase, failure, answer }: TurnState): boolean {
  const isCancelled = answer?.type === "answered" && answer.stopReason === "cancelled";
  return phase === "cancelling" || failure !== null || isCancelled;
}

export function takeWitness(draft: Draft, { live, reason, covered }: Omit<WitnessReport, "sessionId">): void {
  const { turn } = draft;
  if (covered !== undefined) {
    const line: Action = {
      id: covered,
      kind: "other",
      title: "a tool call",
      status: "pending",
      boundary: "covered",
    };
    save(draft, (change) => journalled(change, line));
  }
  if (live === undefined || turn.witness === undefined || turn.witness.state === "off") return;
  const witness: Attempt["witness"] = live
    ? { state: "live" }
    : { state: "off", reason: reason ?? "its hooks are off" };
  turn.witness = witness;
  save(draft, (change) => withLastAttempt(change, { witness }));
}

/** A cancel from another process can reach the store ahead of us. The driver sees it after the save, and allows nothing. */
function unlessCancelled(action: Request & Action): (change: Change) => Change {
  return (change) => (change.prompt.cancelRequested ? change : journalled(change, action));
}

function stopsAsking({ effects }: Draft, why: string): void {
  effects.push({ type: "refute", assumption: "asks-before-acting", why });
}

function stoppedAt(title: string): Failure {
  return { cause: "stopped-early", detail: `the agent stopped when it was denied a repeat of "${title}"` };
}

/** A person's answer is used up in the commit that holds the ruling, so that it can be neither lost nor used twice. */
function journalled(change: Change, { approval, ...action }: Request & Action): Change {
  return note(approval === undefined ? change : spend(change, approval), { type: "action", ...action });
}
