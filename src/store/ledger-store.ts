import type { AcpRetryError } from "../core/errors.js";
import type { Entry, Loss } from "../core/ledger.js";
import type { WorkerProcess } from "./store.js";

/** A key is scoped to its session, and to its caller where there is one. */
export interface EntryId {
  readonly caller: string;
  readonly sessionId: string;
  readonly key: string;
}

/** Whoever runs turns: a process and, for `serve`, the agent that it started. */
export interface Owner {
  readonly id: string;
  readonly process: WorkerProcess;
  /** Only the link layer reads it. */
  readonly processRecord: unknown;
}

/** Lines to add to a turn's log. A line is JSON, and its number is its place in the log, from 0. */
export interface LogPart {
  readonly log: string;
  readonly from: number;
  readonly lines: readonly string[];
}

export interface KeyedSession {
  readonly fingerprint: string;
  /** The agent's result for `session/new`. */
  readonly result: unknown;
}

/** Where a ledger keeps its records. Every write is one transaction, and resolves once it is durable. */
export interface LedgerStore {
  readonly id: string;
  /** Resolves if the store has lost commits or was replaced. Only a process that opens it anew can write then. */
  readonly refused: Promise<AcpRetryError>;
  /**
   * Reads, decides and writes in one step, together with `part`. `rivals` are the other turns that are running
   * in the session. An entry that loses its recording loses its log.
   */
  change(
    id: EntryId,
    decide: (entry: Entry, rivals: readonly Entry[]) => Entry,
    part?: LogPart,
  ): Promise<Entry>;
  read(id: EntryId): Promise<Entry>;
  /** Whether any prompt was taken in the session. */
  hasTurns(caller: string, sessionId: string): Promise<boolean>;

  append(part: LogPart): Promise<void>;
  /** Some of the lines from that number on: at least one if there is one, and never much more than a megabyte. */
  lines(log: string, from: number): Promise<string[]>;
  /** Keeps the first answer to the request on that line. */
  answer(log: string, line: number, answer: unknown): Promise<void>;
  answers(log: string): Promise<Map<number, unknown>>;

  session(caller: string, key: string): Promise<KeyedSession | null>;
  /** Binds the key if it is free, or with `replace`. Gives the session that it then has. */
  bindSession(caller: string, key: string, session: KeyedSession, replace: boolean): Promise<KeyedSession>;

  saveOwner(owner: Owner): Promise<void>;
  owners(): Promise<Owner[]>;
  /** Forgets an owner that is gone, and marks the turns that it was running as interrupted. */
  dropOwner(id: string, loss: Loss): Promise<void>;

  /** Drops the logs of turns that had ended by `before`. Their keys stay. */
  prune(before: number): Promise<void>;
  close(): Promise<void>;
}
