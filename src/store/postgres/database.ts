import { randomUUID } from "node:crypto";
import type pg from "pg";
import { AcpRetryError, hasCode } from "../../core/errors.js";
import { codeOf } from "../failures.js";
import { type Identity, lostCommits, replacedWhileOpen } from "../identity.js";
import { type Connections, type Line, LOCK_TIMED_OUT } from "./connections.js";
import { FROZEN_MS, LOCK_MS, RECEIPT_DAYS, RECEIPT_TRUST_MS } from "./limits.js";
import { IS_COPY, type Marker, markAsRestored, NEW_ORIGIN } from "./marker.js";
import { inSchema, type Sql, sqlOn } from "./sql.js";

const WRITER_NAME = "acp-retry write";

/** Each setting is the transaction's own, so it holds behind a pooler, whatever the server's defaults are. */
export const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL idle_in_transaction_session_timeout = ${FROZEN_MS};
  SET LOCAL lock_timeout = ${LOCK_MS};
  SET LOCAL application_name = '${WRITER_NAME}';
  SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`;

/**
 * The server's own timeout misses a process that froze halfway through a large message, in either direction.
 * This ends only transactions that `write` began, in this schema, under our own role.
 */
const END_FROZEN = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE usename = session_user AND datname = current_database() AND application_name = '${WRITER_NAME}'
    AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '${FROZEN_MS} ms'
    AND pid IN (SELECT pid FROM pg_locks WHERE relation = '@.receipts'::regclass)`;

/** Has one transaction at a time, and numbers them. */
interface Writer {
  readonly id: string;
  number: number;
}

/** A commit that the server has confirmed. */
interface Receipt extends Readonly<Writer> {
  readonly at: number;
}

/** What the schema now says of itself. */
interface Findings extends Marker {
  readonly isCopy: boolean;
  readonly hasOurCommits: boolean;
}

/**
 * One schema of ours, in which a write takes effect once however often its connection is lost. We reconnect
 * unasked, perhaps to a standby that lagged or to a restored backup. So each write, and each new connection,
 * first looks for this process's latest commits.
 */
export class Database {
  /** The name under which `listen` hears what `pg_notify` sends. */
  readonly channel: string;
  /** Resolves if the schema can no longer be trusted. Every later write rejects. */
  readonly refused: Promise<AcpRetryError>;
  private announceRefusal: (error: AcpRetryError) => void = () => {};
  private readonly freeWriters: Writer[] = [];
  private readonly schema: string;
  private latest: Receipt[] = [];
  private readonly checked = new WeakSet<pg.PoolClient>();
  private loss: AcpRetryError | null = null;

  constructor(
    private readonly connections: Connections,
    readonly marker: Marker,
  ) {
    this.schema = connections.address.schema;
    this.channel = this.schema;
    this.refused = new Promise((resolve) => {
      this.announceRefusal = resolve;
    });
  }

  async currentIdentity(): Promise<Identity> {
    const [row] = await this.read<Identity>(
      'SELECT id, restored_at AS "restoredAt", NULL AS commits FROM @.acp_retry',
    );
    if (row?.id !== this.marker.id) throw this.replaced();
    return row;
  }

  markAsRestored(): Promise<void> {
    return this.write((sql) => markAsRestored(sql, this.marker));
  }

  acceptRestored(): Promise<void> {
    return this.write(async (sql) => {
      await sql(
        `UPDATE @.acp_retry SET restored_at = NULL, origin = ${NEW_ORIGIN} WHERE restored_at IS NOT NULL`,
      );
    });
  }

  /** `hear` gets null after each connect, since news may have been missed. Gives a function that ends it. */
  listen(hear: (payload: string | null) => void, others: readonly string[] = []): () => void {
    return this.connections.listen([this.channel, ...others], hear);
  }

  /** One statement, which sees one consistent view. */
  readonly read: Sql = (text, ...values) => this.repeatable("work", text, ...values);

  /** One statement that does no harm if it runs twice. */
  repeatable<Row>(line: Line, text: string, ...values: unknown[]): Promise<Row[]> {
    return this.connections.persist(async (client) => {
      if (this.loss !== null) throw this.loss;
      const sql = sqlOn(client, this.schema);
      if (!this.checked.has(client) && this.latest.length > 0) {
        await this.checkForLoss(client, (await sql<Findings>(`SELECT ${this.findings()}`))[0]);
      }
      return sql<Row>(text, ...values);
    }, line);
  }

