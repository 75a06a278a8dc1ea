// The statements on prompts and conversations. Whoever writes holds the locks on the conversations' rows.

import { folderOf } from "../../core/admission.js";
import { isAsking } from "../../core/approvals.js";
import { MAX_TEXT } from "../../core/limits.js";
import type { Conversation, Prompt } from "../../core/model.js";
import { statesIn } from "../../core/states.js";
import { type ListedColumns, promptColumns, promptFrom, promptJson, sqlList, storedFrom } from "../rows.js";
import { LONGEST_TEXT_BYTES, PRUNE_BATCH, pruned, SHORT_BYTES, TEXT_CUT, UNDER_WAY } from "../rules.js";
import type { Append, PromptWrite, Query, StoredPrompt } from "../store.js";
import { digest, inColumns, parse, type Sql } from "./sql.js";

/** For a prompt `p`. */
export const SHORT_CONTENT = `(SELECT blocks FROM @.contents
  WHERE position = p.position AND octet_length(blocks) <= ${SHORT_BYTES})`;
const TEXT_BYTES = "(SELECT sum(octet_length(piece)) FROM @.texts WHERE position = p.position)";
const SHORT_PIECES = `CASE WHEN ${TEXT_BYTES} <= ${SHORT_BYTES}
  THEN (SELECT string_agg(piece, ',' ORDER BY number) FROM @.texts WHERE position = p.position) END`;

/** Orders the candidates for a conversation's head. */
export function rankOf({ state }: Prompt): number | null {
  return UNDER_WAY.includes(state) ? 0 : state === "queued" ? 1 : null;
}

export async function listPrompts(sql: Sql, query: Query, limit: number): Promise<StoredPrompt[]> {
  const { keys, positions, conversationId, states, only, after = 0, texts, contents } = query;
  const values: unknown[] = [];
  const given = (value: unknown): string => `$${values.push(value)}`;
  const conditions = [
    `p.position > ${given(after)}`,
    keys && `p.key = ANY(${given(keys.map((key) => digest(key)))})`,
    positions && `p.position = ANY(${given(positions)})`,
    conversationId !== undefined && `c.id = ${given(digest(conversationId))}`,
    states && `p.state IN ${sqlList(states)}`,
    only === "heads" && "p.position = c.head",
    only === "not-done" && "(p.state <> 'completed' OR p.cause = 'all-denied')",
    only === "asking" && "p.asking",
    only === "scheduled" && "p.run_at <> 0",
    only === "at-rest" && "(p.rank IS NULL OR c.paused_by > 0)",
  ];
  const rows = await sql<ListedColumns & { pieces: string | null }>(
    `SELECT p.body AS prompt, c.body AS conversation, c.paused_by, c.owner, c.version, c.head,
       (SELECT body FROM @.prompts WHERE position = c.head AND state IN ${sqlList(statesIn("held"))}) AS held,
       (SELECT value FROM @.settings WHERE name = 'halt') AS halt,
       ${contents ? SHORT_CONTENT : "NULL"} AS content,
       ${texts ? TEXT_BYTES : "NULL"} AS text_bytes, ${texts ? SHORT_PIECES : "NULL"} AS pieces
     FROM @.prompts p JOIN @.conversations c ON c.id = p.conversation
     WHERE ${conditions.filter(Boolean).join(" AND ")} ORDER BY p.position LIMIT ${given(limit)}`,
    ...values,
  );
  return rows.map((row) =>
    storedFrom(row, row.pieces === null ? null : parse<string[]>(`[${row.pieces}]`).join("")),
  );
}

export async function readText(sql: Sql, position: number): Promise<string | null> {
  const rows = await sql<{ piece: string; whole: boolean }>(
    `SELECT whole, CASE WHEN whole THEN piece ELSE substr(piece, 1, ${MAX_TEXT}) END AS piece
     FROM @.texts, LATERAL (SELECT octet_length(piece) <= ${LONGEST_TEXT_BYTES} AS whole) size
     WHERE position = $1 ORDER BY number`,
    position,
  );
  const pieces = rows.map(({ piece, whole }) => (whole ? parse<string>(piece) : startOf(piece) + TEXT_CUT));
  return pieces.length === 0 ? null : pieces.join("");
}

/** Reads a JSON string that was cut short, perhaps in the middle of an escape such as `\u0000`. */
function startOf(json: string): string {
  let end = json.length;
  const backslash = json.lastIndexOf("\\");
  if (backslash > end - "\\u0000".length) for (end = backslash; json[end - 1] === "\\"; ) end--;
  return parse(`${json.slice(0, end)}"`);
}

/** No two of them may be for one conversation. */
export async function saveAppends(sql: Sql, appends: readonly Append[]): Promise<void> {
  await savePrompts(
    sql,
    appends.flatMap(({ prompts }) => prompts),
  );
  await saveConversations(
    sql,
    appends.map(({ conversation, pausedAt }) => ({ conversation, pausedAt, raise: 1 })),
  );
}

