import AsyncLock from "async-lock";
import type { Submission } from "../../core/admission.js";
import type { Block, Decision, TimelineEvent } from "../../core/model.js";
import type { State } from "../../core/states.js";
import type { Browsing } from "../browse.js";
import type { Identity, StoreContext } from "../identity.js";
import { contentFrom, timelineFrom, transcriptFrom } from "../rows.js";
import { appendFor, evicted, settingsOnJoin, unknownKey } from "../rules.js";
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
import { browseSchema } from "./browse.js";
import type { Database } from "./database.js";
import { addPrompts, place } from "./intake.js";
import { OUTBOX_SCHEMA } from "./migrations.js";
import { NewsLine } from "./news.js";
import { openSchema } from "./open-schema.js";
import { listPrompts, pruneSome, readText, saveAppends } from "./rows.js";
import { digest, parse, type Sql } from "./sql.js";
import { WorkerWrites } from "./worker-writes.js";

/** How many conversations get their arrivals in one transaction. */
const ARRIVAL_BATCH = 200;
/** Nobody could renew while the database was down, so a restart counts as a heartbeat of every worker. */
const LAST_HEARD = "greatest(renewed_at, pg_postmaster_start_time())";
const HEARTBEAT = "extract(epoch FROM renewed_at) || ' ' || extract(epoch FROM pg_postmaster_start_time())";

/** An outbox that many hosts share. A conversation that is locked holds up no other. */
export class PostgresStore implements Store {
  private readonly news: NewsLine;
  private readonly workerWrites: WorkerWrites;
  /** Keeps the calls about one thing in the order made, as a file does for all of them. */
  private readonly order = new AsyncLock({ maxPending: Number.POSITIVE_INFINITY });
  private readonly underWay = new Set<Promise<unknown>>();

  static async open(url: string, { clock, warn }: StoreContext): Promise<PostgresStore> {
    return new PostgresStore(await openSchema(url, OUTBOX_SCHEMA, warn), clock);
  }

  private constructor(
    private readonly db: Database,
    private readonly clock: StoreContext["clock"],
  ) {
    this.news = new NewsLine(db, clock);
    this.workerWrites = new WorkerWrites(db, this.news, () => clock.now());
  }

  private inOrder<T>(name: string, work: () => Promise<T>): Promise<T> {
    const result = this.order.acquire(name, work);
    this.underWay.add(result);
    return result.finally(() => this.underWay.delete(result));
  }

  private write<T>(name: string, work: (sql: Sql) => Promise<T>): Promise<T> {
    return this.inOrder(name, () => this.db.write(work));
  }

  add(given: Iterable<Submission>): Promise<Added> {
    const submissions = [...given];
    return this.write("intake", async (sql) => {
      const added = await addPrompts(sql, submissions, this.clock.now());
      if (added.fresh.length + added.corrected.length > 0) await this.news.tell(sql, "work");
      return added;
    });
  }

  /** Brings in what callers' transactions have committed. Whoever looks first does it. Gives whether there was any. */
  private async placeArrivals(): Promise<boolean> {
    for (let total = 0; ; ) {
      const rows = await this.db.read<{ conversation: string }>(
        `SELECT conversation FROM @.arrivals ORDER BY number LIMIT ${ARRIVAL_BATCH}`,
      );
      const ids = rows.map(({ conversation }) => conversation);
      if (ids.length > 0) await this.db.write((sql) => place(sql, ids, [], this.clock.now()));
      total += ids.length;
      if (ids.length < ARRIVAL_BATCH) return total > 0;
    }
  }

  change(key: string, decide: Decision): Promise<StoredPrompt> {
    const attempt = (): Promise<StoredPrompt | undefined> =>
      this.db.write((sql) => this.apply(sql, key, decide));
    return this.inOrder(`key ${key}`, async () => {
      // A key that is not found may be on its way in.
      const stored =
        (await attempt()) ?? (await this.inOrder("intake", () => this.placeArrivals()).then(attempt));
      if (stored === undefined) throw unknownKey(key);
      return stored;
    });
  }

