import type { StoreKind } from "../identity.js";
import { OWNER_OF_FORMAT_1, UNRECORDED } from "../ledger-rules.js";
import { OUTBOX_MIGRATIONS } from "./outbox-schema.js";
import type { Sql } from "./sql.js";

/**
 * A kind of schema. Migration N brings it from format N - 1 to format N, kept in the table `acp_retry`. Add to
 * the end only: a released migration never changes.
 */
export interface SchemaKind {
  readonly noun: StoreKind;
  readonly defaultName: string;
  readonly migrations: readonly Migration[];
}

/** All that are due run in one transaction. */
export type Migration = string | ((sql: Sql) => Promise<void>);

/** What every kind has. A schema with other things in it, and without the first table, is somebody else's. */
export const FOUNDATION = `
  CREATE TABLE @.acp_retry (kind text PRIMARY KEY, format integer NOT NULL, id text NOT NULL);
  -- The number of each writer's last transaction, by which it learns the result of a COMMIT that went unanswered.
  CREATE TABLE @.receipts (writer uuid PRIMARY KEY, number bigint NOT NULL, at timestamptz NOT NULL);
`;

/** What format 2 adds to every kind. Its lock also waits for the older version's writes, and bars the next. */
export const FOUNDATION_2 = `
  ALTER TABLE @.acp_retry ADD IF NOT EXISTS restored_at double precision, ADD IF NOT EXISTS origin text`;

/** `id` and `session` are digests. The JSON has the shapes of `core/ledger.ts` and `store/ledger-store.ts`. */
const LEDGER_MIGRATIONS: readonly string[] = [
  `
  -- owner is set while the turn runs, and ended_at while it has a log to prune.
  CREATE TABLE @.entries (
    id       text COLLATE "C" PRIMARY KEY,
    session  text COLLATE "C" NOT NULL,
    state    text NOT NULL,
    owner    text,
    ended_at double precision,
    body     text NOT NULL
  );
  CREATE INDEX ON @.entries (session);
  CREATE INDEX ON @.entries (owner) WHERE owner IS NOT NULL;
  CREATE INDEX ON @.entries (ended_at) WHERE ended_at IS NOT NULL;

  CREATE TABLE @.lines (log text COLLATE "C", number integer, line text NOT NULL, PRIMARY KEY (log, number));
  CREATE TABLE @.answers (log text COLLATE "C", number integer, answer text NOT NULL, PRIMARY KEY (log, number));
  CREATE TABLE @.sessions (id text COLLATE "C" PRIMARY KEY, body text NOT NULL);
  CREATE TABLE @.owners (id text PRIMARY KEY, body text NOT NULL);
  `,
  `
  UPDATE @.owners SET body = ${OWNER_OF_FORMAT_1};
  -- In format 1, a turn whose COMMIT was on its way when its owner was dropped stayed running.
  UPDATE @.entries SET state = 'interrupted', owner = NULL, ended_at = extract(epoch FROM now()) * 1000,
    body = (body::jsonb || '${JSON.stringify({ state: "interrupted", loss: UNRECORDED })}')::text
  WHERE owner IS NOT NULL AND owner NOT IN (SELECT id FROM @.owners);
  `,
];

export const OUTBOX_SCHEMA: SchemaKind = {
  noun: "outbox",
  defaultName: "acp_retry",
  migrations: OUTBOX_MIGRATIONS,
};
export const LEDGER_SCHEMA: SchemaKind = {
  noun: "ledger",
  defaultName: "acp_retry_ledger",
  migrations: LEDGER_MIGRATIONS,
};
