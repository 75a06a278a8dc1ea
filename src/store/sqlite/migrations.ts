import type { StoreKind } from "../identity.js";
import { OWNER_OF_FORMAT_1 } from "../ledger-rules.js";
import type { Database } from "./connection.js";
import { OUTBOX_MIGRATIONS } from "./outbox-schema.js";

/**
 * A kind of file. Migration N brings it from format N - 1 to format N, kept in `user_version`. Add to the end
 * only: a released migration never changes.
 */
export interface FileKind {
  readonly noun: StoreKind;
  /** Four letters in the file's header. A database without them is somebody else's. */
  readonly applicationId: number;
  readonly migrations: readonly Migration[];
}

/** All that are due run in one transaction. */
export type Migration = string | ((db: Database) => void);

/** The JSON in `body` has the shapes of `core/ledger.ts` and `store/ledger-store.ts`. */
const LEDGER_MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE ledger (id TEXT NOT NULL) STRICT;
  INSERT INTO ledger VALUES (lower(hex(randomblob(16))));

  -- owner is set while the turn runs, and ended_at while it has a log to prune.
  CREATE TABLE entries (
    caller     TEXT NOT NULL,
    session_id TEXT NOT NULL,
    key        TEXT NOT NULL,
    state      TEXT NOT NULL,
    owner      TEXT,
    ended_at   INTEGER,
    body       TEXT NOT NULL,
    PRIMARY KEY (caller, session_id, key)
  ) STRICT;
  CREATE INDEX entries_running ON entries (caller, session_id) WHERE owner IS NOT NULL;
  CREATE INDEX entries_by_end ON entries (ended_at) WHERE ended_at IS NOT NULL;

  CREATE TABLE lines (log TEXT, number INTEGER, line TEXT NOT NULL, PRIMARY KEY (log, number)) STRICT;
  CREATE TABLE answers (log TEXT, number INTEGER, answer TEXT NOT NULL, PRIMARY KEY (log, number)) STRICT;
  CREATE TABLE sessions (caller TEXT, key TEXT, body TEXT NOT NULL, PRIMARY KEY (caller, key)) STRICT;
  CREATE TABLE owners (id TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
  `,
  `
  UPDATE acp_retry SET stamp = json_set(stamp, '$.id', (SELECT id FROM ledger));
  DROP TABLE ledger;
  -- Under a new name, so that an older version which has the file open can add no owner in the old shape.
  ALTER TABLE owners RENAME TO turn_owners;
  UPDATE turn_owners SET body = ${OWNER_OF_FORMAT_1};
  `,
];

/** "ACPR" and "ACPL". */
export const OUTBOX: FileKind = { noun: "outbox", applicationId: 0x41435052, migrations: OUTBOX_MIGRATIONS };
export const LEDGER: FileKind = { noun: "ledger", applicationId: 0x4143504c, migrations: LEDGER_MIGRATIONS };
