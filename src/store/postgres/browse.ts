import { activityFrom, type Browsing, bothCases, HAS_FAILURE, inJson } from "../browse.js";
import { sqlList } from "../rows.js";
import { digest, parse, type Sql } from "./sql.js";

// The JSON is read by patterns, since Postgres refuses to parse a text that has a NUL in it.
const CAUSE_IN_JSON = `'"cause":"([a-z-]+)"'`;
const CAUSE = `CASE p.state WHEN 'completed' THEN NULL WHEN 'queued' THEN coalesce(
    (SELECT substring(body FROM ${CAUSE_IN_JSON}) FROM @.conversations WHERE id = p.conversation),
    (SELECT substring(value FROM ${CAUSE_IN_JSON}) FROM @.settings WHERE name = 'halt'), p.cause)
  ELSE p.cause END`;
const START_OF_STRING = String.raw`(?:[^"\\]|\\.)*`;
/** The prompt's own key comes first in its JSON. Those further in are its attempts'. */
const NAMES = String.raw`(?:^\{"key":"|"conversationId":"[ck]:)`;

export function browseSchema(sql: Sql): Browsing {
  return {
    async find({ words, states, cause, conversationId, since }, offset, limit) {
      const values: unknown[] = [];
      const given = (value: unknown): string => `$${values.push(value)}`;
      // The plain pattern is quick, and spares most rows the one that says where the word must stand.
      const has = (column: string, field: string, word: string): string =>
        `${column} ~ ${given(word)} AND ${column} ~ ${given(field + START_OF_STRING + word)}`;
      const conditions = [
        states && `p.state IN ${sqlList(states)}`,
        cause !== undefined && `${CAUSE} = ${given(cause)}`,
        conversationId !== undefined && `p.conversation = ${given(digest(conversationId))}`,
        since !== undefined && `p.updated_at >= ${given(since)}`,
        ...words
          .map(patternOf)
          .map((word) => `(${has("t.blocks", '"text":"', word)} OR ${has("p.body", NAMES, word)})`),
      ];
      const [{ total, positions }] = (await sql(
        `WITH found AS MATERIALIZED (SELECT position FROM @.prompts p LEFT JOIN @.contents t USING (position)
           WHERE ${conditions.filter(Boolean).join(" AND ") || "true"})
         SELECT (SELECT count(*) FROM found) AS total, array_to_json(ARRAY(SELECT position FROM found
           ORDER BY position DESC LIMIT ${given(limit)} OFFSET ${given(offset)}))::text AS positions`,
        ...values,
      )) as [{ total: number; positions: string }];
      return { total, positions: parse(positions) };
    },

    async activity(spans) {
      const completed = await sql<{ span: number; count: number }>(
        `SELECT floor((settled_at - $1) / $2) AS span, count(*) FROM @.prompts
         WHERE state = 'completed' AND settled_at >= $1 GROUP BY 1`,
        spans.from,
        spans.step,
      );
      const failures = await sql<{ events: string }>(
        `SELECT events FROM @.prompts JOIN @.timeline USING (position) WHERE updated_at >= $1 AND ${HAS_FAILURE}`,
        spans.from,
      );
      return activityFrom(
        spans,
        completed.map(({ span, count }) => [span, count]),
        failures.map(({ events }) => events),
      );
    },
  };
}

function patternOf(word: string): string {
  const parts = [...word].map((character) => {
    const cases = bothCases(character);
    return cases === null ? inJson(character).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") : `[${cases}]`;
  });
  return parts.join("");
}
