// What the outbox stores. These shapes are part of the file format: change them only with a migration.
import type { Approval, ApprovalEvent } from "./approvals.js";
import type { LedgerState } from "./ledger.js";
import type { Cost, Usage } from "./spending.js";
import type { State } from "./states.js";
import type { Transcribed, TranscriptEntry } from "./transcript.js";
import type { Failure, Reason } from "./verdicts.js";

/** A block of a prompt. The core reads only its text. */
export interface Block {
  readonly type: string;
  readonly text?: string;
}

export interface Attempt {
  readonly sessionId: string;
  readonly startedAt: number;
  /** Its key on the wire. The caller's own key never leaves the outbox. */
  readonly key: string;
  readonly protocol: number;
  /** The id of the ledger that it went to. */
  readonly ledger: string | null;
  /** For a follow-up, the text that went in front of the prompt. */
  readonly preface: string | null;
  readonly evidence: Reason;
  /** The agent answered the turn with a stop reason, so the session's history should hold it. */
  readonly finished: boolean;
  /** The turn's end has been heard, or its ledger cannot tell it: there is nothing left to rejoin. */
  readonly answered: boolean;
  /** Its ledger has said that it took it. A safe refusal can still follow, so it counts only in a hold. */
  readonly noticed: boolean;
  readonly cancelSent: boolean;
  /** Why a normal end would no longer mean that the work was done. */
  readonly spoiled: Failure | null;
  /** Only with an agent that keeps its turns as tasks, which can be looked for after a failure. */
  readonly task?: TaskLinks;
  /** The tag of the agent's processes, by which the results of its kept commands are found. */
  readonly processTag?: string;
  /** Missing for an agent that does not report its actions. */
  readonly witness?: Witness;
  /** A request was granted that may have been this turn's or another's, so its journal may lack an action. */
  readonly unattributed?: true;
  /** It asked for permission, and the user's policy denied every request. */
  readonly allDenied?: true;
  /** With `allDenied`: the journal shows that it may have had an effect all the same, so it was no mere trial. */
  readonly alsoActed?: boolean;
  /** The work that still ran when the wait after its end was over, and that we stopped. */
  readonly stopped?: readonly string[];
  /** It failed in an outage or for want of a login, and so does not count against the prompt's attempts. */
  readonly excused?: true;
  /** The agent died during it, perhaps because of it, so the prompt's later turns run alone. */
  readonly crashed?: true;
  /** How often the user has ordered the prompt to go again since their first such order, with no attempt in between. */
  readonly repeatedOrders?: number;
  /** Its run ended before it could read the session's history, so the next run does. */
  readonly isLookOwed?: boolean;
  /** What the session's history showed once the turn was over. */
  readonly replay?: { readonly finding: "present" | "absent"; readonly mayBeLate: boolean };
  /** Missing while its transcript is empty. */
  readonly transcribed?: Transcribed;
  readonly usage?: Usage;
}

/** Whether the agent asks before each side effect of a turn. `off` holds for the rest of the turn. */
export type Witness =
  { readonly state: "unproven" | "live" } | { readonly state: "off"; readonly reason: string };

/** How an attempt hangs together with an agent's tasks. */
export interface TaskLinks {
  /** The waiting task that it answers, and a digest of the status in which that task waited. */
  readonly answers: { readonly id: string; readonly question: string } | null;
  /** The tasks that it builds on. */
  readonly refers: readonly string[];
  /** The task that is known to have taken it. */
  readonly id: string | null;
}

/** What would have settled a held prompt. */
export type Advice = "continue" | "assume" | "verify" | "max-attempts" | "run-again";

export type Verification = "done" | "not-done" | "partial" | "unknown";

/** What the user's system said. With `partial`, `note` tells the follow-up what is done and what is left. */
export interface Verified {
  readonly answer: Verification;
  readonly note?: string;
}

/** The user's own fields of a prompt, as JSON. */
export type Meta = Readonly<Record<string, unknown>>;

/** On whose word a prompt is final. */
export type SettledBy = "agent" | "verify" | "user";

export interface Prompt {
  readonly key: string;
  /** The order stored, over the whole outbox. */
  readonly position: number;
  readonly conversationId: string;
  readonly fingerprint: string;
  readonly state: State;
  readonly attempts: readonly Attempt[];
  /** How many attempts came before the user last queued it again, and so are outside the present budget. */
  readonly forgiven: number;
  /** Its next attempt is a follow-up. */
  readonly continuing: boolean;
  /** How many attempts the guard disregards, on the word of the user or of `verify`. */
  readonly unguarded: number;
  readonly advice: Advice | null;
  readonly failure: Failure | null;
  readonly stopReason: string | null;
  readonly denied: number;
  readonly cancelRequested: boolean;
  /** The end of its backoff. */
  readonly dueAt: number;
  /** Of the conversations that are due, the one whose next prompt has the highest goes first. */
  readonly priority: number;
  /** It is not sent before this time. */
  readonly runAt: number;
  readonly meta: Meta | null;
  /** The trace in which it was sent, in the form of the W3C header. */
  readonly traceparent: string | null;
  /** The last hold that `onHeld` is known to have heard of. */
  readonly announced: string | null;
  /** The calls that wait for a person, and the answers that are not yet used. Null if there are none. */
  readonly approvals: readonly Approval[] | null;
  readonly pruned: boolean;
  /** Over all its attempts. */
  readonly cost: Cost | null;
  /** These two are null unless it is final. */
  readonly settledBy: SettledBy | null;
  readonly settledAt: number | null;
  readonly createdAt: number;
  readonly updatedAt: number;
}

/** A session's mode and config options, as far as they differ from the agent's defaults. */
export interface Settings {
  readonly mode?: string;
  readonly config: Readonly<Record<string, string | boolean>>;
}