  private async apply(sql: Sql, key: string, decide: Decision): Promise<StoredPrompt | undefined> {
    const [locked] = await sql<{ id: string; head: number | null }>(
      `SELECT id, head FROM @.conversations
       WHERE id = (SELECT conversation FROM @.prompts WHERE key = $1) FOR UPDATE`,
      digest(key),
    );
    if (locked === undefined) return undefined;
    // A statement of its own: one that waited for the lock would still see the prompt as it was before.
    const [stored] = (await listPrompts(sql, { keys: [key], texts: true }, 1)) as [StoredPrompt];
    // A correction has moved it to another conversation meanwhile.
    if (digest(stored.view.conversation.id) !== locked.id) return this.apply(sql, key, decide);
    const append = appendFor(stored, locked.head, decide, this.clock.now());
    if (append === null) return stored;
    await saveAppends(sql, [append]);
    await this.news.tell(sql, "orders", "results");
    return (await listPrompts(sql, { keys: [key], texts: true }, 1))[0];
  }

  async prune(before: number): Promise<number> {
    for (let total = 0; ; ) {
      const count = await this.db.write((sql) => pruneSome(sql, before));
      if (count === null) return total;
      total += count;
    }
  }

  async claim(request: ClaimRequest): Promise<Claims> {
    // A worker that delivers on demand is woken by each turn of every other, and mostly has all that it is asked for.
    const busy = new Set(request.except);
    if (request.among?.every((id) => busy.has(id))) return { claims: [], nextDue: null };
    const found = await this.workerWrites.claim(request);
    if (found === null) throw evicted();
    const { claims, hasArrivals } = found;
    if (!hasArrivals) return found;
    await this.placeArrivals();
    return claims.length === 0 ? this.claim(request) : { claims, nextDue: this.clock.now() };
  }

  append(worker: number, append: Append): Promise<boolean> {
    return this.workerWrites.write(worker, append.conversation.id, append);
  }

  async release(worker: number, conversationId: string): Promise<void> {
    await this.workerWrites.write(worker, conversationId);
  }

  async list(query: Query, limit: number): Promise<StoredPrompt[]> {
    const { keys, conversationId, only } = query;
    const read = (): Promise<StoredPrompt[]> => listPrompts(this.db.read, query, limit);
    if (only === "at-rest") return read();
    // Arrivals get their places behind all that is stored, so they cannot change an answer that is full.
    const most = keys?.length ?? (only === "heads" && conversationId !== undefined ? 1 : null);
    if (most !== null) {
      const found = await read();
      if (found.length >= Math.min(limit, most)) return found;
    }
    await this.placeArrivals();
    return read();
  }

  async count(): Promise<Partial<Record<State, number>>> {
    await this.placeArrivals();
    const rows = await this.db.read<{ state: State; count: number }>(
      "SELECT state, count(*) FROM @.prompts GROUP BY state",
    );
    return Object.fromEntries(rows.map(({ state, count }) => [state, count]));
  }

  async totals(now: number): Promise<Totals> {
    const [oldest] = await this.db.read<{ since: number | null }>(
      "SELECT min(greatest(created_at, run_at)) AS since FROM @.prompts WHERE state = 'queued' AND run_at <= $1",
      now,
    );
    const cost = await this.db.read<{ amount: number; currency: string }>(
      "SELECT sum(cost) AS amount, currency FROM @.prompts WHERE cost IS NOT NULL GROUP BY 2 ORDER BY 2",
    );
    return { waitingSince: oldest?.since ?? null, cost };
  }

  browse(): Browsing {
    return browseSchema(this.db.read);
  }

  async content(position: number): Promise<Block[] | null> {
    const [row] = await this.db.read<{ blocks: string }>(
      "SELECT blocks FROM @.contents WHERE position = $1",
      position,
    );
    return contentFrom(row?.blocks);
  }

  text(position: number): Promise<string | null> {
    return readText(this.db.read, position);
  }

  async timeline(position: number): Promise<TimelineEvent[]> {
    const rows = await this.db.read<{ created_at: number; pruned: boolean; events: string | null }>(
      `SELECT created_at, pruned, events FROM @.prompts LEFT JOIN @.timeline USING (position)
       WHERE position = $1 ORDER BY number`,
      position,
    );
    const storedAt = rows[0]?.pruned ? undefined : rows[0]?.created_at;
    return timelineFrom(
      storedAt,
      rows.flatMap(({ events }) => events ?? []),
    );
  }

  async transcript(position: number, after: number, limit: number): Promise<TranscriptRow[]> {
    const text = `SELECT number, entry FROM @.transcripts
      WHERE position = $1 AND number > $2 ORDER BY number LIMIT $3`;
    return transcriptFrom(
      await this.db.read<{ number: number; entry: string }>(text, position, after, limit),
    );
  }

  watch(news: News, hear: () => void): () => void {
    return this.news.watch(news, hear);
  }

