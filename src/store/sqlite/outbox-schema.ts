/** The JSON in `body` has the shapes of `core/model.ts`. */
export const OUTBOX_MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE prompts (
    position        INTEGER PRIMARY KEY,
    key             TEXT NOT NULL UNIQUE,
    conversation_id TEXT NOT NULL,
    state           TEXT NOT NULL,
    pruned          INTEGER NOT NULL,
    updated_at      INTEGER NOT NULL,
    body            TEXT NOT NULL
  ) STRICT;
  -- Without the state, or a commit would write a page of this index for each conversation in it.
  CREATE INDEX prompts_by_conversation ON prompts (conversation_id);
  CREATE INDEX prompts_under_way ON prompts (conversation_id)
    WHERE state = 'sending' OR state = 'accepted' OR state = 'in-doubt' OR state = 'interrupted';
  CREATE INDEX prompts_by_state ON prompts (state, pruned);

  -- What is large lives apart, so that a change of state rewrites little.
  CREATE TABLE contents (position INTEGER PRIMARY KEY, stored_at INTEGER NOT NULL, blocks TEXT NOT NULL) STRICT;
  CREATE TABLE answers (position INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;
  -- A row holds a list: the events of one prompt in one transaction.
  CREATE TABLE timeline (
    position INTEGER,
    number   INTEGER,
    events   TEXT NOT NULL,
    PRIMARY KEY (position, number)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE conversations (
    id          TEXT PRIMARY KEY,
    head        INTEGER,
    head_key    TEXT,
    head_held   INTEGER,
    due_at      INTEGER,
    queued_from INTEGER NOT NULL,
    parked_by   INTEGER,
    epoch       INTEGER NOT NULL,
    body        TEXT NOT NULL,
    owner       INTEGER
  ) STRICT;
  CREATE INDEX conversations_by_head ON conversations (head) WHERE head IS NOT NULL;
  CREATE INDEX conversations_by_owner ON conversations (owner) WHERE owner IS NOT NULL;

  CREATE TABLE runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    process    TEXT NOT NULL,
    target     TEXT NOT NULL,
    expires_at INTEGER NOT NULL
  ) STRICT;
  CREATE TABLE agents (mark TEXT PRIMARY KEY, run INTEGER NOT NULL, trace TEXT NOT NULL) STRICT;
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
  `,
];