export interface Session {
  readonly id: string;
  readonly cwd: string;
  readonly settings: Settings;
  /** It has a finished turn, and so a history that would be lost with it. */
  readonly finished: boolean;
  /** It could not be reopened, or came back empty, and has had no attempt since. */
  readonly wasLost?: true | undefined;
  /** The agent has changed its mode, and may have stopped asking. */
  readonly modeChanged?: boolean;
  /** The address at which it is, for an agent that we connect to. */
  readonly host?: string | undefined;
  /** Its latest task, and whether that ended its turn by asking for input. */
  readonly task?: { readonly id: string; readonly waits: boolean };
}

/** A turn that may still be running. Nothing more is sent in its conversation until it is over. */
export interface OpenTurn {
  /** The mark of the agent's processes. Null for an agent behind a stream, which we cannot see. */
  readonly agent: string | null;
  readonly since: number;
  /** Where a ledger, or an agent with tasks, can be asked about it. */
  readonly ref?: TurnRef;
}

export interface TurnRef {
  readonly ledger: string | null;
  readonly sessionId: string;
  readonly key: string;
  readonly attempt: number;
  readonly task?: TaskLinks;
}

/** The part of a conversation that delivery changes. The store keeps its head and its lease. */
export interface Conversation {
  readonly id: string;
  /** The user's name for it. Null when a prompt has a session of its own. */
  readonly name: string | null;
  /** `pinned`: a prompt named the folder itself. Otherwise it came from the `cwd` option. */
  readonly folder: { readonly path: string; readonly pinned: boolean } | null;
  readonly session: Session | null;
  /** The wire key under which its session is asked for. A session that is lost takes its key with it. */
  readonly sessionKey: string | null;
  readonly openTurn: OpenTurn | null;
  /** An earlier turn that its ledger still called running when the last attempt began. */
  readonly stillRunning?: OpenTurn | undefined;
  /** Where its last turn may have left kept commands. A stop of the agent spares those, so `openTurn` omits them. */
  readonly keepers?: { readonly processTag: string; readonly sessionId: string } | undefined;
  /** The last running total that its agent reported. */
  readonly spent?: Cost & { readonly sessionId: string };
  /** Why its unsent prompts cannot go. */
  readonly pauseReason: Failure | null;
  /** The run that has done all it can for it. Only a later run, or a word from the user, looks again. */
  readonly pausedBy: number | null;
}

export type Resolution = "resend" | "continue" | "done" | "drop";

/** One line of the action journal. Lines with the same `id` in one attempt are about one action. */
export interface Action {
  readonly id: string;
  readonly kind: string;
  readonly title: string;
  readonly status:
    | "waiting"
    | "granted"
    | "denied"
    | "withdrawn"
    | "pending"
    | "in_progress"
    | "completed"
    | "failed";
  /** In a grant, a digest of the request. Equal requests have equal ones, and so may different actions. */
  readonly signature?: string;
  readonly likeness?: Likeness;
  /** The agent calls it `completed` whether it worked or not. */
  readonly unsure?: true;
  /** The line comes from the action boundary, and not from the agent's tool calls. */
  readonly boundary?: "asked" | "result" | "covered";
  /** `policy` is the user's flags, rules, function or answer. A denial of format 1 does not say. */
  readonly deniedBy?: "guard" | "policy";
  /** In a denial of the guard's, the length of the answer so far. */
  readonly answerLength?: number;
  readonly exitCode?: number;
  /** The end of its output. */
  readonly output?: string;
  /** The grant was for always, so the agent need not ask for the like again. */
  readonly always?: true;
}

/** Digests by which the guard compares two calls. */
export interface Likeness {
  /** Of all that decides the effect. Missing if the agent has shown too little to tell calls apart. */
  readonly exact?: string;
  /** Of its command, or else of its title. */
  readonly outline?: string;
  /** Calls with its outline may be the same action, whatever else differs. */
  readonly isLoose?: boolean;
}

export type PromptEvent =
  | { readonly type: "stored" }
  | {
      readonly type: "attempt";
      readonly number: number;
      readonly sessionId: string;
      readonly followUp?: true;
    }
  | { readonly type: "ledger"; readonly state: LedgerState | "foreign" }
  | { readonly type: "search"; readonly found: boolean }
  | ({ readonly type: "verified" } & Verified)
  | { readonly type: "unknown-request"; readonly method: string }
  | { readonly type: "stopped"; readonly work: readonly string[] }
  /** Why the turn's actions are not all known, so that it cannot go on by itself. */
  | { readonly type: "in-doubt"; readonly why: string }
  | { readonly type: "evidence"; readonly reason: Reason }
  | ({ readonly type: "failure" } & Failure)
  | ({ readonly type: "action" } & Action)
  | { readonly type: "replay"; readonly finding: "present" | "absent" | "unclear" }
  | { readonly type: "state"; readonly state: State }
  | { readonly type: "resolved"; readonly resolution: Resolution }
  | ApprovalEvent
  | { readonly type: "cancel-requested" };

export type TimelineEvent = PromptEvent & { readonly at: number };

/** A prompt with its conversation: what every decision starts from. */
export interface PromptState {
  readonly prompt: Prompt;
  readonly conversation: Conversation;
}

/** What a decision gives back, for the store to write in one transaction. */
export interface Change extends PromptState {
  readonly events: readonly PromptEvent[];
  /** The answer so far, if it changed. Null removes it. */
  readonly text?: string | null;
  /** What the transcript gains. It is set last, since the steps in change.ts do not carry it on. */
  readonly transcript?: readonly TranscriptEntry[];
}

/** `isNext`: no prompt of its conversation is due before this one. */
export type Decision = (current: PromptState, isNext: boolean) => Change;
