import type { Block, Prompt, TimelineEvent } from "../../core/model.js";
import { type State, statesIn } from "../../core/states.js";
import type { AgentRow } from "../store.js";
import type { ConversationRow, RunRow, Tables } from "../tables.js";
import { GroupCommit } from "./group-commit.js";
import type { Database } from "./open-database.js";
import {
  type ConversationColumns,
  conversationColumns,
  conversationFrom,
  type PromptColumns,
  promptColumns,
  promptFrom,
} from "./rows.js";
import { type Statements, statementsOf } from "./statements.js";

/** State names are our own constants, so they can stand in the SQL, where the planner sees them. */
function listOf(states: readonly State[]): string {
  return `(${states.map((state) => `'${state}'`).join(", ")})`;
}

const FINAL = listOf(statesIn("final"));
const WORKABLE = `head IS NOT NULL AND coalesce(owner, :run) = :run AND coalesce(parked_by, 0) < :run
  AND id NOT IN (SELECT value FROM json_each(:busy))`;
const ASKED_FOR = `${WORKABLE} AND id IN (SELECT value FROM json_each(:only))`;

export class SqliteTables implements Tables {
  private readonly commits: GroupCommit;
  private readonly sql: Statements;
  private dataVersion: number | null = null;

  constructor(private readonly db: Database) {
    this.commits = new GroupCommit(db);
    this.sql = statementsOf(db);
  }

  write<T>(work: () => T): Promise<T> {
    return this.commits.write(work);
  }

  read<T>(work: () => T): Promise<T> {
    return this.commits.read(work);
  }

  changedElsewhere(): boolean {
    const before = this.dataVersion;
    this.dataVersion = this.value<number>("PRAGMA data_version");
    return this.dataVersion !== before;
  }

  async close(): Promise<void> {
    this.commits.flush();
    this.db.close();
  }

  private value<T>(text: string, ...parameters: unknown[]): T | null {
    return (this.sql(text).pluck().get(parameters) ?? null) as T | null;
  }

  private promptsWhere(clause: string, ...parameters: unknown[]): Prompt[] {
    const rows = this.sql(`SELECT * FROM prompts WHERE ${clause}`).all(parameters);
    return (rows as PromptColumns[]).map(promptFrom);
  }

  private conversationWhere(clause: string, parameter: unknown): ConversationRow | null {
    const row = this.sql(`SELECT * FROM conversations WHERE ${clause}`).get(parameter);
    return row === undefined ? null : conversationFrom(row as ConversationColumns);
  }

  prompt(key: string): Prompt | null {
    return this.promptsWhere("key = ?", key)[0] ?? null;
  }

  lastPosition(): number {
    return this.value<number>("SELECT max(position) FROM prompts") ?? 0;
  }

  insertPrompt(prompt: Prompt, content: readonly Block[]): void {
    this.sql(
      "INSERT INTO prompts VALUES (:position, :key, :conversation_id, :state, :pruned, :updated_at, :body)",
    ).run(promptColumns(prompt));
    this.sql("INSERT INTO contents VALUES (?, ?)").run(prompt.position, JSON.stringify(content));
  }

  updatePrompt(prompt: Prompt): void {
    this.sql(
      `UPDATE prompts SET state = :state, pruned = :pruned, updated_at = :updated_at, body = :body
       WHERE position = :position`,
    ).run(promptColumns(prompt));
  }

  prompts(states: readonly State[] | null, after: number, limit: number): Prompt[] {
    const filter = states === null ? "" : `state IN ${listOf(states)} AND`;
    return this.promptsWhere(`${filter} position > ? ORDER BY position LIMIT ?`, after, limit);
  }

  promptsIn(conversationId: string): Prompt[] {
    return this.promptsWhere("conversation_id = ? ORDER BY position", conversationId);
  }

  firstIn(conversationId: string, states: readonly State[]): Prompt | null {
    const first = `SELECT min(position) FROM prompts INDEXED BY prompts_by_conversation
      WHERE conversation_id = ? AND state IN ${listOf(states)}`;
    return this.promptsWhere(`position = (${first})`, conversationId)[0] ?? null;
  }

  keysAtRest(keys: readonly string[]): string[] {
    return this.sql(
      `SELECT p.key FROM json_each(?) k
       CROSS JOIN prompts p ON p.key = k.value
       CROSS JOIN conversations c ON c.id = p.conversation_id
       WHERE p.state IN ${FINAL} OR c.parked_by IS NOT NULL`,
    )
      .pluck()
      .all(JSON.stringify(keys)) as string[];
  }

  prunable(before: number, limit: number): Prompt[] {
    return this.promptsWhere(`state IN ${FINAL} AND pruned = 0 AND updated_at <= ? LIMIT ?`, before, limit);
  }

