import { randomUUID } from "node:crypto";
import type pg from "pg";
import { AcpRetryError, hasCode } from "../../core/errors.js";
import { type Connections, codeOf, type Line, LOCK_TIMED_OUT } from "./connections.js";
import { FROZEN_MS, LOCK_MS, RECEIPT_DAYS, RECEIPT_TRUST_MS } from "./limits.js";
import { inSchema, type Sql, sqlOn } from "./sql.js";

/** The row of the table `acp_retry`. */
export interface Identity {
  readonly kind: string;
  readonly format: number;
  readonly id: string;
}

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

/** One schema of ours, in which a write takes effect once however often its connection is lost. */
export class Database {
  private readonly freeWriters: Writer[] = [];
  private readonly schema: string;

  constructor(
    private readonly connections: Connections,
    readonly identity: Identity,
  ) {
    this.schema = connections.address.schema;
  }

  /** One statement, which sees one consistent view. */
  readonly read: Sql = (text, ...values) => this.repeatable("work", text, ...values);

  /** One statement that does no harm if it runs twice. */
  repeatable<Row>(line: Line, text: string, ...values: unknown[]): Promise<Row[]> {
    return this.connections.persist((client) => sqlOn(client, this.schema)<Row>(text, ...values), line);
  }

  /** Runs `work` in a transaction. It is run again only once it is known that the last run did not commit. */
  async write<T>(work: (sql: Sql) => Promise<T>): Promise<T> {
    const writer = this.freeWriters.pop() ?? { id: randomUUID(), number: 0 };
    writer.number++;
    let unanswered = null as { result: T; at: number } | null;
    let wasBlocked = false;
    const attempt = async (client: pg.PoolClient): Promise<T> => {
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
      SELECT id, format, EXISTS (SELECT FROM receipt) AS fresh FROM @.acp_retry`;
    const results = (await client.query(inSchema(text, this.schema))) as unknown as pg.QueryResult[];
    const row = results.at(-1)?.rows[0] as (Identity & { fresh: boolean }) | undefined;
    // We reconnect unasked, and a ledger that was wiped meanwhile must not say "never seen" under its old id.
    if (row?.id === this.identity.id && row.format === this.identity.format) return row.fresh;
    throw new AcpRetryError(
      "store-refused",
      `the ${this.identity.kind} in ${this.connections.address.shown} was replaced or migrated while this process had it open. Start it again.`,
    );
  }

  async close(): Promise<void> {
    const ids = this.freeWriters.splice(0).map(({ id }) => id);
    const tidy = `DELETE FROM @.receipts WHERE writer = ANY($1) OR at < now() - interval '${RECEIPT_DAYS} days'`;
    // One try: a receipt that is left does no harm, and a later process drops it.
    if (ids.length > 0)
      await this.connections.once((client) => sqlOn(client, this.schema)(tidy, ids)).catch(() => {});
    await this.connections.close();
  }
}