export async function savePrompts(sql: Sql, writes: readonly PromptWrite[]): Promise<void> {
  const rows = writes.map(({ prompt, events, text }) => {
    const piece = text === undefined ? null : "whole" in text ? text.whole : text.more;
    return [
      prompt.position,
      rankOf(prompt),
      ...promptColumns(prompt),
      events.length === 0 ? null : JSON.stringify(events),
      piece === null ? null : JSON.stringify(piece),
      text !== undefined && "whole" in text,
      prompt.cost?.amount ?? null,
      prompt.cost?.currency ?? null,
      isAsking(prompt),
    ];
  });
  for (const columns of inColumns(rows)) {
    // All parts of one statement see the same rows, so the new piece is numbered behind those that it replaces.
    await sql(
      `WITH n AS (SELECT * FROM unnest($1::bigint[], $2::smallint[], $3::text[], $4::float8[], $5::float8[],
           $6::float8[], $7::text[], $8::text[], $9::text[], $10::text[], $11::boolean[], $12::float8[], $13::text[],
           $14::boolean[])
           n (position, rank, state, due_at, updated_at, settled_at, cause, body, events, piece, whole, cost, currency,
             asking)),
         noted AS (INSERT INTO @.timeline (position, events) SELECT position, events FROM n WHERE events IS NOT NULL),
         dropped AS (DELETE FROM @.texts WHERE position = ANY(ARRAY(SELECT position FROM n WHERE whole))),
         said AS (INSERT INTO @.texts (position, number, piece)
           SELECT position, (SELECT coalesce(max(number), 0) + 1 FROM @.texts WHERE position = n.position), piece
           FROM n WHERE piece IS NOT NULL)
       UPDATE @.prompts p SET rank = n.rank, state = n.state, due_at = n.due_at, updated_at = n.updated_at,
         settled_at = n.settled_at, cause = n.cause, body = n.body, cost = n.cost, currency = n.currency,
         asking = n.asking
       FROM n WHERE p.position = n.position AND p.position = ANY($1)`,
      ...columns,
    );
  }
  const entries = writes.flatMap(({ prompt, transcript = [] }) =>
    transcript.map((entry) => [prompt.position, JSON.stringify(entry)]),
  );
  for (const columns of inColumns(entries)) {
    await sql(
      `INSERT INTO @.transcripts (position, entry) SELECT position, entry
       FROM unnest($1::bigint[], $2::text[]) WITH ORDINALITY n (position, entry, place) ORDER BY place`,
      ...columns,
    );
  }
}

export interface ConversationWrite {
  readonly conversation: Conversation;
  readonly pausedAt: number | null;
  /** What to add to its version. */
  readonly raise: number;
}

/** Finds each one's head anew. Its prompts have been written. */
export async function saveConversations(sql: Sql, writes: readonly ConversationWrite[]): Promise<void> {
  const rows = writes.map(({ conversation, pausedAt, raise }) => {
    return [
      digest(conversation.id),
      JSON.stringify(conversation),
      conversation.pausedBy ?? 0,
      pausedAt,
      raise,
      folderOf(conversation, null),
    ];
  });
  for (const columns of inColumns(rows)) {
    await sql(
      `UPDATE @.conversations c SET body = n.body, folder = n.folder, version = c.version + n.raise,
         head = h.position, priority = coalesce(h.priority, 0),
         paused_by = CASE WHEN h.position = n.paused_at THEN n.paused_by ELSE 0 END
       FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::integer[], $6::text[])
         n (id, body, paused_by, paused_at, raise, folder)
       LEFT JOIN LATERAL (SELECT position, priority FROM @.prompts
         WHERE conversation = n.id AND rank IS NOT NULL ORDER BY rank, position LIMIT 1) h ON true
       WHERE c.id = n.id AND c.id = ANY($1)`,
      ...columns,
    );
  }
}

/** Drops all that is kept beside these prompts. */
export async function erase(sql: Sql, positions: readonly number[]): Promise<void> {
  for (const table of ["contents", "texts", "timeline", "transcripts"])
    await sql(`DELETE FROM @.${table} WHERE position = ANY($1)`, positions);
}

/** Gives how many it pruned, or null if there was none to look at. */
export async function pruneSome(sql: Sql, before: number): Promise<number | null> {
  const prunable = "FROM @.prompts WHERE rank IS NULL AND NOT pruned AND settled_at <= $1";
  const locked = await sql<{ id: string }>(
    `UPDATE @.conversations SET version = version + 1 WHERE id IN (SELECT id FROM @.conversations
       WHERE id IN (SELECT conversation ${prunable} LIMIT ${PRUNE_BATCH}) ORDER BY id FOR UPDATE) RETURNING id`,
    before,
  );
  if (locked.length === 0) return null;
  // Looked up again under the locks, since a rejected prompt may have been queued again.
  const rows = await sql<{ body: string }>(
    `SELECT body ${prunable} AND conversation = ANY($2) LIMIT ${PRUNE_BATCH}`,
    before,
    locked.map(({ id }) => id),
  );
  const prompts = rows.map(({ body }) => pruned(promptFrom(body)));
  for (const columns of inColumns(prompts.map((prompt) => [prompt.position, promptJson(prompt)]))) {
    await sql(
      `UPDATE @.prompts p SET pruned = true, body = n.body
       FROM unnest($1::bigint[], $2::text[]) n (position, body) WHERE p.position = n.position`,
      ...columns,
    );
  }
  await erase(
    sql,
    prompts.map(({ position }) => position),
  );
  return prompts.length;
}
