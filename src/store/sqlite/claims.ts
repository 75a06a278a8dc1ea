// Finds the conversations that are due, and makes them a worker's.
import type { State } from "../../core/states.js";
import {
  type Candidate,
  type ConversationColumns,
  contentFrom,
  conversationFrom,
  firstOf,
  promptFrom,
} from "../rows.js";
import { CLAIMED_PROMPTS, evicted } from "../rules.js";
import type { Claim, ClaimRequest, Claims } from "../store.js";
import { type Place, SHORT_CONTENT } from "./prompt-tables.js";
import type { SqliteFile } from "./sqlite-file.js";

type Sql = SqliteFile["sql"];

const WORKABLE = `FROM conversations c CROSS JOIN prompts p ON p.position = c.head
  WHERE c.head IS NOT NULL AND c.paused_by < :worker AND coalesce(c.owner, :worker) = :worker
    AND c.id NOT IN (SELECT value FROM json_each(:except))
    AND (:folders = '[]' OR NOT EXISTS (SELECT 1 FROM json_each(:folders)
      WHERE value IS coalesce(c.body ->> '$.session.cwd', c.body ->> '$.folder.path')))`;
const ASKED_FOR = `${WORKABLE} AND c.id IN (SELECT value FROM json_each(:among))`;
/** A backoff that began in the future shows that the clock has gone back, and counts as over. */
const IS_DUE = "p.run_at <= :now AND (p.due_at <= :now OR p.updated_at > :now)";
const CLAIMED = `SELECT body, ${SHORT_CONTENT} FROM prompts p`;

interface CandidateColumns extends Candidate, ConversationColumns, Pick<Place, "owner" | "version"> {
  id: string;
  paused_by: number;
  state: State;
}

/** Inside a write. It throws only before it has changed anything. */
export function claimDue(sql: Sql, request: ClaimRequest, now: number): Claims {
  const { worker, limit, except, among, exceptFolders = [] } = request;
  if (sql("SELECT 1 FROM workers WHERE id = ?").get(worker) === undefined) throw evicted();
  const workable = among ? ASKED_FOR : WORKABLE;
  const values = {
    worker,
    limit,
    now,
    except: JSON.stringify(except),
    folders: JSON.stringify(exceptFolders),
    among: JSON.stringify(among),
  };
  const candidates =
    sql(`SELECT c.id, c.head, c.paused_by, c.owner, c.version, c.body AS conversation, p.state
        ${workable} AND ${IS_DUE} ORDER BY c.paused_by, c.priority DESC, c.head LIMIT :limit + 1`).all(
      values,
    );
  const { chosen, before } = firstOf(candidates as CandidateColumns[], limit);
  const claims = chosen.map((candidate) => take(sql, worker, candidate, before));
  if (claims.length === limit) return { claims, nextDue: null };
  const later = sql(
    `SELECT min(max(p.due_at, p.run_at)), min(p.run_at) > :now ${workable} AND NOT (${IS_DUE})`,
  );
  const [nextDue, isScheduled] = later.raw().get(values) as [number | null, number | null];
  return { claims, nextDue, isScheduled: isScheduled === 1 };
}

function take(sql: Sql, worker: number, candidate: CandidateColumns, before: number): Claim {
  const { id, head, owner, state } = candidate;
  // A conversation that the worker owns already needs no write, and so no fsync.
  const version = candidate.version + Number(owner !== worker);
  if (owner !== worker)
    sql("UPDATE conversations SET owner = ?, version = ? WHERE id = ?").run(worker, version, id);
  const rows =
    state === "queued"
      ? sql(`${CLAIMED} INDEXED BY prompts_by_conversation WHERE conversation_id = ? AND position BETWEEN ? AND ?
            AND state = 'queued' ORDER BY position LIMIT ${CLAIMED_PROMPTS}`)
          .raw()
          .all(id, head, Math.max(head, before))
      : sql(`${CLAIMED} WHERE position = ?`).raw().all(head);
  const prompts = (rows as [string, string | null][]).map(([body, content]) => ({
    prompt: promptFrom(body),
    content: contentFrom(content),
  }));
  return { conversation: conversationFrom(candidate), version, prompts };
}
