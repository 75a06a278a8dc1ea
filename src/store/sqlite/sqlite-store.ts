import type { Submission } from "../../core/admission.js";
import { POLL_MS } from "../../core/limits.js";
import type { Block, Decision, TimelineEvent } from "../../core/model.js";
import type { State } from "../../core/states.js";
import type { Browsing } from "../browse.js";
import type { Identity, StoreContext } from "../identity.js";
import { contentFrom, timelineFrom, transcriptFrom } from "../rows.js";
import { appendFor, settingsOnJoin, unknownKey } from "../rules.js";
import type {
  Added,
  AgentRow,
  Append,
  ClaimRequest,
  Claims,
  News,
  Query,
  Setting,
  Store,
  StoredPrompt,
  Totals,
  TranscriptRow,
  WorkerProcess,
  WorkerRow,
} from "../store.js";
import { browseFile } from "./browse.js";
import { claimDue } from "./claims.js";
import { OUTBOX } from "./migrations.js";
import { type Place, PromptTables } from "./prompt-tables.js";
import { SqliteFile } from "./sqlite-file.js";

/** An outbox in a file, which the processes of one host share. */
export class SqliteStore implements Store {
  private readonly sql: SqliteFile["sql"];
  private readonly tables: PromptTables;
  private readonly watchers = new Set<{ readonly hear: () => void }>();
  private callOffPoll: (() => void) | null = null;
  private polledVersion: number | null = null;

  static async open(path: string, context: StoreContext): Promise<SqliteStore> {
    return new SqliteStore(await SqliteFile.open(path, OUTBOX, context), context);
  }

  private constructor(
    private readonly file: SqliteFile,
    private readonly context: StoreContext,
  ) {
    this.sql = file.sql;
    this.tables = new PromptTables(file.sql);
  }

  private now(): number {
    return this.context.clock.now();
  }

  add(submissions: Iterable<Submission>): Promise<Added> {
    return this.file.write(() => this.tables.add(submissions, this.now()));
  }

  change(key: string, decide: Decision): Promise<StoredPrompt> {
    const { tables } = this;
    return this.file.write(() => {
      const [stored] = tables.list({ keys: [key] }, 1);
      if (stored === undefined) throw unknownKey(key);
      const place = tables.place(stored.view.conversation.id) as Place;
      const append = appendFor(stored, place.head, decide, this.now());
      if (append !== null) tables.append(append, place);
      return tables.list({ keys: [key], texts: true }, 1)[0] as StoredPrompt;
    });
  }

  async prune(before: number): Promise<number> {
    for (let total = 0, after = 0; ; ) {
      const { count, last } = await this.file.write(() => this.tables.pruneSome(before, after));
      total += count;
      if (last === undefined) return total;
      after = last;
    }
  }

  claim(request: ClaimRequest): Promise<Claims> {
    return this.file.write(() => claimDue(this.sql, request, this.now()), { refusesFirst: true });
  }

  append(worker: number, append: Append): Promise<boolean> {
    return this.file.write(() => this.tables.appendIfOwned(worker, append), { refusesFirst: true });
  }

  release(worker: number, conversationId: string): Promise<void> {
    return this.run(
      "UPDATE conversations SET owner = NULL WHERE id = ? AND owner = ?",
      conversationId,
      worker,
    );
  }

  list(query: Query, limit: number): Promise<StoredPrompt[]> {
    return this.file.read(() => this.tables.list(query, limit));
  }

  count(): Promise<Partial<Record<State, number>>> {
    return this.file.read(() => {
      const statement = this.sql(`SELECT state, count(*) FROM prompts INDEXED BY prompts_uncompleted
        WHERE state <> 'completed' GROUP BY state`);
      const rows = statement.raw().all() as [State, number][];
      // Positions have no gaps and a prompt is never deleted, so the many that are completed need no counting.
      const completed = rows.reduce((left, [, count]) => left - count, this.tables.lastPosition());
      return { ...Object.fromEntries(rows), ...(completed > 0 && { completed }) };
    });
  }

  totals(now: number): Promise<Totals> {
    return this.file.read(() => {
      const [waitingSince = null] = this.column<number | null>(
        `SELECT min(max(created_at, run_at)) FROM prompts INDEXED BY prompts_uncompleted
         WHERE state <> 'completed' AND state = 'queued' AND run_at <= ?`,
        now,
      );
      const cost = this.sql(`SELECT sum(cost) AS amount, currency FROM prompts
        WHERE cost IS NOT NULL GROUP BY currency ORDER BY currency`);
      return { waitingSince, cost: cost.all() as Totals["cost"] };
    });
  }

  browse(): Browsing {
    return browseFile(this.file);
  }

  content(position: number): Promise<Block[] | null> {
    return this.file.read(() =>
      contentFrom(this.column<string>("SELECT blocks FROM contents WHERE position = ?", position)[0]),
    );
  }

  text(position: number): Promise<string | null> {
    return this.file.read(() => this.tables.text(position));
  }

