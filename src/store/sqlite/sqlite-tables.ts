import type { Block, Prompt, TimelineEvent } from "../../core/model.js";
import { STATE_NAMES, type State, statesIn } from "../../core/states.js";
import { UNDER_WAY } from "../rules.js";
import type { AgentRow } from "../store.js";
import type { LocalRow, RunRow, Tables, WriteHints } from "../tables.js";
import { GroupCommit } from "./group-commit.js";
import type { Database } from "./open-database.js";
import { RowCache } from "./row-cache.js";
import {
  type ConversationColumns,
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

/** The condition is that of the index, word for word. SQLite builds a table for each use of a long IN list. */
const FIRST_UNDER_WAY = `SELECT key FROM prompts INDEXED BY prompts_under_way WHERE conversation_id = ?
  AND (${UNDER_WAY.map((state) => `state = '${state}'`).join(" OR ")}) ORDER BY position LIMIT 1`;
const FIRST_QUEUED = `SELECT * FROM prompts INDEXED BY prompts_by_conversation
  WHERE conversation_id = ? AND position >= ? AND state = 'queued' ORDER BY position LIMIT 1`;
const UNCOMPLETED = listOf(STATE_NAMES.filter((state) => state !== "completed"));
const FINAL = listOf(statesIn("final"));
const WORKABLE = `head IS NOT NULL AND coalesce(owner, :run) = :run AND coalesce(parked_by, 0) < :run
  AND id NOT IN (SELECT value FROM json_each(:busy))`;
const ASKED_FOR = `${WORKABLE} AND id IN (SELECT value FROM json_each(:only))`;

export class SqliteTables implements Tables {
  readonly batchSize = 1_000;
  private readonly commits: GroupCommit;
  /** For a statement that no unsaved row bears on. */
  private readonly statement: Statements;
  private readonly cache: RowCache;
  private isWriting = false;
  /** SQLite's count of other connections' commits, as the cache and the last poll saw it. */
  private cachedVersion: unknown;
  private polledVersion: unknown;

  constructor(private readonly db: Database) {
    this.statement = statementsOf(db);
    this.cache = new RowCache(this.statement);
    this.commits = new GroupCommit(db, {
      begun: () => {
        const before = this.cachedVersion;
        this.cachedVersion = this.dataVersion();
        if (this.cachedVersion !== before) this.cache.forget();
        this.isWriting = true;
      },
      save: () => this.cache.save(),
      forget: () => this.cache.forget(),
      ended: () => {
        this.isWriting = false;
      },
    });
  }

  write<T>(work: () => T, hints?: WriteHints): Promise<T> {
    return this.commits.write(work, hints);
  }

  read<T>(work: () => T): Promise<T> {
    return this.commits.read(work);
  }

  changedElsewhere(): boolean {
    const before = this.polledVersion;
    this.polledVersion = this.dataVersion();
    return this.polledVersion !== before;
  }

  private dataVersion(): unknown {
    return this.statement("PRAGMA data_version").pluck().get();
  }

  private sql(text: string): ReturnType<Statements> {
    if (this.isWriting) this.cache.save();
    return this.statement(text);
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

  prompt(key: string): Prompt | null {
    const cached = this.isWriting ? this.cache.prompts.get(key) : undefined;
    if (cached !== undefined) return cached;
    const row = this.statement("SELECT * FROM prompts WHERE key = ?").get(key);
    return row === undefined ? null : promptFrom(row as PromptColumns);
  }

  lastPosition(): number {
    return this.value<number>("SELECT max(position) FROM prompts") ?? 0;
  }

  insertPrompt(prompt: Prompt, content: readonly Block[]): void {
    this.statement("INSERT INTO prompts VALUES (?, ?, ?, ?, ?, ?, ?)").run(
      Object.values(promptColumns(prompt)),
    );
    this.statement("INSERT INTO contents VALUES (?, ?, ?)").run(
      prompt.position,
      prompt.updatedAt,
      JSON.stringify(content),
    );
  }

  updatePrompt(prompt: Prompt): void {
    this.cache.setPrompt(prompt);
  }

  prompts(states: readonly State[] | null, after: number, limit: number): Prompt[] {
    const filter = states === null ? "" : `state IN ${listOf(states)} AND`;
    return this.promptsWhere(`${filter} position > ? ORDER BY position LIMIT ?`, after, limit);
  }

  promptsIn(conversationId: string): Prompt[] {
    return this.promptsWhere("conversation_id = ? ORDER BY position", conversationId);
  }

  firstUnderWay(conversationId: string): Prompt | null {
    this.cache.savePrompts();
    const key = this.statement(FIRST_UNDER_WAY).pluck().get(conversationId) as string | undefined;
    return key === undefined ? null : this.prompt(key);
  }

  firstQueued(conversationId: string, from: number): Prompt | null {
    this.cache.savePrompts();
    const row = this.statement(FIRST_QUEUED).get(conversationId, from) as PromptColumns | undefined;
    const prompt = row === undefined ? null : promptFrom(row);
    // It is about to be worked on.
    if (prompt !== null && this.isWriting) this.cache.learn(prompt);
    return prompt;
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
    const query = this.sql(
      `SELECT state, count(*) FROM prompts WHERE state IN ${UNCOMPLETED} GROUP BY state`,
    );
    const rows = query.raw().all() as [State, number][];
    // Positions have no gaps and a prompt is never deleted, so the many that are completed need no counting.
    const completed = rows.reduce((left, [, count]) => left - count, this.lastPosition());
    return { ...Object.fromEntries(rows), ...(completed > 0 && { completed }) };
  }

  content(position: number): Block[] | null {
    const blocks = this.value<string>("SELECT blocks FROM contents WHERE position = ?", position);
    return blocks === null ? null : (JSON.parse(blocks) as Block[]);
  }

  text(position: number): string | null {
    const cached = this.isWriting ? this.cache.texts.get(position) : undefined;
    return cached !== undefined
      ? cached
      : this.value<string>("SELECT text FROM answers WHERE position = ?", position);
  }

  setText(position: number, text: string | null): void {
    this.cache.setText(position, text);
  }

  timeline(position: number): TimelineEvent[] {
    const at = this.value<number>("SELECT stored_at FROM contents WHERE position = ?", position);
    const lists = this.sql("SELECT events FROM timeline WHERE position = ? ORDER BY number")
      .pluck()
      .all(position);
    const later = (lists as string[]).flatMap((events) => JSON.parse(events) as TimelineEvent[]);
    return at === null ? later : [{ type: "stored", at }, ...later];
  }

  addEvent(position: number, event: TimelineEvent): void {
    this.cache.addEvent(position, event);
  }

  erase(position: number): void {
    for (const table of ["contents", "answers", "timeline"]) {
      this.sql(`DELETE FROM ${table} WHERE position = ?`).run(position);
    }
  }

  conversation(id: string): LocalRow | null {
    const cached = this.isWriting ? this.cache.conversations.get(id) : undefined;
    return cached ?? conversationIn(this.statement("SELECT * FROM conversations WHERE id = ?").get(id));
  }

  saveConversation(row: LocalRow): void {
    this.cache.setConversation(row);
  }

  nextConversation(
    run: number,
    busy: readonly string[],
    now: number,
    only?: readonly string[],
  ): LocalRow | null {
    const parameters = { run, busy: JSON.stringify(busy), now, only: JSON.stringify(only ?? []) };
    const clause = `${only ? ASKED_FOR : WORKABLE} AND due_at <= :now`;
    return conversationIn(
      this.sql(`SELECT * FROM conversations WHERE ${clause} ORDER BY head LIMIT 1`).get(parameters),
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
    this.cache.forget();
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
    const rows = this.sql(
      "SELECT mark AS processTag, run, trace AS processRecord FROM agents",
    ).all() as (AgentRow & { processRecord: string })[];
    return rows.map((row) => ({ ...row, processRecord: JSON.parse(row.processRecord) as unknown }));
  }

  saveAgent({ processTag, run, processRecord }: AgentRow): void {
    this.sql("INSERT OR REPLACE INTO agents VALUES (?, ?, ?)").run(
      processTag,
      run,
      JSON.stringify(processRecord),
    );
  }

  removeAgent(processTag: string): void {
    this.sql("DELETE FROM agents WHERE mark = ?").run(processTag);
  }

  setting(name: string): string | null {
    return this.value<string>("SELECT value FROM settings WHERE name = ?", name);
  }

  setSetting(name: string, value: string | null): void {
    if (value === null) this.sql("DELETE FROM settings WHERE name = ?").run(name);
    else this.sql("INSERT OR REPLACE INTO settings VALUES (?, ?)").run(name, value);
  }
}

function conversationIn(row: unknown): LocalRow | null {
  return row === undefined ? null : conversationFrom(row as ConversationColumns);
}
