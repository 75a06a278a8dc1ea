// The state of a live turn, and what goes into and comes out of its reducer, which is in turn.ts.
import type { ActionAnswer, WitnessReport } from "./actions.js";
import type { Answer, Request, TurnEvent } from "./agent-client.js";
import { type AnswerText, NO_TEXT } from "./answer-text.js";
import type { Approval } from "./approvals.js";
import type { Assumption } from "./assumptions.js";
import { NO_REPEATS, type Repeats } from "./guard.js";
import type { ToolCall } from "./journal.js";
import type { Attempt, Change, Prompt } from "./model.js";
import type { Failure } from "./verdicts.js";

/** What stays the same through a turn. Times are in milliseconds. */
export interface TurnRules {
  readonly idleMs: number;
  readonly turnMs: number | null;
  /** How long work may go on after the agent has ended the turn. Null if its word is the end, as in an editor. */
  readonly backgroundMs: number | null;
  /** How late this agent's last chunks have been seen to come. */
  readonly lateMs: number;
  /** The caller rules on requests itself, and its answer reaches the agent whatever we say. */
  readonly interactive: boolean;
  /** The user's `ask` and `deny` judge each action, so one that they let run counts as granted. */
  readonly isRuled?: boolean;
  readonly hasLedger: boolean;
  readonly seesCommands: boolean;
  /** The agent promises a result for each action. Hooks cannot, since they miss the end of some calls. */
  readonly givesResults: boolean;
  /** The turn began on an earlier connection, so what it reports may be a replay. */
  readonly rejoins: boolean;
}

export interface OpenCall {
  readonly id: string;
  readonly kind: string;
  readonly title: string;
  /** `ended`: the agent reported a result as it was being stopped, which we do not believe. */
  readonly status: "pending" | "asking" | "granted" | "in_progress" | "ended";
  /** The agent has spoken since the call's last news, so it does not seem to be waiting for it. */
  readonly isPassed: boolean;
  /** It is known from the store, and the replay of a rejoin has yet to show where in the text it began. */
  readonly isRecalled?: true;
}

export interface TurnState {
  readonly rules: TurnRules;
  /** `settling`: the agent has ended the turn, and we wait for its work to end too. `quiet`: we wait for nothing. */
  readonly phase: "new" | "open" | "cancelling" | "settling" | "quiet";
  readonly startedAt: number;
  /** When it entered its phase. A grant starts the wait of `settling` anew. */
  readonly phaseAt: number;
  readonly heardAt: number;
  readonly checkpointAt: number | null;
  /** When the worker began to close. */
  readonly leavingAt: number | null;
  /** Answers that we owe the agent. */
  readonly debts: number;

  readonly written: boolean;
  readonly noticed: boolean;
  /** The agent is known to have the prompt. */
  readonly active: boolean;
  /** It has shown more than thoughts and white space. */
  readonly worked: boolean;
  readonly text: AnswerText;
  readonly answer: Answer | null;
  /** The first thing that cut the turn short: a deadline, a dead link or a stop. */
  readonly failure: Failure | null;
  /** Set once a normal end would no longer mean that the work was done. */
  readonly spoiled: Failure | null;
  /** Set from a denial of the guard's until the agent next speaks, since some agents end their turn at a denial. */
  readonly barred: Failure | null;
  readonly lostAWrite: boolean;

  readonly calls: readonly OpenCall[];
  /** The calls for which the agent has asked permission. */
  readonly asked: readonly string[];
  readonly refused: readonly string[];
  /** Actions that we let run at the boundary, and that have no result yet. */
  readonly started: readonly Request[];
  readonly witness: Attempt["witness"];
  readonly guarded: readonly ToolCall[];
  readonly restsOnWitness: boolean;
  readonly repeats: Repeats;
  /** The calls that the guard denied before a rejoin. */
  readonly barredBefore: readonly string[];
  /** How much of the answer came before the last of those denials, and so is no word after it. */
  readonly barredAtLength: number;
  /** Denials that leave this turn's work undone, unless the request turns out to be another's. */
  readonly sharedDenials: readonly { readonly id: string; readonly failure: Failure }[];
  readonly grants: number;
  readonly policyDenials: number;
  /** How many calls wait for a person, and since when. The turn's clock stands still meanwhile. */
  readonly waits: { readonly count: number; readonly since: number } | null;
  /** The calls that waited in an earlier turn, or on an earlier connection, and have not been made again. */
  readonly unmade: readonly Approval[];

  /** It has made a call that can start a command. */
  readonly mayRunCommands: boolean;
  readonly background: readonly string[];
  readonly commands: readonly string[];
  /** When to look for its commands next. Infinite while a look is under way. */
  readonly lookAt: number | null;
  /** The longest gap after which a chunk came once the turn had ended. */
  readonly lateMs: number;
  /** It ended and showed no work. */
  readonly wasEmpty: boolean;
}

