import AsyncLock from "async-lock";
import DataLoader from "dataloader";
import { type Entry, type Loss, UNSEEN_KEY } from "../../core/ledger.js";
import { interrupted, PAGE_CHARACTERS, PRUNE_BATCH, pruned, writeFor } from "../ledger-rules.js";
import type { EntryId, KeyedSession, LedgerStore, LogPart, Owner } from "../ledger-store.js";
import type { Database } from "./database.js";
import { GATHER_MS, STATEMENT_ROWS } from "./limits.js";
import { LEDGER_SCHEMA } from "./migrations.js";
import { openSchema } from "./open-schema.js";
import { digest, inColumns, parse, type Sql } from "./sql.js";

interface Place {
  readonly id: string;
  readonly session: string;
}

type EntryRow = Place & { readonly body: string };

/** A schema is one ledger with one id, however many hosts write to it: a fence binds them all. */
export class PostgresLedger implements LedgerStore {
  readonly id: string;
  readonly refused: LedgerStore["refused"];
  private readonly order = new AsyncLock({ maxPending: Number.POSITIVE_INFINITY });
  private readonly underWay = new Set<Promise<unknown>>();
  private lastRead = Number.NEGATIVE_INFINITY;
  /** Each running turn polls its entry. A read joins only a query that has not begun, so it sees all before it. */
  private readonly entries = new DataLoader<string, string | undefined>(
    async (ids) => {
      this.lastRead = performance.now();
      const rows = await this.db.read<EntryRow>("SELECT id, body FROM @.entries WHERE id = ANY($1)", ids);
      const bodies = new Map(rows.map(({ id, body }) => [id, body]));
      return ids.map((id) => bodies.get(id));
    },
    {
      cache: false,
      batchScheduleFn: (query) =>
        setTimeout(query, Math.max(0, this.lastRead + GATHER_MS - performance.now())),
    },
  );

  static async open(url: string, warn: (message: string) => void): Promise<LedgerStore> {
    return new PostgresLedger(await openSchema(url, LEDGER_SCHEMA, warn));
  }

  private constructor(private readonly db: Database) {
    this.id = db.marker.id;
    this.refused = db.refused;
  }

  change(
    id: EntryId,
    decide: (entry: Entry, rivals: readonly Entry[]) => Entry,
    part?: LogPart,
  ): Promise<Entry> {
    const place = placeOf(id);
    const work = async (sql: Sql): Promise<Entry> => {
      // The whole session, since the key may have no row yet, and two new turns must not miss each other.
      await sql("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", this.id + place.session);
      const rows = await sql<EntryRow>(
        "SELECT id, body FROM @.entries WHERE id = $1 OR (session = $2 AND owner IS NOT NULL) ORDER BY id FOR UPDATE",
        place.id,
        place.session,
      );
      const own = rows.find((row) => row.id === place.id);
      const before = own === undefined ? UNSEEN_KEY : parse<Entry>(own.body);
      const after = decide(
        before,
        rows.filter((row) => row !== own).map(({ body }) => parse<Entry>(body)),
      );
      if (part !== undefined) await addLines(sql, part);
      if (after.state === "running" && before.state !== "running") {
        // If we die with COMMIT on its way, `dropOwner` waits for this lock, and then finds the turn.
        await sql("SELECT FROM @.owners WHERE id = $1 FOR KEY SHARE", after.recording?.owner);
      }
      if (after !== before) await save(sql, place, before, after);
      return after;
    };
    // A turn must not run before its owner is on record, nor end before its lines and answers are in.
    const logs = part === undefined ? [] : [`log ${part.log}`];
    const earlier = ["owners", ...logs].map((name) => this.order.acquire(name, () => {}));
    return this.writeInOrder(`session ${place.session}`, work, earlier);
  }

  async read(id: EntryId): Promise<Entry> {
    const body = await this.track(this.entries.load(placeOf(id).id));
    return body === undefined ? UNSEEN_KEY : parse(body);
  }

  async hasTurns(caller: string, sessionId: string): Promise<boolean> {
    const text = `SELECT FROM @.entries WHERE session = $1
      AND (owner IS NOT NULL OR ended_at IS NOT NULL OR state = 'pruned') LIMIT 1`;
    return (await this.db.read(text, digest(caller, sessionId))).length > 0;
  }

  append(part: LogPart): Promise<void> {
    return this.writeInOrder(`log ${part.log}`, (sql) => addLines(sql, part));
  }

  async lines(log: string, from: number): Promise<string[]> {
    const rows = await this.db.read<{ line: string }>(
      `SELECT line FROM (
         SELECT number, line, sum(octet_length(line)) OVER (ORDER BY number) - octet_length(line) AS before
         FROM @.lines WHERE log = $1 AND number >= $2 ORDER BY number LIMIT ${STATEMENT_ROWS}
       ) page WHERE before < ${PAGE_CHARACTERS} ORDER BY number`,
      log,
      from,
    );
    return rows.map(({ line }) => line);
  }

