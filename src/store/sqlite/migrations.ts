/** "ACPR" in ASCII, in the file's header. A database without it is somebody else's. */
export const APPLICATION_ID = 0x41435052;

/**
 * Migration N brings a file from format N - 1 to format N, kept in `user_version`. Add to the end only:
 * a released migration never changes. The JSON in `body` has the shapes of `core/model.ts`.
 */
export const MIGRATIONS: readonly string[] = [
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
  CREATE INDEX prompts_by_conversation ON prompts (conversation_id, state);
  CREATE INDEX prompts_by_state ON prompts (state, pruned);

  -- What is large lives apart, so that a change of state rewrites little.
  CREATE TABLE contents (position INTEGER PRIMARY KEY, blocks TEXT NOT NULL) STRICT;
  CREATE TABLE answers (position INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;
  CREATE TABLE timeline (id INTEGER PRIMARY KEY, position INTEGER NOT NULL, event TEXT NOT NULL) STRICT;
  CREATE INDEX timeline_by_prompt ON timeline (position);

  CREATE TABLE conversations (
    id        TEXT PRIMARY KEY,
    head      INTEGER,
    head_key  TEXT,
    head_held INTEGER,
    due_at    INTEGER,
    parked_by INTEGER,
    owner     INTEGER,
    epoch     INTEGER NOT NULL,
    body      TEXT NOT NULL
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
