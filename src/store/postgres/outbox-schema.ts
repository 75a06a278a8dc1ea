/** `key`, `id` and `conversation` are digests. The JSON in `body` has the shapes of `core/model.ts`. */
export const OUTBOX_MIGRATIONS: readonly string[] = [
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
