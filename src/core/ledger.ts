// The rules of an agent's ledger: what becomes of a key when a prompt, a question or a cancel arrives.
import type { Failure } from "./verdicts.js";

export const LEDGER_STATES = {
  absent: "No attempt under the key was taken, and none up to the one asked about ever will be.",
  running: "The prompt was taken, and the turn's owner is not known to be gone.",
  completed: "The turn ended with `end_turn`.",
  interrupted: "The turn ended in any other way, or its owner is gone.",
  cancelled: "The turn ended as cancelled, or the key was cancelled before it arrived.",
  pruned: "The key was used, and its record is dropped.",
} as const;

export type LedgerState = keyof typeof LEDGER_STATES;

/** Why a turn has no answer of the agent's. */
export interface Loss extends Failure {
  /** What the turn started was not seen to stop. */
  readonly mayGoOn: boolean;
}

/** One run of the agent's handler. */
export interface Recording {
  /** Names its log of messages. */
  readonly log: string;
  readonly owner: string;
  readonly fingerprint: string;
  readonly since: number;
  /** False for a bare v2 `idempotencyKey`, which covers the insertion and not the turn. */
  readonly whole: boolean;
}

/** All that is known of one key. It is part of the ledger's file format. */
export interface Entry {
  readonly state: LedgerState;
  /** The highest attempt seen. While the state is `absent`, all up to it are fenced. */
  readonly attempt: number;
  readonly recording: Recording | null;
  readonly cancelRequested: boolean;
  readonly loss: Loss | null;
}

export const UNSEEN_KEY: Entry = {
  state: "absent",
  attempt: 0,
  recording: null,
  cancelRequested: false,
  loss: null,
};

export type Admission = "run" | "repeat" | "fenced" | "busy" | "conflict" | "pruned" | "cancelled";

export interface Arrival {
  /** Null for a client that does not count its attempts, and so cannot be fenced. */
  readonly attempt: number | null;
  readonly recording: Recording;
  /** Another turn is running in the session, and updates do not say which turn they belong to. */
  readonly busy: boolean;
}

export function admit(entry: Entry, arrival: Arrival): { admission: Admission; entry: Entry } {
  const { recording, busy } = arrival;
  const attempt = arrival.attempt ?? entry.attempt + 1;
  const counted = attempt > entry.attempt ? { ...entry, attempt } : entry;
  if (entry.state === "pruned") return { admission: "pruned", entry };
  if (entry.recording !== null) {
    const same = entry.recording.fingerprint === recording.fingerprint;
    return same ? { admission: "repeat", entry: counted } : { admission: "conflict", entry };
  }
  if (entry.state === "cancelled") return { admission: "cancelled", entry };
  if (attempt <= entry.attempt) return { admission: "fenced", entry };
  // A refusal fences too, or a second copy of this attempt could run after the first was called safe.
  if (busy) return { admission: "busy", entry: counted };
  return { admission: "run", entry: { ...counted, state: "running", recording } };
}

/** Before `absent` is said. Without it, a copy that is still on its way would make that answer untrue. */
export function fence(entry: Entry, attempt: number): Entry {
  return attempt > entry.attempt ? { ...entry, attempt } : entry;
}

export function requestCancel(entry: Entry): Entry {
  if (entry.state === "absent") return { ...entry, state: "cancelled", cancelRequested: true };
  return entry.state === "running" && !entry.cancelRequested ? { ...entry, cancelRequested: true } : entry;
}

/** A safe refusal is no outcome: the key is free again, for a later attempt. */
export function release(entry: Entry): Entry {
  return { ...entry, state: entry.cancelRequested ? "cancelled" : "absent", recording: null };
}

/** `stopReason` is null for an error. */
export function stateAfterTurn(stopReason: string | null): LedgerState {
  if (stopReason === "end_turn") return "completed";
  return stopReason === "cancelled" ? "cancelled" : "interrupted";
}
