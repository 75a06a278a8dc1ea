// How prompts get in. One from a caller's transaction waits in `arrivals`, and takes no lock that delivery
// needs. It gets its position only once it has committed, so it can never land in front of one already sent.
import {
  conversationIdOf,
  join,
  keyConflict,
  type Submission,
  spelledTwice,
  spellingsOf,
} from "../../core/admission.js";
import { refuse } from "../../core/attempts.js";
import { AcpRetryError } from "../../core/errors.js";
import type { Conversation, Prompt } from "../../core/model.js";
import { Batch, type BatchWrites } from "../batch.js";
import { conversationFrom, promptColumns, promptFrom } from "../rows.js";
import { stamped } from "../rules.js";
import type { Added, PromptWrite } from "../store.js";
import { erase, rankOf, saveConversations, savePrompts } from "./rows.js";
import { digest, inColumns, parse, type Sql } from "./sql.js";

/** Runs on the caller's connection. A refusal comes before any write, and leaves its transaction usable. */
export async function addArrival(sql: Sql, schema: string, submission: Submission): Promise<void> {
  const conversation = digest(conversationIdOf(submission));
  const key = digest(submission.key);
  const isRepeat = async (): Promise<boolean> => {
    const [known] = await sql<{ fingerprint: string }>("SELECT fingerprint FROM @.keys WHERE key = $1", key);
    if (known !== undefined && known.fingerprint !== submission.fingerprint) throw keyConflict(submission);
    return known !== undefined;
  };
  if (await isRepeat()) return;
  if (submission.cwd !== null) await checkSameFolder(sql, conversation, submission);
  for (const spelling of spellingsOf(submission)) {
    const others = await sql(
      `SELECT FROM @.spellings WHERE normal = $1 AND written <> $2
       AND NOT EXISTS (SELECT FROM @.conversations WHERE id = $2 AND $3)`,
      digest(spelling.normal),
      digest(spelling.written),
      spelling.of === "conversation",
    );
    if (others.length > 0) throw spelledTwice(submission, spelling);
  }
  const added = await sql(
    `WITH taken AS (INSERT INTO @.keys VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1)
     INSERT INTO @.arrivals (conversation, submission) SELECT $3, $4 FROM taken RETURNING pg_notify($5, 'work')::text`,
    key,
    submission.fingerprint,
    conversation,
    JSON.stringify(submission),
    schema,
  );
  // Another transaction has taken the key meanwhile, perhaps for other content.
  if (added.length === 0) await isRepeat();
}

async function checkSameFolder(sql: Sql, conversation: string, submission: Submission): Promise<void> {
  const [row] = await sql<{ body: string | null; first: string | null }>(
    `SELECT (SELECT body FROM @.conversations WHERE id = $1),
       (SELECT submission FROM @.arrivals WHERE conversation = $1 ORDER BY number LIMIT 1) AS first`,
    conversation,
  );
  if (row?.body) join(submission, parse<Conversation>(row.body));
  else if (row?.first) join(submission, join(parse(row.first), null));
}

/** Stores the submissions, behind whatever has arrived for their conversations. */
export async function addPrompts(sql: Sql, submissions: readonly Submission[], now: number): Promise<Added> {
  // Keys first: this can wait for a caller's open transaction, and must hold no conversation meanwhile.
  const { taken, changed } = await takeKeys(sql, submissions);
  // A correction may take its prompt out of another conversation, or meet it among the arrivals.
  const left =
    changed.length === 0
      ? []
      : await sql<{ conversation: string }>(
          "SELECT conversation FROM @.prompts WHERE key = ANY($1) UNION SELECT conversation FROM @.arrivals",
          changed,
        );
  const ids = [
    ...submissions.map((each) => digest(conversationIdOf(each))),
    ...left.map((row) => row.conversation),
  ];
  const { fresh, corrected } = await place(sql, ids, submissions, now);
  return { fresh: fresh.filter((key) => taken.has(digest(key))), corrected };
}

/** Gives the digests of the keys that were free, and of those that had another fingerprint. */
async function takeKeys(
  sql: Sql,
  submissions: readonly Submission[],
): Promise<{ taken: Set<string>; changed: string[] }> {
  const prints = new Map(submissions.toReversed().map(({ key, fingerprint }) => [digest(key), fingerprint]));
  const taken = new Set<string>();
  const changed: string[] = [];
  // Sorted, as the conversations are, so that two batches cannot each wait for the other.
  for (const columns of inColumns([...prints].sort(([a], [b]) => (a < b ? -1 : 1)))) {
    const given = "unnest($1::text[], $2::text[]) n (key, fingerprint)";
    const inserted = await sql<{ key: string }>(
      `INSERT INTO @.keys SELECT * FROM ${given} ON CONFLICT DO NOTHING RETURNING key`,
      ...columns,
    );
    for (const { key } of inserted) taken.add(key);
    if (inserted.length === columns[0]?.length) continue;
    // Undone with the rest if the batch refuses the correction.
    const updated = await sql<{ key: string }>(
      `UPDATE @.keys k SET fingerprint = n.fingerprint FROM ${given}
       WHERE k.key = n.key AND k.fingerprint <> n.fingerprint RETURNING k.key`,
      ...columns,
    );
    changed.push(...updated.map(({ key }) => key));
  }
  return { taken, changed };
}

