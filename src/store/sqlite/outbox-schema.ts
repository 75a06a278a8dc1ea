// The outbox's tables. A new file goes through every format too, so each migration is in daily use.
import { spellingsOf } from "../../core/admission.js";
import type { ProcessId } from "../../core/processes.js";
import {
  agentOfFormat1,
  conversationOfFormat1,
  FAILURE_EVENT,
  promptOfFormat1,
  refuseWhileRunning,
} from "../format-1.js";
import type { Database } from "./connection.js";

const FORMAT_1 = `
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
`;

/**
 * The JSON in `body` is the whole of a prompt or a conversation, in the shapes of `core/model.ts`. A column beside
 * it is there to be searched. The tables `timeline` and `settings` stay as they were.
 */
const FORMAT_2 = `
  CREATE TABLE prompts (
    position        INTEGER PRIMARY KEY,
    key             TEXT NOT NULL UNIQUE,
    conversation_id TEXT NOT NULL,
    state           TEXT NOT NULL,
    due_at          REAL NOT NULL,
    updated_at      REAL NOT NULL,
    settled_at      REAL,
    cause           TEXT,
    body            TEXT NOT NULL,
    created_at      REAL NOT NULL,
    pruned          INTEGER NOT NULL DEFAULT 0,
    priority        INTEGER NOT NULL DEFAULT 0,
    run_at          REAL NOT NULL DEFAULT 0,
    asking          INTEGER NOT NULL DEFAULT 0,
    cost            REAL,
    currency        TEXT
  ) STRICT;
  -- Without the state, or a commit would write a page of this index for each conversation in it.
  CREATE INDEX prompts_by_conversation ON prompts (conversation_id);
  CREATE INDEX prompts_uncompleted ON prompts (position) WHERE state <> 'completed' OR cause = 'all-denied';
  CREATE INDEX prompts_by_cost ON prompts (currency, cost) WHERE cost IS NOT NULL;
  CREATE INDEX prompts_asking ON prompts (position) WHERE asking = 1;

  -- What is large lives apart, so that a change of state rewrites little.
  CREATE TABLE contents (position INTEGER PRIMARY KEY, blocks TEXT NOT NULL) STRICT;
  -- An answer is its pieces in the order of their numbers.
  CREATE TABLE texts (number INTEGER PRIMARY KEY, position INTEGER NOT NULL, piece TEXT NOT NULL) STRICT;
  CREATE INDEX texts_by_prompt ON texts (position);
  CREATE TABLE transcripts (number INTEGER PRIMARY KEY, position INTEGER NOT NULL, entry TEXT NOT NULL) STRICT;
  CREATE INDEX transcripts_by_prompt ON transcripts (position);

  -- priority is that of the head. No prompt before queued_from is queued. paused_by is a worker, or 0.
  CREATE TABLE conversations (
    id          TEXT PRIMARY KEY,
    head        INTEGER,
    priority    INTEGER NOT NULL DEFAULT 0,
    queued_from INTEGER NOT NULL,
    paused_by   INTEGER NOT NULL DEFAULT 0,
    owner       INTEGER,
    version     INTEGER NOT NULL DEFAULT 0,
    body        TEXT NOT NULL
  ) STRICT;
  CREATE INDEX conversations_to_claim ON conversations (paused_by, priority DESC, head) WHERE head IS NOT NULL;
  CREATE INDEX conversations_by_owner ON conversations (owner) WHERE owner IS NOT NULL;

  CREATE TABLE spellings (normal TEXT PRIMARY KEY, written TEXT NOT NULL) STRICT;
  CREATE TABLE agents (process_tag TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
  ALTER TABLE runs RENAME TO workers;
`;

const REPLACED = ["prompts", "contents", "answers", "conversations", "agents"];

/** Nothing large passes through JavaScript, so an answer of any size is moved under a small heap. */
const COPY_FORMAT_1 = `
  INSERT INTO prompts
    (position, key, conversation_id, state, due_at, updated_at, settled_at, cause, body, created_at, pruned)
  SELECT position, key, conversation_id, state, coalesce(body ->> 'dueAt', 0), updated_at,
    iif(state IN ('completed', 'cancelled', 'rejected'), updated_at, NULL), body ->> '$.trouble.cause',
    prompt_of_format_1(body, position, key, conversation_id, state, pruned, updated_at,
      coalesce(stored_at, updated_at)),
    coalesce(stored_at, updated_at), pruned
  FROM old_prompts LEFT JOIN old_contents USING (position);
  INSERT INTO contents (position, blocks) SELECT position, blocks FROM old_contents;
  INSERT INTO texts (position, piece) SELECT position, text FROM old_answers;
  UPDATE timeline SET events = replace(events, ${FAILURE_EVENT}) WHERE instr(events, 'trouble');
  INSERT INTO conversations (id, head, queued_from, paused_by, owner, version, body)
  SELECT id, head, queued_from, coalesce(parked_by, 0), owner, (SELECT coalesce(max(number), 0) + 1 FROM timeline),
    conversation_of_format_1(body, id)
  FROM old_conversations;
  INSERT INTO agents SELECT mark, agent_of_format_1(mark, run, trace) FROM old_agents;
`;

function toFormat2(db: Database): void {
  const leased = db.prepare("SELECT process FROM runs WHERE expires_at > unixepoch() * 1000").pluck().all();
  refuseWhileRunning((leased as string[]).map((json) => JSON.parse(json) as ProcessId));
  db.function(
    "prompt_of_format_1",
    (body, position, key, conversationId, state, pruned, updatedAt, createdAt) => {
      const columns = { key, position, conversationId, state, pruned: pruned === 1, updatedAt, createdAt };
      return JSON.stringify(promptOfFormat1({ ...JSON.parse(body), ...columns }));
    },
  );
  db.function("conversation_of_format_1", (body, id) =>
    JSON.stringify({ ...conversationOfFormat1(JSON.parse(body)), id }),
  );
  db.function("agent_of_format_1", (mark, run, trace) =>
    JSON.stringify(agentOfFormat1({ mark, run, trace: JSON.parse(trace) })),
  );
  db.exec("DROP INDEX prompts_by_conversation; DROP INDEX conversations_by_owner");
  for (const table of REPLACED) db.exec(`ALTER TABLE ${table} RENAME TO old_${table}`);
  db.exec(FORMAT_2);
  db.exec(COPY_FORMAT_1);
  for (const table of REPLACED) db.exec(`DROP TABLE old_${table}`);
  const names = db.prepare(
    "SELECT key, conversation_id FROM prompts WHERE key || conversation_id GLOB '*[^ -~]*'",
  );
  const insert = db.prepare("INSERT OR IGNORE INTO spellings VALUES (?, ?)");
  for (const [key, id] of names.raw().all() as [string, string][]) {
    for (const { normal, written } of spellingsOf({
      key,
      conversation: id.startsWith("c:") ? id.slice(2) : null,
    }))
      insert.run(normal, written);
  }
}

export const OUTBOX_MIGRATIONS: readonly (string | ((db: Database) => void))[] = [FORMAT_1, toFormat2];
