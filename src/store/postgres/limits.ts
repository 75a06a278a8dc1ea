/** Connections for a process's reads and writes. Its heartbeat has one more, so that it never queues. */
export const POOL_SIZE = 4;
/** Each listener keeps a connection of its own. */
export const MOST_LISTENERS = 4;
/** How long a lost database is tried again. Long enough for a restart or a failover. */
export const OUTAGE_SECONDS = 60;
/** A database that has never answered is more likely a wrong address than an outage. */
export const FIRST_CONTACT_MS = 5_000;
export const CONNECT_MS = 5_000;
/** A connection that is silent for this long counts as lost. It leaves time to renew a lease on another. */
export const ANSWER_MS = 20_000;
/** A transaction whose process is silent for this long is ended, so that a frozen worker holds no lock. */
export const FROZEN_MS = 10_000;
/** A wait for a lock is broken off this often, so that it does not keep a connection from other work. */
export const LOCK_MS = 2_000;
export const FIRST_PAUSE_MS = 25;
export const LONGEST_PAUSE_MS = 1_000;
/** The least time between two queries for a ledger's entries, which each running turn polls. */
export const GATHER_MS = 50;
/** The receipts of a process that was killed are dropped after this many days. One is trusted for a day. */
export const RECEIPT_DAYS = 7;
export const RECEIPT_TRUST_MS = 86_400_000;
/** The most rows, and about the most characters, that go into one statement. */
export const STATEMENT_ROWS = 2_000;
export const STATEMENT_CHARACTERS = 8_000_000;
