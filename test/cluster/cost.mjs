// Counters for what a turn costs, read from Linux and from Postgres.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import pg from "pg";

/** Linux counts processor time in hundredths of a second. */
const TICK_MS = 10;
/** Postgres can keep a connection's counts to itself for ten seconds. */
const COUNTS_LAG_MS = 11_000;
const WINDOW_MS = 20_000;
/** More often than a worker polls. */
const NEIGHBOUR_MS = 200;

function statOf(pid) {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").map(Number);
    return {
      pid: Number(pid),
      parent: fields[1],
      ms: (fields[11] + fields[12] + fields[13] + fields[14]) * TICK_MS,
    };
  } catch {
    return null;
  }
}

async function readCounters({ postgres, temporal, hosts, workers }) {
  const client = new pg.Client(postgres.url);
  await client.connect();
  const { rows } =
    await client.query(`SELECT pg_backend_pid() AS pid, xact_commit + xact_rollback AS transactions,
      pg_snapshot_xmax(pg_current_snapshot())::text AS writes, pg_current_wal_lsn() - '0/0' AS wal,
      pg_database_size(datname) AS size
    FROM pg_stat_database WHERE datname = current_database()`);
  const [{ pid, transactions, writes, wal, size }] = rows;
  const table = readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && statOf(name)) || []);
  const server = statOf(pid).parent;
  await client.end();
  const cpu = (pids) => table.filter((row) => pids.includes(row.pid)).reduce((sum, row) => sum + row.ms, 0);
  const pidsOf = (launched) => [...launched].map(({ child }) => child.pid);
  return {
    "CPU of the workers, ms": cpu(pidsOf(workers)),
    "CPU of serve, ms": cpu(pidsOf(hosts)),
    "CPU of Postgres, ms": cpu([
      server,
      ...table.filter((row) => row.parent === server).map((row) => row.pid),
    ]),
    "CPU of Temporal, ms": cpu([temporal.pid()]),
    "Postgres transactions": Number(transactions),
    "of which writes": Number(writes),
    "WAL, kB": wal / 1_000,
    "database growth, kB": size / 1_000,
  };
}

function difference(before, after, units) {
  return Object.fromEntries(
    Object.keys(after).map((name) => [name, Number(((after[name] - before[name]) / units).toFixed(1))]),
  );
}

export function meterOf(cluster, signal) {
  const settle = () => delay(COUNTS_LAG_MS, null, { signal });
  return {
    /** Whatever else the cluster does meanwhile, such as polling, is counted too. */
    async perUnit(units, work) {
      const before = await readCounters(cluster);
      await work();
      await settle();
      return difference(before, await readCounters(cluster), units);
    },

    /** A worker looks further only after some commit, so a neighbour commits, as the rest of a busy cluster would. */
    async perSecond() {
      // In another database, where only the server's count of writes sees it.
      const neighbour = new pg.Client(cluster.postgres.url.replace(/postgres$/, "template1"));
      await neighbour.connect();
      let commits = 0;
      const commitFor = async (ms) => {
        for (const end = Date.now() + ms; Date.now() < end; commits++) {
          await neighbour.query("SELECT pg_current_xact_id()");
          await delay(NEIGHBOUR_MS, null, { signal });
        }
        const counters = await readCounters(cluster);
        return [{ ...counters, "of which writes": counters["of which writes"] - commits }, Date.now()];
      };
      try {
        const [before, start] = await commitFor(COUNTS_LAG_MS);
        const [after, end] = await commitFor(WINDOW_MS);
        return difference(before, after, (end - start) / 1_000);
      } finally {
        await neighbour.end();
      }
    },
  };
}