  /** Runs `work` in a transaction. It is run again only once it is known that the last run did not commit. */
  async write<T>(work: (sql: Sql) => Promise<T>): Promise<T> {
    const writer = this.freeWriters.pop() ?? { id: randomUUID(), number: 0 };
    writer.number++;
    let unanswered = null as { result: T; at: number } | null;
    let wasBlocked = false;
    const attempt = async (client: pg.PoolClient): Promise<T> => {
      if (this.loss !== null) throw this.loss;
      const sql = sqlOn(client, this.schema);
      if (wasBlocked) await sql(END_FROZEN);
      if (!(await this.begin(client, writer))) {
        await sql("ROLLBACK");
        return (unanswered as { result: T }).result;
      }
      if (unanswered !== null && Date.now() - unanswered.at > RECEIPT_TRUST_MS) {
        throw new AcpRetryError("store-failed", "a COMMIT went unanswered too long ago to read it back");
      }
      unanswered = null;
      const result = await work(sql);
      unanswered = { result, at: Date.now() };
      await sql("COMMIT");
      return result;
    };
    try {
      const result = await this.connections.persist((client) =>
        attempt(client).catch((error: unknown) => {
          wasBlocked = codeOf(error) === LOCK_TIMED_OUT;
          throw error;
        }),
      );
      unanswered = null;
      // Commits that are under way together can be confirmed in another order than the server's log has.
      this.latest = [{ ...writer, at: Date.now() }, ...this.latest].slice(
        0,
        this.connections.address.poolSize,
      );
      return result;
    } catch (error) {
      if (unanswered === null || !hasCode(error, "store-failed")) throw error;
      throw new AcpRetryError("store-failed", `${error.message}. The last write may have been committed.`);
    } finally {
      if (unanswered === null) this.freeWriters.push(writer);
    }
  }

  /**
   * False if a transaction with this number has committed. While one is still open, as when its COMMIT is on
   * its way, the receipt's lock makes us wait. `pg_xact_status` would not do: after a crash, an id that never
   * reached the disk is given out again.
   */
  private async begin(client: pg.PoolClient, { id, number }: Writer): Promise<boolean> {
    const text = `${BEGIN};
      WITH receipt AS (
        INSERT INTO @.receipts AS r VALUES ('${id}', ${number}, now())
        ON CONFLICT (writer) DO UPDATE SET number = ${number}, at = now() WHERE r.number < ${number} RETURNING 1)
      SELECT EXISTS (SELECT FROM receipt) AS fresh, ${this.findings()}`;
    const results = (await client.query(inSchema(text, this.schema))) as unknown as pg.QueryResult[];
    const row = results.at(-1)?.rows[0] as (Findings & { fresh: boolean }) | undefined;
    await this.checkForLoss(client, row);
    // A ledger that was wiped meanwhile must not say "never seen" under its old id.
    if (row?.id !== this.marker.id || row.format !== this.marker.format) throw this.replaced();
    return row.fresh;
  }

  /** The end of a SELECT that gives `Findings`. An old receipt may have been dropped, and is not looked for. */
  private findings(): string {
    const kept = this.latest
      .filter(({ at }) => Date.now() - at < RECEIPT_TRUST_MS)
      .map(
        ({ id, number }) => `EXISTS (SELECT FROM @.receipts WHERE writer = '${id}' AND number >= ${number})`,
      );
    return `id, format, ${IS_COPY} AS "isCopy", ${kept.join(" AND ") || "true"} AS "hasOurCommits" FROM @.acp_retry`;
  }

  /** The mark is committed first: it stops the processes that lost nothing of their own, and so cannot tell. */
  private async checkForLoss(client: pg.PoolClient, found: Findings | undefined): Promise<void> {
    if (found?.id !== this.marker.id) return;
    if (found.hasOurCommits && !found.isCopy) {
      this.checked.add(client);
      return;
    }
    const sql = sqlOn(client, this.schema);
    await sql(`ROLLBACK; ${BEGIN}`);
    await markAsRestored(sql, this.marker);
    await sql("COMMIT");
    const finding = found.isCopy
      ? "a dump was loaded into it"
      : "a write that it had confirmed is gone, as after a restore or a failover to a standby that lagged";
    this.loss ??= lostCommits(this.marker.kind, this.connections.address.shown, finding);
    this.announceRefusal(this.loss);
    throw this.loss;
  }

  private replaced(): AcpRetryError {
    const error = replacedWhileOpen(this.marker.kind, this.connections.address.shown);
    this.announceRefusal(error);
    return error;
  }

  async close(): Promise<void> {
    this.latest = [];
    const ids = this.freeWriters.splice(0).map(({ id }) => id);
    const tidy = `DELETE FROM @.receipts WHERE writer = ANY($1) OR at < now() - interval '${RECEIPT_DAYS} days'`;
    // One try: a receipt that is left does no harm, and a later process drops it.
    if (ids.length > 0)
      await this.connections.once((client) => sqlOn(client, this.schema)(tidy, ids)).catch(() => {});
    await this.connections.close();
  }
}
