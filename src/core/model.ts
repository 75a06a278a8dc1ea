// What the outbox stores. These shapes are part of the file format: change them only with a migration.
import type { State } from "./states.js";
import type { Reason, Trouble } from "./verdicts.js";

/** A block of a prompt. The core reads only its text. */
export interface Block {
  readonly type: string;
  readonly text?: string;
}

export interface Attempt {
  readonly sessionId: string;
  readonly startedAt: number;
  readonly evidence: Reason;
  /** The agent answered the turn with a stop reason, so the session's history should hold it. */
  readonly finished: boolean;
}

export interface Prompt {
  readonly key: string;
  /** The order stored, over the whole outbox. */
  readonly position: number;
  readonly conversationId: string;
  readonly fingerprint: string;
  readonly state: State;
  readonly attempts: readonly Attempt[];
  /** How many attempts came before the last `resolve --resend`, and so are outside the present budget. */
  readonly forgiven: number;
  readonly trouble: Trouble | null;
  readonly stopReason: string | null;
  readonly denied: number;
  readonly cancelRequested: boolean;
  /** The end of its backoff. */
  readonly dueAt: number;
  readonly pruned: boolean;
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
}

/** A turn that may still be running. Nothing more is sent in its conversation until it is over. */
export interface OpenTurn {
  /** The mark of the agent's processes. Null for an agent behind a stream, which we cannot see. */
  readonly agent: string | null;
  readonly since: number;
}

/** The part of a conversation that delivery changes. The store keeps its head and its lease. */
export interface Conversation {
  readonly id: string;
  /** The user's name for it. Null when a prompt has a session of its own. */
  readonly name: string | null;
  /** `pinned`: a prompt named the folder itself. Otherwise it came from the `cwd` option. */
  readonly folder: { readonly path: string; readonly pinned: boolean } | null;
  readonly session: Session | null;
  readonly openTurn: OpenTurn | null;
  /** Why its unsent prompts cannot go. */
  readonly obstacle: Trouble | null;
  /** The run that has done all it can for it. Only a later run, or a word from the user, looks again. */
  readonly parkedBy: number | null;
}

export type Resolution = "resend" | "done" | "drop";

/** One line of the action journal. Lines with the same `id` in one attempt are about one action. */
export interface Action {
  readonly id: string;
  readonly kind: string;
  readonly title: string;
  readonly status: "granted" | "denied" | "withdrawn" | "pending" | "in_progress" | "completed" | "failed";
  /** What exactly was granted. */
  readonly input?: unknown;
}

export type Happening =
  | { readonly type: "stored" }
  | { readonly type: "attempt"; readonly number: number; readonly sessionId: string }
  | { readonly type: "evidence"; readonly reason: Reason }
  | ({ readonly type: "trouble" } & Trouble)
  | ({ readonly type: "action" } & Action)
  | { readonly type: "replay"; readonly finding: "present" | "absent" | "unclear" }
  | { readonly type: "state"; readonly state: State }
  | { readonly type: "resolved"; readonly resolution: Resolution }
  | { readonly type: "cancel-requested" };

export type TimelineEvent = Happening & { readonly at: number };

/** A prompt with its conversation: what every decision starts from. */
export interface Subject {
  readonly prompt: Prompt;
  readonly conversation: Conversation;
}

/** What a decision gives back, for the store to write in one transaction. */
export interface Change extends Subject {
  readonly happenings: readonly Happening[];
  /** The answer so far, if it changed. Null removes it. */
  readonly text?: string | null;
}

/** `isNext`: no prompt of its conversation is due before this one. */
export type Decision = (subject: Subject, isNext: boolean) => Change;