  count(): Partial<Record<State, number>> {
    const rows = this.sql("SELECT state, count(*) FROM prompts GROUP BY state").raw().all();
    return Object.fromEntries(rows as [State, number][]);
  }

  content(position: number): Block[] | null {
    const blocks = this.value<string>("SELECT blocks FROM contents WHERE position = ?", position);
    return blocks === null ? null : (JSON.parse(blocks) as Block[]);
  }

  text(position: number): string | null {
    return this.value<string>("SELECT text FROM answers WHERE position = ?", position);
  }

  setText(position: number, text: string | null): void {
    if (text === null) this.sql("DELETE FROM answers WHERE position = ?").run(position);
    else this.sql("INSERT OR REPLACE INTO answers VALUES (?, ?)").run(position, text);
  }

  timeline(position: number): TimelineEvent[] {
    const events = this.sql("SELECT event FROM timeline WHERE position = ? ORDER BY id")
      .pluck()
      .all(position);
    return (events as string[]).map((event) => JSON.parse(event) as TimelineEvent);
  }

  addEvent(position: number, event: TimelineEvent): void {
    this.sql("INSERT INTO timeline (position, event) VALUES (?, ?)").run(position, JSON.stringify(event));
  }

  erase(position: number): void {
    for (const table of ["contents", "answers", "timeline"]) {
      this.sql(`DELETE FROM ${table} WHERE position = ?`).run(position);
    }
  }

  conversation(id: string): ConversationRow | null {
    return this.conversationWhere("id = ?", id);
  }

  saveConversation(row: ConversationRow): void {
    this.sql(
      `INSERT INTO conversations
       VALUES (:id, :head, :head_key, :head_held, :due_at, :parked_by, :owner, :epoch, :body)
       ON CONFLICT (id) DO UPDATE SET head = :head, head_key = :head_key, head_held = :head_held,
         due_at = :due_at, parked_by = :parked_by, owner = :owner, epoch = :epoch, body = :body`,
    ).run(conversationColumns(row));
  }

  nextConversation(
    run: number,
    busy: readonly string[],
    now: number,
    only?: readonly string[],
  ): ConversationRow | null {
    const parameters = { run, busy: JSON.stringify(busy), now, only: JSON.stringify(only ?? []) };
    return this.conversationWhere(
      `${only ? ASKED_FOR : WORKABLE} AND due_at <= :now ORDER BY head LIMIT 1`,
      parameters,
    );
  }

  nextDue(run: number, busy: readonly string[], only?: readonly string[]): number | null {
    const statement = this.sql(`SELECT min(due_at) FROM conversations WHERE ${only ? ASKED_FOR : WORKABLE}`);
    return statement.pluck().get({ run, busy: JSON.stringify(busy), only: JSON.stringify(only ?? []) }) as
      | number
      | null;
  }

  releaseAll(run: number): void {
    this.sql("UPDATE conversations SET owner = NULL WHERE owner = ?").run(run);
  }

  runs(): RunRow[] {
    const rows = this.sql("SELECT id, process, target, expires_at AS expiresAt FROM runs").all();
    return (rows as (RunRow & { process: string })[]).map((row) => ({
      ...row,
      process: JSON.parse(row.process) as RunRow["process"],
    }));
  }

  insertRun({ process, target, expiresAt }: Omit<RunRow, "id">): number {
    const statement = this.sql("INSERT INTO runs (process, target, expires_at) VALUES (?, ?, ?)");
    return Number(statement.run(JSON.stringify(process), target, expiresAt).lastInsertRowid);
  }

  renewRun(id: number, expiresAt: number): boolean {
    return this.sql("UPDATE runs SET expires_at = ? WHERE id = ?").run(expiresAt, id).changes === 1;
  }

  removeRun(id: number): void {
    this.sql("DELETE FROM runs WHERE id = ?").run(id);
  }

  agents(): AgentRow[] {
    const rows = this.sql("SELECT mark, run, trace FROM agents").all() as (AgentRow & { trace: string })[];
    return rows.map((row) => ({ ...row, trace: JSON.parse(row.trace) as unknown }));
  }

  saveAgent({ mark, run, trace }: AgentRow): void {
    this.sql("INSERT OR REPLACE INTO agents VALUES (?, ?, ?)").run(mark, run, JSON.stringify(trace));
  }

  removeAgent(mark: string): void {
    this.sql("DELETE FROM agents WHERE mark = ?").run(mark);
  }

  setting(name: string): string | null {
    return this.value<string>("SELECT value FROM settings WHERE name = ?", name);
  }

  setSetting(name: string, value: string | null): void {
    if (value === null) this.sql("DELETE FROM settings WHERE name = ?").run(name);
    else this.sql("INSERT OR REPLACE INTO settings VALUES (?, ?)").run(name, value);
  }
}
