import type BetterSqlite3 from "better-sqlite3";
import type { Database } from "./open-database.js";

export type Statements = (text: string) => BetterSqlite3.Statement;

/** Prepares each statement once. */
export function statementsOf(db: Database): Statements {
  const prepared = new Map<string, BetterSqlite3.Statement>();
  return (text) => {
    const statement = prepared.get(text) ?? db.prepare(text);
    prepared.set(text, statement);
    return statement;
  };
}
