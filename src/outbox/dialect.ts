// The port between delivery, which is written once, and the protocol that an agent speaks.
import type { Action, Block, Settings } from "../core/model.js";
import type { Chunk } from "../core/replay.js";
import type { Classification, Trouble } from "../core/verdicts.js";
import type { Fate, StopOptions } from "../link/link.js";

/** A step before the prompt failed. No prompt was written, so it is never a prompt's fault. */
export class AgentFault extends Error {
  constructor(
    readonly trouble: Trouble,
    /** Trying again cannot help, as with a mode that the agent does not have. */
    readonly permanent: boolean = false,
  ) {
    super(trouble.detail);
  }
}

export type Answer =
  | { readonly type: "answered"; readonly stopReason: string }
  | { readonly type: "failed"; readonly claim: Classification; readonly trouble: Trouble };

/** What a dialect tells delivery about a turn, and asks of it. */
export interface TurnListener {
  readonly key: string;
  /** Aborts once the turn is ending. From then on nothing is granted. */
  readonly closing: AbortSignal;
  /** Any message about the session. `active`: one that only work on this prompt can cause. */
  heard(active: boolean): void;
  said(text: string): void;
  reported(action: Action): void;
  settingsChanged(changes: Settings): void;
  /** Commits the grant. The agent may be told only if this gives true. */
  grant(action: Omit<Action, "status">): Promise<boolean>;
  /** `unwanted` says why, if the denial is not the user's choice and so leaves the work undone. */
  deny(action: Omit<Action, "status">, unwanted: string | null): void;
  withdraw(action: Omit<Action, "status">): void;
  /** The agent's silence does not count while we owe it an answer. */
  owing<T>(answer: Promise<T>): Promise<T>;
  answered(answer: Answer): void;
}

export interface OpenedTurn {
  cancel(): void;
  /** Ends the reports to the listener. */
  detach(): void;
}

export interface ConnectionListener {
  /** Records the agent's processes. A dialect awaits the first call before it starts any. */
  traced(mark: string, trace: unknown): Promise<void>;
  down(trouble: Trouble): void;
  /** Aborts when the connection is no longer wanted. */
  readonly ending: AbortSignal;
}

/** One start of an agent. Its calls throw `AgentFault`, and each has a deadline. */
export interface Connection {
  /** Null where its processes are out of our sight. */
  readonly mark: string | null;
  readonly open: boolean;
  readonly inputClosed: boolean;
  /** These three are known once `greet` is done. */
  readonly canReplay: boolean;
  readonly canReopen: boolean;
  readonly canClose: boolean;
  lastWords(): string[];
  /** The handshake and the login. */
  greet(): Promise<void>;
  /** Why the agent cannot take this prompt, if it cannot. */
  objection(content: readonly Block[], cwd: string): string | null;
  newSession(cwd: string): Promise<string>;
  /** Gives the history, or null if it was reopened without a replay. */
  reopenSession(id: string, cwd: string, need: ReplayNeed): Promise<Chunk[] | null>;
  /** Applies the remembered settings, then the user's own, and gives those now in force. */
  restore(id: string, remembered: Settings): Promise<Settings>;
  /** Best effort: it never throws. */
  closeSession(id: string): Promise<void>;
  /** Null if no byte was written. */
  startTurn(id: string, content: readonly Block[], listener: TurnListener): OpenedTurn | null;
  stop(options: StopOptions): Promise<Fate>;
}

export interface ReplayNeed {
  /** There is something to reconcile. */
  readonly wanted: boolean;
  /** The session has turns that were answered, so an empty replay is worth a longer wait. */
  readonly expected: boolean;
}

export interface Target {
  /** What the outbox is tied to. */
  readonly name: string;
  /** Whether a restart also logs in again. */
  readonly logsIn: boolean;
  connect(listener: ConnectionListener): Promise<Connection>;
  stopOrphan(trace: unknown, options: StopOptions): Promise<Fate>;
}