/** Gives the arrivals of these conversations, and then the submissions, their places. */
export async function place(
  sql: Sql,
  conversations: readonly string[],
  submissions: readonly Submission[],
  now: number,
): Promise<Added> {
  const ids = [...new Set(conversations)].sort();
  const locked = await lockConversations(sql, ids);
  const gone = await sql<{ submission: string }>(
    `WITH gone AS (DELETE FROM @.arrivals WHERE conversation = ANY($1) RETURNING *)
     SELECT submission FROM gone ORDER BY number`,
    ids,
  );
  const arrivals = gone.map(({ submission }) => parse<Submission>(submission));
  const repeats = await sql<{ body: string }>(
    "SELECT body FROM @.prompts WHERE key = ANY($1)",
    submissions.map(({ key }) => digest(key)),
  );
  const known = new Map(repeats.map(({ body }) => promptFrom(body)).map((prompt) => [prompt.key, prompt]));
  const spellings = await takeSpellings(sql, [...arrivals, ...submissions]);
  // Drawn under the locks, so that within a conversation positions rise in the order of the commits.
  const positions = await sql<{ position: number }>(
    "SELECT nextval('@.positions') AS position FROM generate_series(1, $1::integer) ORDER BY 1 DESC",
    arrivals.length + submissions.length - known.size,
  );
  const batch = new Batch(
    {
      prompt: (key) => known.get(key) ?? null,
      conversation: (id) => locked.get(id)?.conversation ?? null,
      hasOtherSpelling: ({ normal, written }) => spellings.get(digest(normal)) !== digest(written),
      nextPosition: () => (positions.pop() as { position: number }).position,
    },
    now,
  );
  const refusals = arrivals.flatMap((arrival) => admitArrival(batch, arrival, now));
  for (const submission of submissions) batch.admit(submission);
  await insertPrompts(sql, batch.writes);
  await savePrompts(sql, refusals);
  const writes = [...batch.writes.conversations].map(([id, { conversation, isChanged }]) => {
    return { conversation, pausedAt: locked.get(id)?.head ?? null, raise: Number(isChanged) };
  });
  await saveConversations(sql, writes);
  return batch.added;
}

async function insertPrompts(sql: Sql, { prompts }: BatchWrites): Promise<void> {
  const replaced = [...prompts.values()].flatMap(({ prompt, replaces }) =>
    replaces ? [prompt.position] : [],
  );
  if (replaced.length > 0) {
    await sql("DELETE FROM @.prompts WHERE position = ANY($1)", replaced);
    await erase(sql, replaced);
  }
  const rows = [...prompts.values()].map(({ prompt, content }) => {
    const { position, key, conversationId, priority, runAt } = prompt;
    return [
      position,
      digest(key),
      digest(conversationId),
      rankOf(prompt),
      ...promptColumns(prompt),
      priority,
      runAt,
      JSON.stringify(content),
    ];
  });
  const columns =
    "position, key, conversation, rank, state, due_at, updated_at, settled_at, cause, body, priority, run_at";
  for (const values of inColumns(rows)) {
    await sql(
      `WITH n AS (SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::smallint[], $5::text[], $6::float8[],
           $7::float8[], $8::float8[], $9::text[], $10::text[], $11::integer[], $12::float8[], $13::text[])
           n (${columns}, blocks)),
         content AS (INSERT INTO @.contents (position, blocks) SELECT position, blocks FROM n)
       INSERT INTO @.prompts (${columns}, created_at) SELECT ${columns}, updated_at FROM n`,
      ...values,
    );
  }
}

/** A new conversation gets a row with no body yet, so that there is something to lock. */
async function lockConversations(
  sql: Sql,
  ids: readonly string[],
): Promise<Map<string, { conversation: Conversation; head: number | null }>> {
  const rows = await sql<{ conversation: string | null; paused_by: number; head: number | null }>(
    `INSERT INTO @.conversations AS c (id) SELECT unnest($1::text[])
     ON CONFLICT (id) DO UPDATE SET version = c.version RETURNING body AS conversation, paused_by, head`,
    ids,
  );
  const stored = rows.flatMap(({ conversation, paused_by, head }) =>
    conversation === null ? [] : [{ conversation: conversationFrom({ conversation, paused_by }), head }],
  );
  return new Map(stored.map((row) => [row.conversation.id, row]));
}

/** Of two transactions with two forms of a name, the second waits here. Gives the first form of each, as digests. */
async function takeSpellings(sql: Sql, submissions: readonly Submission[]): Promise<Map<string, string>> {
  const all = submissions.flatMap(spellingsOf).toReversed();
  const firsts = new Map(all.map(({ normal, written }) => [digest(normal), digest(written)]));
  for (const columns of inColumns([...firsts].sort(([a], [b]) => (a < b ? -1 : 1)))) {
    const rows = await sql<{ normal: string; written: string }>(
      `INSERT INTO @.spellings AS s SELECT * FROM unnest($1::text[], $2::text[])
       ON CONFLICT (normal) DO UPDATE SET written = s.written RETURNING *`,
      ...columns,
    );
    for (const { normal, written } of rows) firsts.set(normal, written);
  }
  return firsts;
}

/** Its caller has committed and gone, so a folder or a name that has clashed since makes it `rejected`. */
function admitArrival(batch: Batch, arrival: Submission, at: number): PromptWrite[] {
  try {
    batch.admit(arrival);
    return [];
  } catch (error) {
    if (!(error instanceof AcpRetryError)) throw error;
    batch.admit({ ...arrival, cwd: null, anySpelling: true });
    const { prompt } = batch.writes.prompts.get(arrival.key) as { prompt: Prompt };
    const { conversation } = batch.writes.conversations.get(prompt.conversationId) as {
      conversation: Conversation;
    };
    const change = refuse({ prompt, conversation }, { cause: "agent-error", detail: error.message });
    return [
      {
        prompt: stamped(prompt, change.prompt, at),
        events: change.events.map((event) => ({ ...event, at })),
      },
    ];
  }
}
