// A live turn, as a pure reducer. `step` takes one input, such as an update, a request or a deadline, and gives the
// next state, what to save, and what to do once that is durable. delivery/turn-driver.ts obeys it in that order.
//
//   new → open → settling → quiet      the agent ends the turn, and then its work ends
//          └→ cancelling ──→ quiet      the user cancels, or a deadline passes
//
// A dead link or an error leads straight to quiet. Requests and tool calls are in turn-actions.ts, and the meaning
// of an end is in turn-end.ts.
import { edited, type TextEdit } from "./answer-text.js";
import { note, withConversation, withEvidence, withLastAttempt } from "./change.js";
import { seconds } from "./duration.js";
import { CANCEL_MS, CHECKPOINT_MS, CLOSING_ASK_MS, MAX_TEXT, TOOL_SILENCE_FACTOR } from "./limits.js";
import type { Change, Settings } from "./model.js";
import { place } from "./tasks.js";
import * as actions from "./turn-actions.js";
import * as end from "./turn-end.js";
import {
  copyTurn,
  type Draft,
  enter,
  isClosing,
  type Moment,
  type Step,
  save,
  saveSoon,
  type TurnInput,
  type TurnState,
} from "./turn-state.js";
import type { Failure } from "./verdicts.js";

const NEVER = Number.POSITIVE_INFINITY;
const UNGUARDED: Failure = {
  cause: "action-unconfirmed",
  detail: "the follow-up was stopped, as it was no longer witnessed and could have repeated an action",
};

export function step(
  turn: TurnState,
  input: TurnInput,
  { now, linkOpen, inputClosed, isNews }: Moment,
): Step {
  const draft: Draft = {
    turn: copyTurn(turn),
    save: [],
    deferred: true,
    effects: [],
    now,
    linkOpen,
    inputClosed,
    isNews,
  };
  take(draft, input);
  return draft;
}

function take(draft: Draft, input: TurnInput): void {
  const { turn, now } = draft;
  switch (input.type) {
    case "recall":
      actions.recall(draft, input.prompt, input.toolCalls);
      break;
    case "written":
      // Counted from now also in a rejoin, or a turn that ended in time would time out as it is replayed.
      Object.assign(turn, { written: true, startedAt: now, heardAt: now });
      if (turn.phase === "new") enter(draft, "open");
      break;
    case "late-request":
      end.reopenForRequest(draft);
      break;
    case "heard":
      hear(draft, input.active);
      if (input.edit !== undefined) takeText(draft, input.edit);
      break;
    case "noticed":
      turn.noticed = true;
      break;
    case "acknowledged":
      turn.active = true;
      saveSoon(draft, (change) => withEvidence(change, "acknowledged"));
      break;
    case "placed":
      turn.active = true;
      save(draft, (change) => place(change, input.sessionId, input.taskId));
      break;
    case "unsent":
      turn.written = turn.active;
      end.cut(draft, input.failure);
      break;
    case "text":
      takeText(draft, input.edit);
      break;
    case "worked":
      turn.worked = true;
      break;
    case "settings":
      save(draft, (change) => withSettings(change, input.changes, input.isMode));
      break;
    case "unknown-request":
      saveSoon(draft, (change) => note(change, input));
      break;
    case "tool-call":
      actions.report(draft, input.action);
      break;
    case "details":
      break;
    case "cost":
      turn.checkpointAt ??= now + CHECKPOINT_MS;
      break;
    case "usage":
      saveSoon(draft, (change) => withLastAttempt(change, { usage: input.usage }));
      break;
    case "ask":
      actions.ask(draft, input.request);
      break;
    case "grant":
      if (!input.request.unattributed) hear(draft, true);
      // As with another mode, the agent may stop asking in this session, whatever a later run assumes.
      if (input.always) save(draft, (change) => withSettings(change, { config: {} }, true));
      actions.grant(draft, input.request, input.always);
      break;
    case "deny":
      actions.deny(draft, input.request, input.unwanted);
      break;
    case "withdraw":
      actions.withdraw(draft, input.request);
      break;
    case "disowned":
      actions.disown(draft, input.id);
      break;
    case "act":
      hear(draft, true);
      actions.act(draft, input.request);
      break;
    case "action-result":
      actions.takeResult(draft, input.result);
      break;
    case "witness":
      actions.takeWitness(draft, input.report);
      if (turn.restsOnWitness && turn.witness?.state === "off") spoil(draft, UNGUARDED);
      break;
    case "wait":
      hear(draft, true);
      actions.wait(draft, input.request, input.approval);
      break;
    case "waited":
      actions.endWait(draft);
      break;
    case "give-up":
      spoil(draft, input.failure);
      break;
    case "debt":
      turn.debts = turn.debts + input.change;
      turn.heardAt = now;
      break;
    case "background":
      turn.background = input.work;
      turn.heardAt = now;
      break;
    case "commands":
      end.takeCommands(draft, input.running);
      break;
    case "answered":
      end.takeAnswer(draft, input.answer);
      break;
    case "not-inserted":
      end.takeAsRefusal(draft);
      break;
    case "cut":
      end.cut(draft, input.failure);
      break;
    case "lost-write":
      turn.lostAWrite = true;
      end.cut(draft, end.UNRECORDED);
      break;
    case "cancel":
      cancel(draft);
      break;
    case "leaving":
      turn.leavingAt = turn.leavingAt ?? now;
      break;
    case "deadline":
      passDeadline(draft);
      break;
    default:
      input satisfies never;
  }
}