  join(process: WorkerProcess, target: string, retarget: boolean, leaseMs: number): Promise<number> {
    return this.write("setting target", async (sql) => {
      // The lock on the target also makes workers join one at a time, so a later one has a higher id.
      const bound = await lockSetting(sql, "target");
      for (const [name, value] of settingsOnJoin(bound, await workersIn(sql), target, retarget))
        await saveSetting(sql, name, value);
      const text =
        "INSERT INTO @.workers (body, renewed_at, lease_ms) VALUES ($1, clock_timestamp(), $2) RETURNING id";
      const [{ id }] = (await sql(text, JSON.stringify({ process, target }), leaseMs)) as [{ id: number }];
      await this.news.tell(sql, "workers");
      return id;
    });
  }

  async renew(worker: number, leaseMs: number): Promise<boolean> {
    const text =
      "UPDATE @.workers SET renewed_at = clock_timestamp(), lease_ms = $2 WHERE id = $1 RETURNING id";
    return (await this.db.repeatable("heartbeat", text, worker, leaseMs)).length === 1;
  }

  async workers(): Promise<WorkerRow[]> {
    const workers = await workersIn(this.db.read);
    this.news.workers = Math.max(1, workers.length);
    return workers;
  }

  async evict(worker: number, heartbeat?: string): Promise<void> {
    // A change that was made under the lease must land before the lease goes.
    await this.workerWrites.ended();
    await this.write(`worker ${worker}`, async (sql) => {
      const text = `DELETE FROM @.workers WHERE id = $1 AND coalesce(${HEARTBEAT} = $2, true) RETURNING id`;
      if ((await sql(text, worker, heartbeat ?? null)).length === 0) return;
      // Locks in the order that a batch of prompts does, so that neither waits for the other in a ring.
      await sql(
        `UPDATE @.conversations SET owner = NULL
         WHERE id IN (SELECT id FROM @.conversations WHERE owner = $1 ORDER BY id FOR UPDATE)`,
        worker,
      );
      await this.news.tell(sql, "workers", "work");
    });
  }

  saveAgent(agent: AgentRow): Promise<void> {
    return this.write(`agent ${agent.processTag}`, async (sql) => {
      const text = "INSERT INTO @.agents VALUES ($1, $2) ON CONFLICT (process_tag) DO UPDATE SET body = $2";
      await sql(text, agent.processTag, JSON.stringify(agent));
    });
  }

  removeAgent(processTag: string): Promise<void> {
    return this.write(`agent ${processTag}`, async (sql) => {
      await sql("DELETE FROM @.agents WHERE process_tag = $1", processTag);
    });
  }

  async agents(): Promise<AgentRow[]> {
    return (await this.db.read<{ body: string }>("SELECT body FROM @.agents")).map(({ body }) => parse(body));
  }

  setting(name: Setting): Promise<string | null> {
    return this.inOrder(`setting ${name}`, async () => {
      const [row] = await this.db.read<{ value: string | null }>(
        "SELECT value FROM @.settings WHERE name = $1",
        name,
      );
      return row?.value ?? null;
    });
  }

  updateSetting(name: Setting, update: (value: string | null) => string | null): Promise<void> {
    return this.write(`setting ${name}`, async (sql) => {
      await saveSetting(sql, name, update(await lockSetting(sql, name)));
      if (name === "pause") await this.news.tell(sql, "orders");
    });
  }

  get refused(): Promise<unknown> {
    return this.db.refused;
  }

  identity(): Promise<Identity> {
    return this.db.currentIdentity();
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.underWay, this.workerWrites.ended()]);
    await this.news.close();
    await this.db.close();
  }
}

async function lockSetting(sql: Sql, name: Setting): Promise<string | null> {
  const [row] = await sql<{ value: string | null }>(
    "INSERT INTO @.settings AS s (name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET value = s.value RETURNING value",
    name,
  );
  return row?.value ?? null;
}

async function saveSetting(sql: Sql, name: Setting, value: string | null): Promise<void> {
  await sql("UPDATE @.settings SET value = $2 WHERE name = $1", name, value);
}

async function workersIn(sql: Sql): Promise<WorkerRow[]> {
  const rows = await sql<Pick<WorkerRow, "id" | "heartbeat" | "expired"> & { body: string }>(
    `SELECT id, body, ${HEARTBEAT} AS heartbeat,
       ${LAST_HEARD} + lease_ms * interval '1 ms' <= clock_timestamp() AS expired
     FROM @.workers ORDER BY id`,
  );
  return rows.map(({ body, ...row }) => ({ ...row, ...parse<Pick<WorkerRow, "process" | "target">>(body) }));
}
