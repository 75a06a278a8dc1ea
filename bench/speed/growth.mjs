// What a larger inbox, and a fuller store, cost.
import assert from "node:assert/strict";
import Database from "better-sqlite3";
import { AGENT, CLI, compare, freshPath, measure, measureTurns, runArgs, writeInbox } from "./measure.mjs";

/** The exit code of a run that leaves prompts held. */
const HELD = 6;

export async function inbox({ rounds, size }) {
  const [small, large] = await compare(
    Math.min(rounds, 3),
    ...[size(10_000), size(100_000)].map((prompts) => {
      const path = writeInbox(prompts, 32, (at) => `Refund order ${at}. `.padEnd(2_048, "x"));
      return () => measureTurns(runArgs(path, 32), prompts);
    }),
  );
  const what = `${size(100_000).toLocaleString("en")} prompts of 2 KB against a tenth of them`;
  const both = { ours: large, other: small };
  return [
    { ...both, what: `${what}: time`, ratio: large.seconds / small.seconds, atMost: 12 },
    {
      ...both,
      what: `${what}: peak memory`,
      ratio: large.megabytes / small.megabytes,
      atMost: 1.5,
      unit: "megabytes",
    },
  ];
}

/** Copies the store's one finished prompt, with all its rows, each time into a conversation of its own. */
function multiply(path, records) {
  const db = new Database(path);
  db.exec(`CREATE TEMP TABLE copies AS
    WITH RECURSIVE n(at) AS (SELECT 2 UNION ALL SELECT at + 1 FROM n WHERE at < ${records}) SELECT at FROM n`);
  const changed = { position: "at", key: "'copy-' || at", conversation_id: "'c:copy-' || at" };
  const copy = (table, own = {}) => {
    const columns = db
      .pragma(`table_info(${table})`)
      .map(({ name }) => own[name] ?? changed[name] ?? `one."${name}"`);
    db.exec(`CREATE TEMP TABLE one AS SELECT * FROM ${table};
      INSERT INTO ${table} SELECT ${columns} FROM copies CROSS JOIN one; DROP TABLE one`);
  };
  db.transaction(() => {
    const { key, conversation_id: id } = changed;
    copy("prompts", { body: `json_set(body, '$.position', at, '$.key', ${key}, '$.conversationId', ${id})` });
    for (const table of ["contents", "timeline"]) copy(table);
    copy("texts", { number: "NULL" });
    copy("conversations", { id, body: `json_set(body, '$.id', ${id})` });
  })();
  db.close();
}

export async function store({ rounds, size }) {
  const records = size(1_000_000);
  const [empty, full] = [freshPath("empty.db"), freshPath("full.db")];
  await measure(runArgs(writeInbox(0, 1), 1, empty));
  await measure(runArgs(writeInbox(1, 1), 1, full));
  multiply(full, records);
  assert.equal((await measure([CLI, "status", "--db", full])).stdout, `${records} completed.\n`);
  const library = JSON.stringify(new URL("../../dist/index.js", import.meta.url));
  let sends = 0;
  const commands = {
    opening: (db) => [
      "--input-type=module",
      "-e",
      `import { openOutbox } from ${library}; await (await openOutbox({ db: process.argv[1] })).close()`,
      db,
    ],
    "`status`": (db) => [CLI, "status", "--db", db],
    "`send`, delivered": (db) => [
      CLI,
      "send",
      "--key",
      `new-${++sends}`,
      "hello",
      "--db",
      db,
      "--",
      ...AGENT,
    ],
  };
  const rows = [];
  for (const [name, argsFor] of Object.entries(commands)) {
    const [other, ours] = await compare(rounds, ...[empty, full].map((db) => () => measure(argsFor(db))));
    const what = `${records.toLocaleString("en")} finished records against none: ${name}`;
    rows.push({ what, ours, other, ratio: ours.seconds / other.seconds, atMost: 2 });
  }
  return rows;
}

/** Each prompt has a session of its own, and its turn stops early, so that it is held. */
export async function holds({ rounds, size }) {
  const holding = (prompts, concurrency) => {
    const path = writeInbox(prompts, prompts, () => "stop early");
    return async () => {
      const measured = await measure(runArgs(path, concurrency), HELD);
      assert.equal(measured.stdout.split('"state":"interrupted"').length - 1, prompts);
      return measured;
    };
  };
  const [few, many] = [size(1_000), size(10_000)];
  const [small, large, atOnce] = await compare(
    Math.min(rounds, 3),
    holding(few, 32),
    holding(many, 32),
    holding(few, few),
  );
  return [
    {
      what: `Holding ${many.toLocaleString("en")} prompts against a tenth of them: CPU`,
      ours: { seconds: large.cpu },
      other: { seconds: small.cpu },
      ratio: large.cpu / small.cpu,
      atMost: 12,
    },
    {
      what: `Holding ${few.toLocaleString("en")} prompts at once against 32 at a time: peak memory`,
      ours: atOnce,
      other: small,
      ratio: atOnce.megabytes / small.megabytes,
      atMost: 2,
      unit: "megabytes",
    },
  ];
}
