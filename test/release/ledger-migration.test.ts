import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, readFileSync } from "node:fs";
import { describe, it } from "node:test";
import Database from "better-sqlite3";
import { openLedgerStore } from "../../src/store/open-store.js";
import { digest } from "../../src/store/postgres/sql.js";
import { cluster, query, skip } from "../postgres/cluster.js";
import { newPath } from "../store/stores.js";

const stored = (name) => new URL(`format-1/${name}`, import.meta.url);
const source = (name) => new URL(`../../src/${name}.ts`, import.meta.url).href;
const idOf = (key) => ({ caller: "", sessionId: "s", key });

// What the first release's `serve` leaves when it is killed during a turn. The folder is named to mislead.
const PROCESS = { host: "box", pid: 41, start: "7" };
const AGENT = { host: "box", processes: [{ pid: 42, start: "8" }], folders: ['/"mark":"trace":'] };
const OWNER = JSON.stringify({ id: "one", process: PROCESS, trace: { mark: "tag", ...AGENT } });
const running = (owner) => ({
  state: "running",
  attempt: 1,
  recording: { log: owner, owner, fingerprint: "f", since: 1, whole: true },
  cancelRequested: false,
  loss: null,
});

let databases = 0;
const BACK_ENDS = {
  SQLite: {
    ledgerId: "fe08638ee1e8b7e2b3405d271fac8c9f",
    formatOne() {
      const path = newPath();
      copyFileSync(stored("ledger.db"), path);
      const db = new Database(path);
      db.prepare("INSERT INTO owners VALUES ('one', ?)").run(OWNER);
      db.prepare("INSERT INTO entries VALUES ('', 's', 'one', 'running', 'one', NULL, ?)").run(
        JSON.stringify(running("one")),
      );
      db.close();
      return path;
    },
    opener: `import { LEDGER as kind } from "${source("store/sqlite/migrations")}";
      import { SqliteFile } from "${source("store/sqlite/sqlite-file")}";
      import { systemClock as clock } from "${source("base/clock")}";
      const open = (db, kind) => SqliteFile.open(db, kind, { clock, warn() {} });`,
    formatAndOwner(path) {
      const db = new Database(path);
      const found = db
        .prepare("SELECT user_version, body FROM pragma_user_version, owners WHERE id = 'one'")
        .raw()
        .get();
      db.close();
      return found;
    },
  },
  Postgres: {
    skip,
    ledgerId: "919738f5a8efb4f71fecf7709e684555",
    async formatOne() {
      const name = `ledger_${++databases}`;
      await query((await cluster()).url, `CREATE DATABASE ${name}`);
      const url = new URL(`/${name}?schema=acp_retry_ledger`, (await cluster()).url).href;
      await query(url, readFileSync(stored("postgres.sql"), "utf8"));
      await query(url, "INSERT INTO owners VALUES ('one', $1)", [OWNER]);
      for (const owner of ["one", "dropped"]) {
        const row = [digest("", "s", owner), digest("", "s"), owner, JSON.stringify(running(owner))];
        await query(url, "INSERT INTO entries VALUES ($1, $2, 'running', $3, NULL, $4)", row);
      }
      return url;
    },
    opener: `import { LEDGER_SCHEMA as kind } from "${source("store/postgres/migrations")}";
      import { openSchema as open } from "${source("store/postgres/open-schema")}";`,
    formatAndOwner: async (url) =>
      Object.values(
        (await query(url, "SELECT format, body FROM acp_retry, owners WHERE owners.id = 'one'"))[0],
      ),
  },
};

for (const [name, { skip, ledgerId, formatOne, opener, formatAndOwner }] of Object.entries(BACK_ENDS)) {
  describe(`a ledger of format 1 in ${name}`, { skip }, () => {
    it("is whole after a kill in mid-migration, and then keeps its id, its open turn and its agent", async (t) => {
      const db = await formatOne();
      const program = `${opener}
        const die = () => process.kill(process.pid, "SIGKILL");
        await open(process.argv[1], { ...kind, migrations: [...kind.migrations, die] });`;
      const killed = spawnSync(process.execPath, [
        "--import",
        "tsx",
        "--input-type=module",
        "-e",
        program,
        db,
      ]);
      assert.equal(killed.signal, "SIGKILL", String(killed.stderr));
      assert.deepEqual(await formatAndOwner(db), [1, OWNER]);

      const ledgers = await Promise.all([openLedgerStore(db), openLedgerStore(db)]);
      t.after(() => Promise.all(ledgers.map((ledger) => ledger.close())));
      for (const ledger of ledgers) {
        assert.deepEqual([ledger.id, await ledger.read(idOf("one"))], [ledgerId, running("one")]);
        assert.deepEqual(
          (await ledger.owners()).find(({ id }) => id === "one"),
          { id: "one", process: PROCESS, processRecord: { processTag: "tag", ...AGENT } },
        );
      }
    });
  });
}

it("a turn that format 1 left running in Postgres with no owner is interrupted", { skip }, async (t) => {
  const ledger = await openLedgerStore(await BACK_ENDS.Postgres.formatOne());
  t.after(() => ledger.close());
  const { state, loss, recording } = await ledger.read(idOf("dropped"));
  assert.deepEqual([state, loss.mayGoOn, recording], ["interrupted", true, running("dropped").recording]);
});
