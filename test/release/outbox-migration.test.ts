// The first release's outboxes in format-1/, changed by SQL into what a kill or a long answer leaves in them.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, readFileSync } from "node:fs";
import { describe, it } from "node:test";
import Database from "better-sqlite3";
import { MAX_TEXT } from "../../src/core/limits.js";
import { ownHost } from "../../src/process/host.js";
import { LONGEST_TEXT_BYTES, TEXT_CUT } from "../../src/store/rules.js";
import { submission } from "../core/subjects.js";
import { cluster, query, skip } from "../postgres/cluster.js";
import { rig } from "../rig/rig.js";
import { change, joinRun, list, newPath, nextKey, openAt, read, timeline } from "../store/stores.js";

const stored = (name) => new URL(`format-1/${name}`, import.meta.url);
const source = (name) => new URL(`../../src/${name}.ts`, import.meta.url).href;

const RECORD = { host: "box", processes: [{ pid: 42, start: "8" }], folders: ['/"mark":"trace":'] };
const PAUSE = { cause: "session-lost", detail: '"obstacle": "type":"trouble"' };
const PAUSE_BOB = `UPDATE conversations SET parked_by = 7,
  body = replace(body, '"obstacle":null', '"obstacle":${JSON.stringify(PAUSE)}') WHERE body LIKE '%"bob"%'`;
const NAME_IN_NFD = "café".normalize("NFD");

let databases = 0;
const BACK_ENDS = {
  SQLite: {
    formatOne() {
      const path = newPath();
      copyFileSync(stored("outbox.db"), path);
      return path;
    },
    async sql(path, text) {
      const db = new Database(path);
      const statement = db.prepare(text);
      const rows = statement.reader ? statement.all() : statement.run();
      db.close();
      return rows;
    },
    format: "SELECT user_version AS format FROM pragma_user_version",
    addAgent: `INSERT INTO agents VALUES ('tag', 1, '${JSON.stringify({ mark: "tag", ...RECORD })}')`,
    addRun: (process) =>
      `INSERT INTO runs VALUES (9, '${JSON.stringify(process)}', 'agent', ${Date.now() * 2})`,
    rename: `UPDATE prompts SET key = '${NAME_IN_NFD}' WHERE key = 'rejected'`,
    lengthen: `UPDATE answers SET text = printf('%.*c', ${LONGEST_TEXT_BYTES + 1}, 'x') WHERE position = 2`,
    opener: `import { OUTBOX as kind } from "${source("store/sqlite/migrations")}";
      import { SqliteFile } from "${source("store/sqlite/sqlite-file")}";
      import { systemClock as clock } from "${source("base/clock")}";
      const open = (db, kind) => SqliteFile.open(db, kind, { clock, warn() {} });`,
  },
  Postgres: {
    skip,
    async formatOne() {
      const name = `outbox_${++databases}`;
      await query((await cluster()).url, `CREATE DATABASE ${name}`);
      const url = new URL(`/${name}?schema=acp_retry`, (await cluster()).url).href;
      await query(url, readFileSync(stored("postgres.sql"), "utf8"));
      return url;
    },
    sql: query,
    format: "SELECT format FROM acp_retry",
    addAgent: `INSERT INTO agents VALUES ('tag', '${JSON.stringify({ mark: "tag", run: 1, trace: { mark: "tag", ...RECORD } })}')`,
    addRun: (process) =>
      `INSERT INTO runs (body, renewed_at, lease_ms) VALUES ('${JSON.stringify({ process })}', now(), 1000000)`,
    rename: `UPDATE prompts SET body = replace(body, '"key":"rejected"', '"key":"${NAME_IN_NFD}"')`,
    lengthen: `UPDATE answers SET answer = '"' || repeat('x', ${LONGEST_TEXT_BYTES}) || '"' WHERE position = 2`,
    opener: `import { OUTBOX_SCHEMA as kind } from "${source("store/postgres/migrations")}";
      import { openSchema } from "${source("store/postgres/open-schema")}";
      const open = (db, kind) => openSchema(db, kind, () => {});`,
  },
};

for (const [name, { skip, formatOne, sql, ...back }] of Object.entries(BACK_ENDS)) {
  describe(`migrating an outbox on ${name}`, { skip }, () => {
    it("keeps failures, pauses, open turns, agents and spellings, also after a kill in mid-migration", async (t) => {
      const db = await formatOne();
      for (const text of [PAUSE_BOB, back.addAgent, back.rename]) await sql(db, text);
      const dying = `${back.opener}
        const die = () => process.kill(process.pid, "SIGKILL");
        await open(process.argv[1], { ...kind, migrations: [...kind.migrations, die] });`;
      const { signal } = spawnSync(process.execPath, [
        "--import",
        "tsx",
        "--input-type=module",
        "-e",
        dying,
        db,
      ]);
      assert.deepEqual([signal, await sql(db, back.format)], ["SIGKILL", [{ format: 1 }]]);

      const { store } = await openAt(t, db);
      const { prompt, conversation } = await read(store, "held");
      assert.deepEqual([conversation.pauseReason, conversation.pausedBy], [PAUSE, 7]);
      assert.equal(conversation.session.wasLost, true);
      assert.equal(conversation.openTurn.ref.key, prompt.attempts[0].key);
      const events = await timeline(store, "held");
      assert.deepEqual(
        events.filter(({ type }) => type === "stored"),
        [events[0]],
      );
      assert.equal(events.findLast(({ type }) => type === "failure").detail, prompt.failure.detail);
      assert.deepEqual(await store.agents(), [
        { processTag: "tag", worker: 1, processRecord: { processTag: "tag", ...RECORD } },
      ]);
      await assert.rejects(store.add([submission(NAME_IN_NFD.normalize("NFC"))]), /another Unicode form/);
      assert.doesNotMatch(JSON.stringify(await list(store)), /[{,]"(trouble|obstacle|parkedBy)":/);

      const worker = await joinRun(store, "agent", true);
      assert.ok(worker > 1, "the ids of workers go on from those of format 1");
      assert.equal(await nextKey(store, worker), null);
      await change(store, "held", (s) => ({
        ...s,
        conversation: { ...s.conversation, pausedBy: null },
        events: [],
      }));
      assert.equal(await nextKey(store, worker), "held");
    });

    it("waits for a worker of the first release that still runs on this host", async (t) => {
      const db = await formatOne();
      await sql(db, back.addRun({ host: ownHost(), pid: process.ppid, start: "" }));
      await assert.rejects(openAt(t, db), { code: "store-refused", message: /an older acp-retry/ });
      assert.deepEqual(await sql(db, back.format), [{ format: 1 }]);
    });

    it("shows the start of an answer that is too long for the heap", async (t) => {
      const db = await formatOne();
      await sql(db, back.lengthen);
      const args = ["show", "completed", "--db", db, "--format", "json"];
      const { code, stderr, lines } = await rig(t).start(args, { node: ["--max-old-space-size=256"] }).done;
      assert.equal(code, 0, stderr);
      const { text } = lines()[0];
      assert.ok(text.endsWith(`x${TEXT_CUT}`) && text.length >= MAX_TEXT);
    });
  });
}
