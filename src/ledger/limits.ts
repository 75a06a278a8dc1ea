/** How long a turn's record is kept after its end, unless the user says otherwise. */
export const DEFAULT_RETAIN = "7d";
export const PRUNE_EVERY_MS = 3_600_000;
/** The most output that a kill of the ledger's process can cost a turn's log. */
export const FLUSH_MS = 50;
export const FLUSH_CHARACTERS = 1_000_000;
/** How soon a write that failed is made again. The turn's answer waits for it. */
export const REWRITE_MS = 1_000;
/** How soon a process sees what another did in the ledger: output, an answer, a cancel. */
export const POLL_MS = 100;
/** A turn that is silent for this long with no client is cancelled. Long enough for a redeploy. */
export const ABANDONED_MS = 3_600_000;
/** Past this much unread output, a keyed turn's messages wait in the ledger and not in memory. */
export const CONGESTED_CHARACTERS = 1_000_000;
/** Other output cannot wait there, so `serve` drops a client that leaves this much of it unread. */
export const BACKLOG_CHARACTERS = 64 * 1024 * 1024;
/** How long a request waits for an old agent to give up its session, before it is refused for now. */
export const HANDOVER_MS = 30_000;
