// The outbox's tables. A new schema goes through every format too, so each migration is in daily use.
import { folderOf, spellingsOf } from "../../core/admission.js";
import type { Fields } from "../../core/fields.js";
import type { Conversation, Prompt } from "../../core/model.js";
import type { ProcessId } from "../../core/processes.js";
import {
  agentOfFormat1,
  conversationOfFormat1,
  FAILURE_EVENT,
  promptOfFormat1,
  refuseWhileRunning,
} from "../format-1.js";
import { digest, inColumns, parse, type Sql } from "./sql.js";

/** `key`, `id`, `conversation` and `normal` are digests. */
const FORMAT_1 = `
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
`;

/**
 * The JSON in `body` is the whole of a prompt or a conversation, in the shapes of `core/model.ts`. A column beside
 * it is there to be searched.
 */
const FORMAT_2 = `
  ALTER TABLE @.prompts
    ADD due_at       double precision NOT NULL DEFAULT 0,
    ADD settled_at   double precision,
    ADD cause        text,
    ADD created_at   double precision NOT NULL DEFAULT 0,
    ADD priority     integer NOT NULL DEFAULT 0,
    ADD run_at       double precision NOT NULL DEFAULT 0,
    ADD asking       boolean NOT NULL DEFAULT false,
    ADD cost         double precision,
    ADD currency     text,
    ALTER pruned SET DEFAULT false;
  CREATE INDEX ON @.prompts (position) WHERE asking;

  -- An answer is its pieces in the order of their numbers. Each is a JSON string.
  ALTER TABLE @.answers RENAME TO texts;
  ALTER TABLE @.texts RENAME answer TO piece;
  ALTER TABLE @.texts DROP CONSTRAINT answers_pkey,
    ADD number bigint NOT NULL DEFAULT 0, ADD PRIMARY KEY (position, number);
  -- A row holds one event, or a list of them.
  ALTER TABLE @.timeline RENAME event TO events;
  CREATE TABLE @.transcripts (
    position bigint,
    number   bigint GENERATED ALWAYS AS IDENTITY,
    entry    text NOT NULL,
    PRIMARY KEY (position, number)
  );

  -- priority is that of the head. paused_by is a worker, or 0. folder is null if it names none.
  ALTER TABLE @.conversations RENAME epoch TO version;
  ALTER TABLE @.conversations
    DROP due_at, ADD priority integer NOT NULL DEFAULT 0, ADD paused_by bigint NOT NULL DEFAULT 0, ADD folder text;
  UPDATE @.conversations SET paused_by = parked_by WHERE parked_by IS NOT NULL;
  ALTER TABLE @.conversations DROP parked_by;
  DROP INDEX @.conversations_head_idx;
  CREATE INDEX ON @.conversations (paused_by, priority DESC, head) WHERE head IS NOT NULL;

  CREATE TABLE @.spellings (normal text COLLATE "C" PRIMARY KEY, written text NOT NULL);
  ALTER TABLE @.runs RENAME TO workers;
  ALTER TABLE @.agents RENAME mark TO process_tag;
`;

/** Each statement has a deadline, so rows are rewritten a page at a time. */
const PAGE = 2_000;

async function toFormat2(sql: Sql): Promise<void> {
  const leased = await sql<{ body: string }>(
    "SELECT body FROM @.runs WHERE renewed_at + lease_ms * interval '1 ms' > clock_timestamp()",
  );
  refuseWhileRunning(leased.map(({ body }) => parse<{ process: ProcessId }>(body).process));
  await sql(FORMAT_2);
  for (let after: number | undefined = 0; after !== undefined; ) after = await rewritePrompts(sql, after);
  for (let after: string | undefined = ""; after !== undefined; )
    after = await rewriteConversations(sql, after);
  for (const { body } of await sql<{ body: string }>("SELECT body FROM @.agents")) {
    const agent = agentOfFormat1(parse(body));
    await sql(
      "UPDATE @.agents SET body = $2 WHERE process_tag = $1",
      agent.processTag,
      JSON.stringify(agent),
    );
  }
}

async function rewritePrompts(sql: Sql, after: number): Promise<number | undefined> {
  const isStored = `starts_with(events, '{"type":"stored"')`;
  const page = await sql<{ body: string; created_at: number }>(
    `SELECT body, coalesce((SELECT (events::json ->> 'at')::float8 FROM @.timeline
       WHERE position = p.position AND ${isStored} LIMIT 1), updated_at) AS created_at
     FROM @.prompts p WHERE position > $1 ORDER BY position LIMIT ${PAGE}`,
    after,
  );
  const prompts = page.map(
    ({ body, created_at: createdAt }) =>
      promptOfFormat1({ ...parse<Fields>(body), createdAt }) as unknown as Prompt,
  );
  const last = prompts.at(-1)?.position;
  if (last === undefined) return undefined;
  const rows = prompts.map((each) => [
    each.position,
    each.dueAt,
    each.failure?.cause,
    each.createdAt,
    JSON.stringify(each),
  ]);
  for (const columns of inColumns(rows)) {
    await sql(
      `UPDATE @.prompts p SET due_at = n.due_at, cause = n.cause, body = n.body, created_at = n.created_at,
         settled_at = CASE WHEN rank IS NULL THEN updated_at END
       FROM unnest($1::bigint[], $2::float8[], $3::text[], $4::float8[], $5::text[])
         n (position, due_at, cause, created_at, body)
       WHERE p.position = n.position`,
      ...columns,
    );
  }
  const inPage = "position > $1 AND position <= $2";
  await sql(`DELETE FROM @.timeline WHERE ${inPage} AND ${isStored}`, after, last);
  await sql(
    `UPDATE @.timeline SET events = replace(events, ${FAILURE_EVENT}) WHERE ${inPage} AND events LIKE '%trouble%'`,
    after,
    last,
  );
  const spellings = prompts.flatMap(({ key, conversationId: id }) =>
    spellingsOf({ key, conversation: id.startsWith("c:") ? id.slice(2) : null }),
  );
  for (const columns of inColumns(
    spellings.map(({ normal, written }) => [digest(normal), digest(written)]),
  )) {
    await sql(
      "INSERT INTO @.spellings SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING",
      ...columns,
    );
  }
  return last;
}

async function rewriteConversations(sql: Sql, after: string): Promise<string | undefined> {
  const page = await sql<{ id: string; body: string | null }>(
    `SELECT id, body FROM @.conversations WHERE id > $1 ORDER BY id LIMIT ${PAGE}`,
    after,
  );
  const rows = page.flatMap(({ id, body }) => {
    if (body === null) return [];
    const conversation = conversationOfFormat1(parse<{ conversation: Fields }>(body).conversation);
    return [[id, JSON.stringify(conversation), folderOf(conversation as unknown as Conversation, null)]];
  });
  for (const columns of inColumns(rows)) {
    await sql(
      `UPDATE @.conversations c SET body = n.body, folder = n.folder
       FROM unnest($1::text[], $2::text[], $3::text[]) n (id, body, folder) WHERE c.id = n.id`,
      ...columns,
    );
  }
  return page.at(-1)?.id;
}

export const OUTBOX_MIGRATIONS: readonly (string | ((sql: Sql) => Promise<void>))[] = [FORMAT_1, toFormat2];
