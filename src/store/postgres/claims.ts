import {
  type Candidate,
  type ConversationColumns,
  contentFrom,
  conversationFrom,
  firstOf,
  promptFrom,
} from "../rows.js";
import { CLAIMED_PROMPTS } from "../rules.js";
import type { Claim, ClaimRequest, Claims } from "../store.js";
import { SHORT_CONTENT } from "./rows.js";
import { digest, type Sql } from "./sql.js";

/** What is due but locked is asked for again after this long. */
const LOCKED_PAUSE_MS = 25;

const WORKABLE = `FROM @.conversations c WHERE head IS NOT NULL AND paused_by < $1 AND coalesce(owner, $1) = $1
  AND id <> ALL($2) AND ($3::text[] IS NULL OR id = ANY($3)) AND array_position($5::text[], folder) IS NULL`;
/** A backoff that began in the future shows that a clock has gone back, and counts as over. */
const DUE_AT = `(SELECT greatest(run_at, CASE WHEN updated_at <= $4 THEN due_at END)
  FROM @.prompts WHERE position = c.head)`;

interface CandidateColumns extends Candidate, ConversationColumns {
  id: string;
  paused_by: number;
  owner: number | null;
  version: number;
}

/** Inside a write. Null if the worker has been evicted. `hasArrivals`: some prompts still wait for their places. */
export async function claim(
  sql: Sql,
  { worker, limit, except, among, exceptFolders = [] }: ClaimRequest,
  now: number,
): Promise<(Claims & { hasArrivals: boolean }) | null> {
  // The lock makes an eviction wait, or it would miss these conversations and leave them to a worker that is gone.
  const [own] = await sql<{ arrivals: boolean }>(
    "SELECT EXISTS (SELECT FROM @.arrivals) AS arrivals FROM @.workers WHERE id = $1 FOR KEY SHARE",
    worker,
  );
  if (own === undefined) return null;
  const busy = except.map((id) => digest(id));
  const wanted = among?.map((id) => digest(id)) ?? null;
  const candidates = await sql<CandidateColumns>(
    `SELECT id, head, paused_by, owner, version, body AS conversation ${WORKABLE} AND ${DUE_AT} <= $4
     ORDER BY paused_by, priority DESC, head LIMIT $6 FOR UPDATE SKIP LOCKED`,
    ...[worker, busy, wanted, now, exceptFolders, limit + 1],
  );
  const { chosen, before } = firstOf(candidates, limit);
  const claims = chosen.length === 0 ? [] : await take(sql, worker, chosen, before);
  if (claims.length === limit) return { claims, nextDue: null, hasArrivals: own.arrivals };
  const [{ due, scheduled }] = (await sql(
    `SELECT min(${DUE_AT}) AS due, min((SELECT run_at FROM @.prompts WHERE position = c.head)) > $4 AS scheduled
     ${WORKABLE}`,
    ...[worker, [...busy, ...chosen.map(({ id }) => id)], wanted, now, exceptFolders],
  )) as [{ due: number | null; scheduled: boolean | null }];
  return {
    claims,
    nextDue: due !== null && due <= now ? now + LOCKED_PAUSE_MS : due,
    isScheduled: scheduled === true,
    hasArrivals: own.arrivals,
  };
}

/** A statement of its own, since the one that took the locks may have seen the prompts as they were before. */
async function take(
  sql: Sql,
  worker: number,
  chosen: readonly CandidateColumns[],
  before: number,
): Promise<Claim[]> {
  const rows = await sql<{ id: string; body: string; content: string | null }>(
    `WITH taken AS (UPDATE @.conversations SET owner = $1, version = version + 1 WHERE id = ANY($2) AND owner IS NULL)
     SELECT n.id, p.body, ${SHORT_CONTENT} AS content FROM unnest($2::text[], $3::bigint[]) n (id, head),
       LATERAL (SELECT position, rank, body FROM @.prompts WHERE conversation = n.id AND rank IS NOT NULL
         ORDER BY rank, position LIMIT ${CLAIMED_PROMPTS}) p
     WHERE p.position = n.head OR p.position < $4 ORDER BY p.rank, p.position`,
    ...[worker, chosen.map(({ id }) => id), chosen.map(({ head }) => head), before],
  );
  return chosen.map((candidate) => {
    const prompts = rows
      .filter(({ id }) => id === candidate.id)
      .map(({ body, content }) => ({ prompt: promptFrom(body), content: contentFrom(content) }));
    return {
      conversation: conversationFrom(candidate),
      version: candidate.version + Number(candidate.owner === null),
      prompts: prompts[0]?.prompt.state === "queued" ? prompts : prompts.slice(0, 1),
    };
  });
}
