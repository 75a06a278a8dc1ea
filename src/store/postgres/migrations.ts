import { OUTBOX_MIGRATIONS } from "./outbox-schema.js";

/**
 * A kind of schema. Migration N brings it from format N - 1 to format N, kept in the table `acp_retry`. Add to
 * the end only: a released migration never changes.
 */
export interface SchemaKind {
  readonly noun: "outbox" | "ledger";
  readonly defaultName: string;
  readonly migrations: readonly string[];
}

/** What every kind has. A schema with other things in it, and without the first table, is somebody else's. */
export const FOUNDATION = `
  CREATE TABLE @.acp_retry (kind text PRIMARY KEY, format integer NOT NULL, id text NOT NULL);
  -- The number of each writer's last transaction, by which it learns the result of a COMMIT that went unanswered.
  CREATE TABLE @.receipts (writer uuid PRIMARY KEY, number bigint NOT NULL, at timestamptz NOT NULL);
`;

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