  answer(log: string, line: number, answer: unknown): Promise<void> {
    return this.writeInOrder(`log ${log}`, async (sql) => {
      await sql(
        "INSERT INTO @.answers VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        log,
        line,
        JSON.stringify(answer),
      );
    });
  }

  async answers(log: string): Promise<Map<number, unknown>> {
    const rows = await this.db.read<{ number: number; answer: string }>(
      "SELECT number, answer FROM @.answers WHERE log = $1 ORDER BY number",
      log,
    );
    return new Map(rows.map(({ number, answer }) => [number, parse(answer)]));
  }

  async session(caller: string, key: string): Promise<KeyedSession | null> {
    const [row] = await this.db.read<{ body: string }>(
      "SELECT body FROM @.sessions WHERE id = $1",
      digest(caller, key),
    );
    return row === undefined ? null : parse(row.body);
  }

  bindSession(caller: string, key: string, session: KeyedSession, replace: boolean): Promise<KeyedSession> {
    const id = digest(caller, key);
    return this.writeInOrder(`binding ${id}`, async (sql) => {
      const [{ body }] = (await sql(
        `INSERT INTO @.sessions AS s VALUES ($1, $2)
         ON CONFLICT (id) DO UPDATE SET body = CASE WHEN $3 THEN $2 ELSE s.body END RETURNING body`,
        id,
        JSON.stringify(session),
        replace,
      )) as [{ body: string }];
      return parse<KeyedSession>(body);
    });
  }

  saveOwner(owner: Owner): Promise<void> {
    return this.writeInOrder("owners", async (sql) => {
      await sql(
        "INSERT INTO @.owners VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET body = $2",
        owner.id,
        JSON.stringify(owner),
      );
    });
  }

  async owners(): Promise<Owner[]> {
    return (await this.db.read<{ body: string }>("SELECT body FROM @.owners")).map(({ body }) => parse(body));
  }

  dropOwner(id: string, loss: Loss): Promise<void> {
    const work = async (sql: Sql): Promise<void> => {
      // First, since it waits for a turn of that owner's whose start is being committed.
      await sql("DELETE FROM @.owners WHERE id = $1", id);
      for (const row of await sql<EntryRow>(
        "SELECT id, session, body FROM @.entries WHERE owner = $1 ORDER BY id FOR UPDATE",
        id,
      )) {
        const entry = parse<Entry>(row.body);
        await save(sql, row, entry, interrupted(entry, loss));
      }
    };
    // After all that is on its way: a turn that has ended is not interrupted, and one that has begun is.
    return this.writeInOrder("owners", work, [...this.underWay]);
  }

  async prune(before: number): Promise<void> {
    for (let count = PRUNE_BATCH; count === PRUNE_BATCH; ) {
      count = await this.writeInOrder("prune", async (sql) => {
        const rows = await sql<EntryRow>(
          `SELECT id, session, body FROM @.entries WHERE ended_at <= $1 LIMIT ${PRUNE_BATCH} FOR UPDATE SKIP LOCKED`,
          before,
        );
        for (const row of rows) {
          const entry = parse<Entry>(row.body);
          await save(sql, row, entry, pruned(entry));
        }
        return rows.length;
      });
    }
  }

  /** Writes under one name keep their order. This one also waits for `earlier`. */
  private writeInOrder<T>(
    name: string,
    work: (sql: Sql) => Promise<T>,
    earlier: readonly Promise<unknown>[] = [],
  ): Promise<T> {
    return this.track(
      this.order.acquire(name, () => Promise.allSettled(earlier).then(() => this.db.write(work))),
    );
  }

  private track<T>(work: Promise<T>): Promise<T> {
    this.underWay.add(work);
    return work.finally(() => this.underWay.delete(work));
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.underWay);
    await this.db.close();
  }
}

function placeOf({ caller, sessionId, key }: EntryId): Place {
  return { id: digest(caller, sessionId, key), session: digest(caller, sessionId) };
}

async function save(sql: Sql, { id, session }: Place, before: Entry, entry: Entry): Promise<void> {
  const { owner, endedAt, dropAnswers, dropLines } = writeFor(before, entry, Date.now());
  await sql(
    `WITH answers AS (DELETE FROM @.answers WHERE log = $7), lines AS (DELETE FROM @.lines WHERE log = $8)
     INSERT INTO @.entries VALUES ($1, $2, $3, $4, $5, $6)
     ON CONFLICT (id) DO UPDATE SET state = $3, owner = $4, ended_at = $5, body = $6`,
    id,
    session,
    entry.state,
    owner,
    endedAt,
    JSON.stringify(entry),
    dropAnswers,
    dropLines,
  );
}

async function addLines(sql: Sql, { log, from, lines }: LogPart): Promise<void> {
  for (const columns of inColumns(lines.map((line, index) => [from + index, line]))) {
    await sql(
      `INSERT INTO @.lines SELECT $1, * FROM unnest($2::integer[], $3::text[])
       ON CONFLICT (log, number) DO UPDATE SET line = excluded.line`,
      log,
      ...columns,
    );
  }
}
