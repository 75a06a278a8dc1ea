import { createHash } from "node:crypto";
import { STATEMENT_CHARACTERS, STATEMENT_ROWS } from "./limits.js";

/** Runs one statement and gives its rows. `@.` in the text stands for the schema. */
export type Sql = <Row = unknown>(text: string, ...values: unknown[]) => Promise<Row[]>;

/** As much of a `pg` client as we use. */
export interface Queryable {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

/** Every name is qualified, since a caller's connection has a `search_path` of its own. */
export function inSchema(text: string, schema: string): string {
  return text.replaceAll("@.", `"${schema}".`);
}

export function sqlOn(client: Queryable, schema: string): Sql {
  return async <Row>(text: string, ...values: unknown[]) =>
    (await client.query(inSchema(text, schema), values)).rows as Row[];
}

/** Names are indexed by digest: an index entry holds 2,704 bytes at most, and `text` cannot hold a NUL. */
export function digest(...names: string[]): string {
  return createHash("sha256").update(JSON.stringify(names)).digest("base64url");
}

/** JSON is kept as `text`, since `jsonb` refuses a NUL and half a surrogate pair. */
export function parse<T>(json: string): T {
  return JSON.parse(json) as T;
}

/** Turns rows into the arrays that `unnest` takes, in parts that each make a statement of modest size. */
export function* inColumns(rows: readonly (readonly unknown[])[]): Generator<unknown[][]> {
  for (let start = 0; start < rows.length; ) {
    const part: (readonly unknown[])[] = [];
    for (let size = 0; start < rows.length && part.length < STATEMENT_ROWS && size < STATEMENT_CHARACTERS; ) {
      const row = rows[start++] as readonly unknown[];
      for (const value of row) size += typeof value === "string" ? value.length : 0;
      part.push(row);
    }
    yield (part[0] as readonly unknown[]).map((_value, column) => part.map((row) => row[column]));
  }
}
