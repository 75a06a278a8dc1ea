// How prompts get in. One from a caller's transaction waits in `arrivals`, and takes no lock that delivery
// needs. It gets its position only once it has committed, so it can never land in front of one already sent.
import { checkRepeat, conversationIdOf, join, type Submission } from "../../core/admission.js";
import { refuse } from "../../core/attempts.js";
import { hasCode } from "../../core/errors.js";
import type { Block, Conversation, Prompt, TimelineEvent } from "../../core/model.js";
import { Batch } from "../rules.js";
import type { ConversationRow } from "../tables.js";
import { addEvents, type ConversationColumns, conversationFrom, savePrompts, saveWithHeads } from "./rows.js";
import { digest, inColumns, parse, type Sql } from "./sql.js";

/** Runs on the caller's connection. A refusal comes before any write, and leaves its transaction usable. */
export async function addArrival(sql: Sql, submission: Submission): Promise<void> {
  const conversation = digest(conversationIdOf(submission));
  const key = digest(submission.key);
  const stored = (): Promise<{ fingerprint: string }[]> =>
    sql("SELECT fingerprint FROM @.keys WHERE key = $1", key);
  const [repeat] = await stored();
  if (repeat !== undefined) return checkRepeat(submission, repeat);
  if (submission.cwd !== null) await checkFolder(sql, conversation, submission);
  const added = await sql(
    `WITH taken AS (INSERT INTO @.keys VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1)
     INSERT INTO @.arrivals (conversation, submission) SELECT $3, $4 FROM taken RETURNING 1`,
    key,
    submission.fingerprint,
    conversation,
    JSON.stringify(submission),
  );
  if (added.length === 0) for (const rival of await stored()) checkRepeat(submission, rival);
}

async function checkFolder(sql: Sql, conversation: string, submission: Submission): Promise<void> {
  const [row] = await sql<{ body: string | null; first: string | null }>(
    `SELECT (SELECT body FROM @.conversations WHERE id = $1),
       (SELECT submission FROM @.arrivals WHERE conversation = $1 ORDER BY number LIMIT 1) AS first`,
    conversation,
  );
  if (row?.body) join(submission, parse<{ conversation: Conversation }>(row.body).conversation);
  else if (row?.first) join(submission, join(parse(row.first), null));
}

/** Stores the submissions, behind whatever has arrived for their conversations. Gives the keys that were new. */
export async function addPrompts(
  sql: Sql,
  submissions: readonly Submission[],
  now: number,
): Promise<string[]> {
  // Keys first: this can wait for a caller's open transaction, and must hold no conversation meanwhile.
  const taken = await takeKeys(sql, submissions);
  await place(
    sql,
    submissions.map((each) => digest(conversationIdOf(each))),
    submissions,
    now,
  );
  return [...new Set(submissions.map(({ key }) => key))].filter((key) => taken.has(digest(key)));
}

async function takeKeys(sql: Sql, submissions: readonly Submission[]): Promise<Set<string>> {
  const prints = new Map(submissions.toReversed().map(({ key, fingerprint }) => [digest(key), fingerprint]));
  const taken = new Set<string>();
  // Sorted, as the conversations are, so that two batches cannot each wait for the other.
  for (const columns of inColumns([...prints].sort(([a], [b]) => (a < b ? -1 : 1)))) {
    const text =
      "INSERT INTO @.keys SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING RETURNING key";
    for (const { key } of await sql<{ key: string }>(text, ...columns)) taken.add(key);
  }
  if (taken.size === prints.size) return taken;
  const rows = await sql<{ key: string; fingerprint: string }>("SELECT * FROM @.keys WHERE key = ANY($1)", [
    ...prints.keys(),
  ]);
  const known = new Map(rows.map((row) => [row.key, row]));
  for (const each of submissions) checkRepeat(each, known.get(digest(each.key)) ?? each);
  return taken;
}

/** Gives the arrivals of these conversations, and then the submissions, their places. */
export async function place(
  sql: Sql,
  conversations: readonly string[],
  submissions: readonly Submission[],
  now: number,
): Promise<void> {
  const ids = [...new Set(conversations)].sort();
  const rows = await lockConversations(sql, ids);
  const arrivals = await sql<{ submission: string }>(
    `WITH gone AS (DELETE FROM @.arrivals WHERE conversation = ANY($1) RETURNING *)
     SELECT submission FROM gone ORDER BY number`,
    ids,
  );
  const repeats = await sql<{ body: string }>(
    "SELECT body FROM @.prompts WHERE key = ANY($1)",
    submissions.map(({ key }) => digest(key)),
  );
  const known = new Map(repeats.map(({ body }) => parse<Prompt>(body)).map((prompt) => [prompt.key, prompt]));
  // Drawn under the locks, so that within a conversation positions rise in the order of the commits.
  const positions = await sql<{ position: number }>(
    "SELECT nextval('@.positions') AS position FROM generate_series(1, $1::integer) ORDER BY 1",
    arrivals.length + submissions.length - known.size,
  );
  const stored = {
    prompt: (key: string): Prompt | null => known.get(key) ?? null,
    conversation: (id: string): ConversationRow | null => rows.get(id) ?? null,
    position: (index: number): number => (positions[index] as { position: number }).position,
  };
  const batch = new Batch(stored, now);
  const refusals = arrivals.flatMap(({ submission }) => admitArrival(batch, parse(submission), now));
  for (const submission of submissions) batch.admit(submission);

  const fresh = [...batch.fresh.values()];
  await savePrompts(
    sql,
    fresh.map(([prompt]) => prompt),
  );
  for (const columns of inColumns(
    fresh.map(([{ position }, content]) => [position, JSON.stringify(content)]),
  )) {
    await sql("INSERT INTO @.contents SELECT * FROM unnest($1::bigint[], $2::text[])", ...columns);
  }
  await addEvents(sql, [
    ...fresh.map(([{ position }]) => [position, { type: "stored", at: now }] as const),
    ...refusals,
  ]);
  if (batch.conversations.size > 0)
    await saveWithHeads(sql, [...batch.conversations.values()], stored.conversation);
}

/** A new conversation gets a row with no body yet, so that there is something to lock. */
async function lockConversations(sql: Sql, ids: readonly string[]): Promise<Map<string, ConversationRow>> {
  const locked = await sql<ConversationColumns>(
    `INSERT INTO @.conversations AS c (id) SELECT unnest($1::text[])
     ON CONFLICT (id) DO UPDATE SET epoch = c.epoch RETURNING body, owner, epoch`,
    ids,
  );
  const rows = locked.filter(({ body }) => body !== null).map(conversationFrom);
  return new Map(rows.map((row) => [row.conversation.id, row]));
}

/** Its caller has committed and gone, so a folder that has clashed since makes it `rejected`, not an error. */
function admitArrival(batch: Batch, arrival: Submission, at: number): [number, TimelineEvent][] {
  try {
    batch.admit(arrival);
    return [];
  } catch (error) {
    if (!hasCode(error, "bad-input")) throw error;
    batch.admit({ ...arrival, cwd: null });
    const [prompt, content] = batch.fresh.get(arrival.key) as [Prompt, readonly Block[]];
    const conversation = batch.conversations.get(prompt.conversationId) as Conversation;
    const change = refuse({ prompt, conversation }, { cause: "agent-error", detail: error.message });
    batch.fresh.set(arrival.key, [change.prompt, content]);
    return change.events.map((event) => [prompt.position, { ...event, at }]);
  }
}
