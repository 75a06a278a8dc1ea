import { once } from "node:events";
import type pg from "pg";
import { sleep, systemClock } from "../../base/clock.js";
import { AcpRetryError, messageOf } from "../../core/errors.js";
import { codeOf } from "../failures.js";
import type { Address } from "./address.js";
import {
  ANSWER_MS,
  CONNECT_MS,
  FIRST_CONTACT_MS,
  FIRST_PAUSE_MS,
  LONGEST_PAUSE_MS,
  MOST_LISTENERS,
} from "./limits.js";

/** Connection errors, a server that is stopping, starting or full, an ended session, and a demoted primary. */
const LOST_CODES =
  /^(08...|57P0[1235]|53300|25P03|25006|E(CONN[A-Z]+|PIPE|TIMEDOUT|(HOST|NET)(UNREACH|DOWN)|AI_AGAIN|NOTFOUND|NOENT))$/;
/** The driver's own errors have no code. */
const LOST_MESSAGES = /^(Connection terminated|Query read timeout|timeout e|Client .* not queryable)/;
export const LOCK_TIMED_OUT = "55P03";
/** With a serialization failure and a deadlock: the transaction is undone, and may work the next time. */
const CLASH_CODES = [LOCK_TIMED_OUT, "40001", "40P01"];

export type Line = "work" | "heartbeat" | "news";

function isLoss(error: unknown): boolean {
  return LOST_CODES.test(codeOf(error)) || LOST_MESSAGES.test(messageOf(error));
}

/** Connections to one database, which ride out its absence. */
export class Connections {
  private readonly pools: Record<Line, pg.Pool>;
  private hasAnswered = false;
  /** Shared, so that writes in a queue do not each wait out a deadline of their own. */
  private outage: { since: number; lastSeen: number; told: boolean } | null = null;
  private readonly closing = new AbortController();

  static async to(address: Address, warn: (message: string) => void): Promise<Connections> {
    const driver = await import("pg").catch((error: unknown) => {
      if (codeOf(error) !== "ERR_MODULE_NOT_FOUND") throw error;
      throw new AcpRetryError("store-failed", "a postgres:// db needs the package pg. Next: npm install pg");
    });
    return new Connections(driver.default, address, warn);
  }

  private constructor(
    driver: typeof pg,
    readonly address: Address,
    private readonly warn: (message: string) => void,
  ) {
    const pool = (max: number): pg.Pool =>
      new driver.Pool({
        connectionString: address.url,
        max,
        connectionTimeoutMillis: CONNECT_MS,
        query_timeout: ANSWER_MS,
        keepAlive: true,
        allowExitOnIdle: true,
        fallback_application_name: "acp-retry",
        // The program around us may have changed the driver's global parsers.
        types: { getTypeParser: parserFor(driver) as typeof pg.types.getTypeParser },
      })
        // Unheard, these would end the process. The next query on the connection reports the loss.
        .on("error", () => {})
        .on("connect", (client) => client.on("error", () => {}));
    this.pools = { work: pool(address.poolSize), heartbeat: pool(1), news: pool(MOST_LISTENERS) };
  }

  /** Runs `work` on a connection, and again from its start after a loss or a clash, until the deadline. */
  async persist<T>(work: (client: pg.PoolClient) => Promise<T>, line: Line = "work"): Promise<T> {
    let since: number | null = null;
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      try {
        return await this.once(work, line);
      } catch (error) {
        if (error instanceof AcpRetryError) throw error;
        const lost = isLoss(error);
        if (!lost && !CLASH_CODES.includes(codeOf(error))) throw this.failure(error, "");
        // From the first failure and not from the call, or a process that was frozen would give up as it woke.
        const now = performance.now();
        since = Math.min(since ?? now, lost ? this.noteOutage(error, now) : now);
        const limit = Math.min(this.address.outageMs, this.hasAnswered ? Infinity : FIRST_CONTACT_MS);
        if (now - since >= limit) throw this.failure(error, ` (tried for ${limit / 1_000} s)`);
        await sleep(systemClock, pause * (0.5 + Math.random() / 2));
      }
    }
  }

  async once<T>(work: (client: pg.PoolClient) => Promise<T>, line: Line = "work"): Promise<T> {
    if (this.closing.signal.aborted) throw new AcpRetryError("closed", `${this.address.shown} is closed`);
    const client = await this.pools[line].connect();
    this.hasAnswered = true;
    let reusable = true;
    try {
      const result = await work(client);
      this.outage = null;
      return result;
    } catch (error) {
      reusable =
        !isLoss(error) &&
        (await client.query("ROLLBACK").then(
          () => true,
          () => false,
        ));
      throw error;
    } finally {
      client.release(!reusable);
    }
  }

  /** Listens until the function that it gives is called. An outage is for the reads and writes to report. */
  listen(channels: readonly string[], hear: (payload: string | null) => void): () => void {
    const stopping = new AbortController();
    const signal = AbortSignal.any([stopping.signal, this.closing.signal]);
    const listenUntilLost = async (): Promise<void> => {
      const client = await this.pools.news.connect();
      try {
        client.on("notification", ({ payload }) => hear(payload ?? ""));
        await client.query(channels.map((channel) => `LISTEN "${channel}"`).join("; "));
        signal.throwIfAborted();
        hear(null);
        await once(client, "end", { signal });
      } finally {
        client.release(true);
      }
    };
    void (async (): Promise<void> => {
      while (!signal.aborted) {
        await listenUntilLost().catch(() => {});
        await sleep(systemClock, LONGEST_PAUSE_MS, signal);
      }
    })();
    return () => stopping.abort();
  }

  /** Gives when the outage began. */
  private noteOutage(error: unknown, now: number): number {
    const { shown, outageMs } = this.address;
    if (this.outage === null || now - this.outage.lastSeen > ANSWER_MS + CONNECT_MS) {
      this.outage = { since: now, lastSeen: now, told: !this.hasAnswered };
    }
    const { outage } = this;
    outage.lastSeen = now;
    if (!outage.told && now - outage.since >= LONGEST_PAUSE_MS) {
      outage.told = true;
      this.warn(`lost ${shown}: ${reasonOf(error)}. Trying again for up to ${outageMs / 1_000} s.`);
    }
    return outage.since;
  }

  /** With no `cause`: what a URL parser throws can carry its input. */
  private failure(error: unknown, note: string): AcpRetryError {
    return new AcpRetryError("store-failed", `cannot use ${this.address.shown}: ${reasonOf(error)}${note}`);
  }

  async close(): Promise<void> {
    if (this.closing.signal.aborted) return;
    this.closing.abort();
    await Promise.all(Object.values(this.pools).map((pool) => pool.end()));
  }
}

function reasonOf(error: unknown): string {
  if (/client password must be/.test(messageOf(error)))
    return "it needs a password, in the URL or in PGPASSWORD";
  // A refusal from each of a name's addresses comes as one error with no message.
  return messageOf(error) || codeOf(error);
}

function parserFor(driver: typeof pg): (type: number) => (text: string) => unknown {
  const { BOOL, INT2, INT4, INT8, FLOAT8 } = driver.types.builtins;
  const numbers: number[] = [INT2, INT4, INT8, FLOAT8];
  return (type) => (numbers.includes(type) ? Number : type === BOOL ? (text) => text === "t" : String);
}
