import { activityFrom, type Browsing, bothCases, HAS_FAILURE, inJson, type Search } from "../browse.js";
import { sqlList } from "../rows.js";
import type { SqliteFile } from "./sqlite-file.js";

const CAUSE = `CASE p.state WHEN 'completed' THEN NULL WHEN 'queued' THEN coalesce(
    (SELECT body ->> '$.pauseReason.cause' FROM conversations WHERE id = p.conversation_id),
    (SELECT value ->> 'cause' FROM settings WHERE name = 'halt'), p.cause)
  ELSE p.cause END`;

/** The quick look at the raw JSON spares most rows the parsing, which keeps "type" from matching every block. */
const HAS_WORDS = `NOT EXISTS (SELECT 1 FROM wanted WHERE NOT (
  p.key GLOB plain OR p.conversation_id GLOB 'c:' || plain
  OR EXISTS (SELECT 1 FROM contents WHERE position = p.position AND blocks GLOB escaped
    AND EXISTS (SELECT 1 FROM json_each(blocks) WHERE value ->> 'text' GLOB plain))))`;
const WANTED = `WITH wanted AS MATERIALIZED
  (SELECT value ->> 0 AS plain, value ->> 1 AS escaped FROM json_each(:words))`;

export function browseFile(file: SqliteFile): Browsing {
  const { sql } = file;
  return {
    find: (search, offset, limit) =>
      file.read(() => {
        const words = search.words.map((word) => [globOf(word, String), globOf(word, inJson)]);
        const values = { ...search, words: JSON.stringify(words), offset, limit };
        const [total, positions] = sql(`${WANTED},
          found AS MATERIALIZED (SELECT position FROM prompts p WHERE ${conditionsOf(search)})
          SELECT (SELECT count(*) FROM found), (SELECT json_group_array(position)
            FROM (SELECT position FROM found ORDER BY position DESC LIMIT :limit OFFSET :offset))`)
          .raw()
          .get(values) as [number, string];
        return { total, positions: JSON.parse(positions) as number[] };
      }),
    activity: (spans) =>
      file.read(() => {
        const completed = sql(`SELECT CAST((settled_at - :from) / :step AS INTEGER), count(*) FROM prompts
          WHERE state = 'completed' AND settled_at >= :from GROUP BY 1`);
        const failures = sql(`SELECT events FROM prompts CROSS JOIN timeline USING (position)
          WHERE updated_at >= :from AND ${HAS_FAILURE}`);
        return activityFrom(
          spans,
          completed.raw().all(spans) as [number, number][],
          failures.pluck().all(spans) as string[],
        );
      }),
  };
}

function conditionsOf({ words, states, cause, conversationId, since }: Search): string {
  const conditions = [
    states && `p.state IN ${sqlList(states)}`,
    // Word for word the condition of an index.
    (states?.includes("completed") === false || cause !== undefined) && "p.state <> 'completed'",
    cause !== undefined && `${CAUSE} = :cause`,
    conversationId !== undefined && "p.conversation_id = :conversationId",
    since !== undefined && "p.updated_at >= :since",
    words.length > 0 && HAS_WORDS,
  ];
  return conditions.filter(Boolean).join(" AND ") || "true";
}

function globOf(word: string, written: (character: string) => string): string {
  const parts = [...word].map((character) => {
    const choices = "*?[".includes(character) ? character : bothCases(character);
    return choices === null ? written(character) : `[${choices}]`;
  });
  return `*${parts.join("")}*`;
}