function hear(draft: Draft, isActive: boolean): void {
  const { turn, now } = draft;
  if (turn.phase === "settling" && isActive && !end.hasLiveWork(turn))
    turn.lateMs = Math.max(turn.lateMs, now - turn.heardAt);
  turn.heardAt = now;
  if (!isActive || turn.active) return;
  turn.active = true;
  saveSoon(draft, (change) => withEvidence(change, "activity-seen"));
}

function takeText(draft: Draft, edit: TextEdit): void {
  const { turn, now } = draft;
  const hasEnded = turn.phase === "quiet" && turn.answer?.type === "answered";
  // What an agent says about being stopped is no part of its answer.
  if (hasEnded && draft.inputClosed) return;
  const text = edited(turn.text, edit);
  if (text.length <= MAX_TEXT) {
    turn.text = text;
  } else if (!turn.rules.interactive) {
    // An editor has had every chunk, so there our copy may simply stop growing.
    spoil(draft, { cause: "too-large", detail: `the answer was longer than ${MAX_TEXT} characters` });
  }
  turn.checkpointAt ??= now + CHECKPOINT_MS;
  // The end has been judged by now, and a late word must not turn it into a normal one.
  if (hasEnded || edit.type === "reset" || !/\S/.test(edit.text)) return;
  turn.worked = true;
  if (turn.text.length > turn.barredAtLength) turn.barred = null;
  if (turn.calls.some(({ isPassed }) => !isPassed))
    turn.calls = turn.calls.map((call) => ({ ...call, isPassed: true }));
}

function withSettings(change: Change, changes: Settings, isMode: boolean): Change {
  const { session } = change.conversation;
  if (session === null) return change;
  const settings = {
    ...session.settings,
    ...changes,
    config: { ...session.settings.config, ...changes.config },
  };
  return withConversation(change, {
    session: { ...session, settings, ...(isMode && { modeChanged: true }) },
  });
}

/** Asks the agent to end the turn, and gives it a short time to do so. */
function cancel(draft: Draft): void {
  const { turn } = draft;
  if (isClosing(turn)) return;
  if (turn.phase === "new") {
    enter(draft, "quiet");
    return;
  }
  if (turn.phase === "settling") {
    end.cancelSettling(draft);
    return;
  }
  const { spoiled } = turn;
  // Saved before it is sent: a cancel can erase the turn from the history, and a later look at that must know.
  save(draft, (change) => withLastAttempt(change, { cancelSent: true, spoiled }));
  draft.effects.push({ type: "cancel" });
  enter(draft, "cancelling");
}

/** Cancels for a reason of ours, after which no answer completes the prompt. */
function spoil(draft: Draft, failure: Failure): void {
  if (isClosing(draft.turn)) {
    draft.turn.spoiled ??= failure;
    return;
  }
  draft.turn.failure ??= failure;
  draft.turn.spoiled = draft.turn.failure;
  cancel(draft);
}

/** When the driver must give the input `deadline`. Infinite if there is none. */
export function nextDeadline(turn: TurnState): number {
  return Math.min(turn.checkpointAt ?? NEVER, phaseDeadline(turn));
}

function phaseDeadline(turn: TurnState): number {
  switch (turn.phase) {
    case "open":
      return Math.min(
        turnDeadline(turn),
        turn.debts > 0 ? NEVER : turn.heardAt + silenceMs(turn),
        askDeadline(turn),
      );
    case "cancelling":
      return turn.phaseAt + CANCEL_MS;
    case "settling":
      return actions.isAsking(turn) ? askDeadline(turn) : end.settlingDeadline(turn);
    default:
      return NEVER;
  }
}

function turnDeadline({ startedAt, rules, waits }: TurnState): number {
  return waits === null ? startedAt + (rules.turnMs ?? NEVER) : NEVER;
}

function silenceMs({ rules, calls, started }: TurnState): number {
  return rules.idleMs * (calls.length + started.length > 0 ? TOOL_SILENCE_FACTOR : 1);
}

/** A request may wait for its answer as long as it takes, but not while the worker is closing. */
function askDeadline(turn: TurnState): number {
  if (turn.leavingAt === null || !actions.isAsking(turn)) return NEVER;
  return Math.max(turn.leavingAt, turn.heardAt) + CLOSING_ASK_MS;
}

function passDeadline(draft: Draft): void {
  const { turn, now } = draft;
  const timeout = (detail: string): Failure => ({ cause: "timeout", detail });
  if (turn.checkpointAt !== null && now >= turn.checkpointAt) {
    turn.checkpointAt = null;
    draft.effects.push({ type: "checkpoint" });
  }
  if (now < phaseDeadline(turn)) return;
  if (turn.phase === "cancelling")
    end.cut(draft, timeout(`the agent did not confirm the cancel within ${seconds(CANCEL_MS)}`));
  else if (now >= askDeadline(turn))
    spoil(draft, timeout("a permission request was still open when acp-retry was closed"));
  else if (turn.phase === "settling") end.passSettlingDeadline(draft);
  else if (now >= turnDeadline(turn))
    spoil(draft, timeout(`the turn took over ${seconds(turn.rules.turnMs ?? 0)}`));
  else spoil(draft, timeout(`the agent was silent for ${seconds(silenceMs(turn))}`));
}
