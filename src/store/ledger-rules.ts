// The ledger's rules over rows, which every back end shares.
import type { Entry, Loss } from "../core/ledger.js";

/** About how much of a log is read at once. */
export const PAGE_CHARACTERS = 1_000_000;
/** Pruning goes in batches, so that another process never waits long for a lock. */
export const PRUNE_BATCH = 200;

export const UNRECORDED: Loss = {
  cause: "link-closed",
  detail: "the ledger lost track of the turn",
  mayGoOn: true,
};

/** SQL for an owner's `body` under the names of format 2. A quote in a JSON string is escaped, so no text matches. */
export const OWNER_OF_FORMAT_1 = `replace(replace(body, '"trace":', '"processRecord":'), '"mark":', '"processTag":')`;

export interface EntryWrite {
  /** Set while the turn runs. */
  readonly owner: string | null;
  /** Set while there is a log to prune. */
  readonly endedAt: number | null;
  /** The log whose answers, and the log whose lines, are needed no more. */
  readonly dropAnswers: string | null;
  readonly dropLines: string | null;
}

export function writeFor(before: Entry, { state, recording }: Entry, now: number): EntryWrite {
  const running = state === "running";
  const ended = running ? null : (before.recording?.log ?? null);
  return {
    owner: running ? (recording?.owner ?? null) : null,
    endedAt: recording === null || running ? null : now,
    dropAnswers: ended,
    dropLines: recording === null ? ended : null,
  };
}

export function interrupted(entry: Entry, loss: Loss): Entry {
  return { ...entry, state: "interrupted", loss };
}

export function pruned(entry: Entry): Entry {
  return { ...entry, state: "pruned", recording: null, loss: null };
}
