// Counters for what a turn costs, read from Linux and from Postgres.
import { readdirSync, readFileSync } from "node:fs";
import pg from "pg";

/** Linux counts processor time in hundredths of a second. */
const TICK_MS = 10;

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

export async function readCounters({ postgres, temporal, hosts, workers }) {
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

export function perUnit(before, after, units) {
  return Object.fromEntries(
    Object.keys(after).map((name) => [name, Number(((after[name] - before[name]) / units).toFixed(1))]),
  );
}
