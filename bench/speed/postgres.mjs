// An outbox on a scratch Postgres: its speed beside a general job queue's, and its transactions a turn.
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { NO_POSTGRES, postgresBin, startPostgres } from "../../test/servers/postgres.mjs";
import { AGENT, compare, measureTurns, runArgs, writeInbox } from "./measure.mjs";

const GRAPHILE = fileURLToPath(new URL("graphile.mjs", import.meta.url));
const CONVERSATIONS = 32;

export async function postgres(setting) {
  if (!postgresBin) {
    console.error(`Skipped postgres: ${NO_POSTGRES}`);
    return [];
  }
  const server = await startPostgres();
  const admin = new pg.Client({ connectionString: server.url });
  try {
    await admin.connect();
    let made = 0;
    const newDatabase = async () => {
      const name = `bench_${++made}`;
      await admin.query(`CREATE DATABASE ${name}`);
      return { url: new URL(`/${name}`, server.url).href, transactions: () => transactionsIn(admin, name) };
    };
    return [await againstGraphile(setting, newDatabase), ...(await transactions(setting, newDatabase))];
  } finally {
    await admin.end();
    await server.stop();
  }
}

async function againstGraphile({ rounds, size }, newDatabase) {
  const turns = size(3_200);
  const inbox = writeInbox(turns, CONVERSATIONS);
  const [other, ours] = await compare(
    Math.min(rounds, 3),
    async () => measureTurns([GRAPHILE, (await newDatabase()).url, inbox, ...AGENT], turns),
    async () => measureTurns(runArgs(inbox, CONVERSATIONS, (await newDatabase()).url), turns),
  );
  const what = `${turns.toLocaleString("en")} turns in ${CONVERSATIONS} conversations on Postgres: speed against graphile-worker`;
  return { what, ours, other, ratio: other.seconds / ours.seconds };
}

/** Each worker runs the same inbox, and so waits for the others' results too. */
async function transactions({ size }, newDatabase) {
  const turns = size(1_000);
  const rows = [];
  for (const [workers, conversations, shape] of [
    [1, 1, "one conversation"],
    [1, turns, "a conversation each"],
    [4, turns, "a conversation each"],
    [8, turns, "a conversation each"],
  ]) {
    const inbox = writeInbox(turns, conversations);
    const database = await newDatabase();
    await Promise.all(
      Array.from({ length: workers }, () => measureTurns(runArgs(inbox, 1, database.url), turns)),
    );
    const count = await database.transactions();
    const what = `Postgres transactions against turns: ${shape}, ${workers} worker${workers > 1 ? "s" : ""} with one slot`;
    rows.push({
      what,
      ours: { count },
      other: { count: turns },
      ratio: count / turns,
      atMost: 4,
      unit: "count",
    });
  }
  return rows;
}

/** The server's own count, with reads, connections and set-up. A connection reports its share when it ends. */
async function transactionsIn(admin, name) {
  while ((await admin.query("SELECT FROM pg_stat_activity WHERE datname = $1", [name])).rowCount > 0)
    await delay(50);
  const text = "SELECT xact_commit + xact_rollback AS count FROM pg_stat_database WHERE datname = $1";
  return Number((await admin.query(text, [name])).rows[0].count);
}