export type TurnInput =
  | TurnEvent
  /** Picks up from the store. A rejoined turn does not ask again for what has been answered. */
  | { readonly type: "recall"; readonly prompt: Prompt; readonly toolCalls: readonly ToolCall[] }
  /** The prompt has been handed to the link. */
  | { readonly type: "written" }
  /** A request has come for a turn that is complete. */
  | { readonly type: "late-request" }
  | { readonly type: "ask" | "act" | "withdraw"; readonly request: Request }
  | { readonly type: "grant"; readonly request: Request; readonly always: boolean }
  | { readonly type: "deny"; readonly request: Request; readonly unwanted: string | null }
  | { readonly type: "witness"; readonly report: Omit<WitnessReport, "sessionId"> }
  | { readonly type: "wait"; readonly request: Request; readonly approval: Approval }
  | { readonly type: "waited" }
  /** The turn cannot go on past a call that waits. */
  | { readonly type: "give-up"; readonly failure: Failure }
  | { readonly type: "debt"; readonly change: 1 | -1 }
  | { readonly type: "commands"; readonly running: readonly string[] }
  | { readonly type: "cancel" | "leaving" | "deadline" | "lost-write" | "not-inserted" };

/** What is true outside the turn as an input arrives. */
export interface Moment {
  /** From a clock that never jumps. */
  readonly now: number;
  readonly linkOpen: boolean;
  /** We have closed the agent's input or signalled it, so what it reports proves nothing. */
  readonly inputClosed: boolean;
  /** False while a rejoin replays what has been journalled. */
  readonly isNews: boolean;
}

/** What the driver does once the step's save is durable. */
export type Effect =
  | { readonly type: "cancel" | "look-for-commands" | "checkpoint" }
  | { readonly type: "refute"; readonly assumption: Assumption; readonly why: string }
  /** The ruling on the request that was the input. */
  | { readonly type: "reply"; readonly answer: ActionAnswer };

export interface Step {
  readonly turn: TurnState;
  /** Applied in order, in one transaction. */
  readonly save: readonly ((change: Change) => Change)[];
  /** The save blocks nothing, and to lose it in a crash is like never having heard. */
  readonly deferred: boolean;
  readonly effects: readonly Effect[];
}

/** A step that is being put together. Its turn is a copy, so the reducer's parts may write to it. */
export interface Draft extends Moment {
  readonly turn: { -readonly [Field in keyof TurnState]: TurnState[Field] };
  readonly save: ((change: Change) => Change)[];
  deferred: boolean;
  readonly effects: Effect[];
}

const NONE: readonly never[] = [];

export function newTurn(rules: TurnRules, now: number): TurnState {
  return {
    rules,
    phase: "new",
    startedAt: now,
    phaseAt: now,
    heardAt: now,
    checkpointAt: null,
    leavingAt: null,
    debts: 0,
    written: false,
    noticed: false,
    active: false,
    worked: false,
    text: NO_TEXT,
    answer: null,
    failure: null,
    spoiled: null,
    barred: null,
    lostAWrite: false,
    calls: NONE,
    asked: NONE,
    refused: NONE,
    started: NONE,
    witness: undefined,
    guarded: NONE,
    restsOnWitness: false,
    repeats: NO_REPEATS,
    barredBefore: NONE,
    barredAtLength: 0,
    sharedDenials: NONE,
    grants: 0,
    policyDenials: 0,
    waits: null,
    unmade: NONE,
    mayRunCommands: false,
    background: NONE,
    commands: NONE,
    lookAt: null,
    lateMs: 0,
    wasEmpty: false,
  };
}

/** Field by field: each chunk of text takes a copy, and a spread of this many fields is slow in V8. */
export function copyTurn(turn: TurnState): TurnState {
  return {
    rules: turn.rules,
    phase: turn.phase,
    startedAt: turn.startedAt,
    phaseAt: turn.phaseAt,
    heardAt: turn.heardAt,
    checkpointAt: turn.checkpointAt,
    leavingAt: turn.leavingAt,
    debts: turn.debts,
    written: turn.written,
    noticed: turn.noticed,
    active: turn.active,
    worked: turn.worked,
    text: turn.text,
    answer: turn.answer,
    failure: turn.failure,
    spoiled: turn.spoiled,
    barred: turn.barred,
    lostAWrite: turn.lostAWrite,
    calls: turn.calls,
    asked: turn.asked,
    refused: turn.refused,
    started: turn.started,
    witness: turn.witness,
    guarded: turn.guarded,
    restsOnWitness: turn.restsOnWitness,
    repeats: turn.repeats,
    barredBefore: turn.barredBefore,
    barredAtLength: turn.barredAtLength,
    sharedDenials: turn.sharedDenials,
    grants: turn.grants,
    policyDenials: turn.policyDenials,
    waits: turn.waits,
    unmade: turn.unmade,
    mayRunCommands: turn.mayRunCommands,
    background: turn.background,
    commands: turn.commands,
    lookAt: turn.lookAt,
    lateMs: turn.lateMs,
    wasEmpty: turn.wasEmpty,
  };
}

/** From then on nothing is granted. */
export function isClosing({ phase }: TurnState): boolean {
  return phase === "cancelling" || phase === "quiet";
}

export function enter({ turn, now }: Draft, phase: TurnState["phase"]): void {
  turn.phase = phase;
  turn.phaseAt = now;
}

export function save(draft: Draft, decide: (change: Change) => Change): void {
  draft.save.push(decide);
  draft.deferred = false;
}

/** For evidence. Nothing is done on it before the turn ends, so it may wait to share a commit. */
export function saveSoon(draft: Draft, decide: (change: Change) => Change): void {
  draft.save.push(decide);
}