  timeline(position: number): Promise<TimelineEvent[]> {
    return this.file.read(() =>
      timelineFrom(
        this.column<number>("SELECT created_at FROM prompts WHERE position = ? AND NOT pruned", position)[0],
        this.column("SELECT events FROM timeline WHERE position = ? ORDER BY number", position),
      ),
    );
  }

  transcript(position: number, after: number, limit: number): Promise<TranscriptRow[]> {
    return this.file.read(() => {
      const rows = this.sql(`SELECT number, entry FROM transcripts
        WHERE position = ? AND number > ? ORDER BY number LIMIT ?`).all(position, after, limit);
      return transcriptFrom(rows as { number: number; entry: string }[]);
    });
  }

  /** SQLite tells only that another connection has committed, which may be any kind of news. */
  watch(_news: News, hear: () => void): () => void {
    const watcher = { hear };
    this.watchers.add(watcher);
    this.poll();
    return () => {
      this.watchers.delete(watcher);
      if (this.watchers.size > 0) return;
      this.callOffPoll?.();
      this.callOffPoll = null;
    };
  }

  private poll(): void {
    if (this.watchers.size === 0) return;
    this.callOffPoll ??= this.context.clock.after(POLL_MS, async () => {
      this.callOffPoll = null;
      // If the file cannot be read, the watchers find that out when they look.
      const version = await this.file.read(() => this.file.version).catch(() => null);
      if (version === null || version !== this.polledVersion) for (const { hear } of this.watchers) hear();
      this.polledVersion = version;
      this.poll();
    });
  }

  join(process: WorkerProcess, target: string, retarget: boolean, leaseMs: number): Promise<number> {
    return this.file.write(() => {
      for (const [name, value] of settingsOnJoin(
        this.readSetting("target"),
        this.readWorkers(),
        target,
        retarget,
      ))
        this.writeSetting(name, value);
      const insert = this.sql("INSERT INTO workers (process, target, expires_at) VALUES (?, ?, ?)");
      return Number(
        insert.run(JSON.stringify(process), target, Math.round(this.now() + leaseMs)).lastInsertRowid,
      );
    });
  }

  renew(worker: number, leaseMs: number): Promise<boolean> {
    return this.file.write(() => {
      const update = this.sql("UPDATE workers SET expires_at = ? WHERE id = ?");
      return update.run(Math.round(this.now() + leaseMs), worker).changes === 1;
    });
  }

  workers(): Promise<WorkerRow[]> {
    return this.file.read(() => this.readWorkers());
  }

  private readWorkers(): WorkerRow[] {
    const rows = this.sql("SELECT id, process, target, expires_at FROM workers").raw().all();
    return (rows as [number, string, string, number][]).map(([id, process, target, expiresAt]) => ({
      id,
      process: JSON.parse(process) as WorkerProcess,
      target,
      heartbeat: String(expiresAt),
      expired: expiresAt <= this.now(),
    }));
  }

  evict(worker: number, heartbeat?: string): Promise<void> {
    return this.file.write(() => {
      const remove = this.sql("DELETE FROM workers WHERE id = ? AND expires_at = coalesce(?, expires_at)");
      if (remove.run(worker, heartbeat === undefined ? null : Number(heartbeat)).changes === 1)
        this.sql("UPDATE conversations SET owner = NULL WHERE owner = ?").run(worker);
    });
  }

  saveAgent(agent: AgentRow): Promise<void> {
    return this.run("INSERT OR REPLACE INTO agents VALUES (?, ?)", agent.processTag, JSON.stringify(agent));
  }

  removeAgent(processTag: string): Promise<void> {
    return this.run("DELETE FROM agents WHERE process_tag = ?", processTag);
  }

  agents(): Promise<AgentRow[]> {
    return this.file.read(() =>
      this.column<string>("SELECT body FROM agents").map((body) => JSON.parse(body) as AgentRow),
    );
  }

  setting(name: Setting): Promise<string | null> {
    return this.file.read(() => this.readSetting(name));
  }

  updateSetting(name: Setting, update: (value: string | null) => string | null): Promise<void> {
    return this.file.write(() => {
      const before = this.readSetting(name);
      const after = update(before);
      if (after !== before) this.writeSetting(name, after);
    });
  }

  private readSetting(name: Setting): string | null {
    return this.column<string>("SELECT value FROM settings WHERE name = ?", name)[0] ?? null;
  }

  private writeSetting(name: Setting, value: string | null): void {
    if (value === null) this.sql("DELETE FROM settings WHERE name = ?").run(name);
    else this.sql("INSERT OR REPLACE INTO settings VALUES (?, ?)").run(name, value);
  }

  get refused(): Promise<unknown> {
    return this.file.refused;
  }

  identity(): Promise<Identity> {
    return this.file.currentIdentity();
  }

  onCommit(listener: (commits: number) => void): void {
    this.file.onCommit(listener);
  }

  close(): Promise<void> {
    this.watchers.clear();
    this.callOffPoll?.();
    return this.file.close();
  }

  private column<T>(text: string, ...values: unknown[]): T[] {
    return this.sql(text).pluck().all(values) as T[];
  }

  private run(text: string, ...values: unknown[]): Promise<void> {
    return this.file.write(() => void this.sql(text).run(values), { refusesFirst: true });
  }
}
