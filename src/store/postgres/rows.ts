// Between the outbox's model and its columns. What a query filters on has a column; `body` has the whole.
import type { Conversation, Prompt, TimelineEvent } from "../../core/model.js";
import type { PromptView } from "../../core/record.js";
import { UNDER_WAY, viewOf, withHead } from "../rules.js";
import type { ConversationRow } from "../tables.js";
import { digest, inColumns, parse, type Sql } from "./sql.js";

export interface ConversationColumns {
  body: string;
  owner: number | null;
  epoch: number;
}

export interface StandingColumns extends ConversationColumns {
  prompt: string;
  answer: string | null;
  halt: string | null;
}

/** Goes after SELECT. The prompt is `p` and its conversation `c`. */
export const STANDINGS = `p.body AS prompt, c.body, c.owner, c.epoch,
    (SELECT answer FROM @.answers WHERE position = p.position) AS answer,
    (SELECT value FROM @.settings WHERE name = 'halt') AS halt
  FROM @.prompts p JOIN @.conversations c ON c.id = p.conversation`;

export function conversationFrom({ body, owner, epoch }: ConversationColumns): ConversationRow {
  return { ...parse<Pick<ConversationRow, "conversation" | "head">>(body), owner, epoch };
}

export function standingFrom(
  columns: StandingColumns,
  prompt: Prompt = parse(columns.prompt),
  row: ConversationRow = conversationFrom(columns),
): PromptView {
  const { halt, answer } = columns;
  return viewOf(
    prompt,
    row,
    () => halt,
    () => (answer === null ? null : parse<string>(answer)),
  );
}

export async function standingColumns(sql: Sql, key: string): Promise<StandingColumns | undefined> {
  return (await sql<StandingColumns>(`SELECT ${STANDINGS} WHERE p.key = $1`, digest(key)))[0];
}

export async function savePrompts(sql: Sql, prompts: readonly Prompt[]): Promise<void> {
  const rows = prompts.map((prompt) => {
    const { position, key, conversationId, state, pruned, updatedAt } = prompt;
    const rank = UNDER_WAY.includes(state) ? 0 : state === "queued" ? 1 : null;
    const names = [digest(key), digest(conversationId)];
    return [position, ...names, state, rank, pruned, updatedAt, JSON.stringify(prompt)];
  });
  for (const columns of inColumns(rows)) {
    await sql(
      `INSERT INTO @.prompts SELECT * FROM unnest(
         $1::bigint[], $2::text[], $3::text[], $4::text[], $5::smallint[], $6::boolean[], $7::float8[], $8::text[])
       ON CONFLICT (position) DO UPDATE SET state = excluded.state, rank = excluded.rank,
         pruned = excluded.pruned, updated_at = excluded.updated_at, body = excluded.body`,
      ...columns,
    );
  }
}

export async function saveAnswer(sql: Sql, position: number, answer: string | null): Promise<void> {
  if (answer === null) await sql("DELETE FROM @.answers WHERE position = $1", position);
  else
    await sql(
      "INSERT INTO @.answers VALUES ($1, $2) ON CONFLICT (position) DO UPDATE SET answer = $2",
      position,
      answer,
    );
}

export async function addEvents(
  sql: Sql,
  events: readonly (readonly [number, TimelineEvent])[],
): Promise<void> {
  for (const columns of inColumns(events.map(([position, event]) => [position, JSON.stringify(event)]))) {
    await sql(
      "INSERT INTO @.timeline (position, event) SELECT * FROM unnest($1::bigint[], $2::text[])",
      ...columns,
    );
  }
}

/** Finds each conversation's head anew, and saves it. The caller holds the locks on their rows. */
export async function saveWithHeads(
  sql: Sql,
  conversations: readonly Conversation[],
  old: (id: string) => ConversationRow | null,
): Promise<ConversationRow[]> {
  const heads = await sql<{ body: string | null }>(
    `SELECT (SELECT body FROM @.prompts WHERE conversation = c.id AND rank IS NOT NULL ORDER BY rank, position LIMIT 1)
     FROM unnest($1::text[]) WITH ORDINALITY c (id, number) ORDER BY number`,
    conversations.map(({ id }) => digest(id)),
  );
  const rows = conversations.map((each, index) =>
    withHead(each, old(each.id), parse<Prompt | null>(heads[index]?.body ?? "null")),
  );
  const bodyOf = (row: ConversationRow | null): string =>
    JSON.stringify({ conversation: row?.conversation, head: row?.head });
  const changed = rows
    .filter((row) => bodyOf(row) !== bodyOf(old(row.conversation.id)))
    .map((row) => {
      const { conversation, head } = row;
      return [digest(conversation.id), head?.position, head?.dueAt, conversation.pausedBy, bodyOf(row)];
    });
  for (const columns of inColumns(changed)) {
    await sql(
      `INSERT INTO @.conversations (id, head, due_at, parked_by, body)
       SELECT * FROM unnest($1::text[], $2::bigint[], $3::float8[], $4::bigint[], $5::text[])
       ON CONFLICT (id) DO UPDATE
       SET head = excluded.head, due_at = excluded.due_at, parked_by = excluded.parked_by, body = excluded.body`,
      ...columns,
    );
  }
  return rows;
}
