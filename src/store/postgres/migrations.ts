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

/** `key`, `id` and `conversation` are digests. The JSON in `body` has the shapes of `core/model.ts`. */
const OUTBOX_MIGRATIONS: readonly string[] = [
  `
  -- A key is taken here first, whether its prompt goes straight to prompts or waits in arrivals.
  CREATE TABLE @.keys (key text COLLATE "C" PRIMARY KEY, fingerprint text NOT NULL);
  -- Prompts from callers' own transactions, until they are given a place in their conversation.
  CREATE TABLE @.arrivals (
    number       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    conversation text COLLATE "C" NOT NULL,
    submission   text NOT NULL
  );
  CREATE INDEX ON @.arrivals (conversation);

  CREATE SEQUENCE @.positions;
  -- rank orders the candidates for a conversation's head, and is null for a final prompt.
  CREATE TABLE @.prompts (
    position     bigint PRIMARY KEY,
    key          text COLLATE "C" NOT NULL UNIQUE,
    conversation text COLLATE "C" NOT NULL,
    state        text NOT NULL,
    rank         smallint,
    pruned       boolean NOT NULL,
    updated_at   double precision NOT NULL,
    body         text NOT NULL
  );
  CREATE INDEX ON @.prompts (conversation, rank, position);
  CREATE INDEX ON @.prompts (state, position);
  CREATE INDEX ON @.prompts (position) WHERE rank IS NULL AND NOT pruned;

  CREATE TABLE @.contents (position bigint PRIMARY KEY, blocks text NOT NULL);
  CREATE TABLE @.answers (position bigint PRIMARY KEY, answer text NOT NULL);
  CREATE TABLE @.timeline (
    position bigint,
    number   bigint GENERATED ALWAYS AS IDENTITY,
    event    text NOT NULL,
    PRIMARY KEY (position, number)
  );

  -- Whoever changes a prompt holds the lock on its conversation's row.
  CREATE TABLE @.conversations (
    id        text COLLATE "C" PRIMARY KEY,
    head      bigint,
    due_at    double precision,
    parked_by bigint,
    owner     bigint,
    epoch     bigint NOT NULL DEFAULT 0,
    body      text
  );
  CREATE INDEX ON @.conversations (head) WHERE head IS NOT NULL;
  CREATE INDEX ON @.conversations (owner) WHERE owner IS NOT NULL;

  CREATE TABLE @.runs (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    body       text NOT NULL,
    renewed_at timestamptz NOT NULL,
    lease_ms   integer NOT NULL
  );
  CREATE TABLE @.agents (mark text PRIMARY KEY, body text NOT NULL);
  CREATE TABLE @.settings (name text PRIMARY KEY, value text);
  INSERT INTO @.settings (name) VALUES ('target'), ('halt'), ('refuted');
  `,
];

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
