import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, it } from "node:test";
import { fence } from "../../src/core/ledger.js";
import { acceptRestored, backUp, markRestored } from "../../src/store/backups.js";
import { refuseRestored } from "../../src/store/identity.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { OUTBOX_SCHEMA } from "../../src/store/postgres/migrations.js";
import { openSchema } from "../../src/store/postgres/open-schema.js";
import { cluster, newUrl, query, skip } from "../postgres/cluster.js";
import { openFile, QUIET } from "./files.js";
import { newPath } from "./stores.js";

const idOf = (key) => ({ caller: "", sessionId: "s", key });

const BACK_ENDS = {
  SQLite: {
    newDb: newPath,
    restore: ({ path }, db) => copyFileSync(path, db),
    open: async (t, db) => (await openFile(t, db)).file,
  },
  Postgres: {
    skip,
    newDb: newUrl,
    /** Runs the very command that the user is told to type. */
    async restore({ path, restore }) {
      const command = restore.split("run: ")[1].replace("BACKUP", path);
      const env = { ...process.env, PGPASSWORD: (await cluster()).password };
      execFileSync("sh", ["-c", command], { env, stdio: "pipe" });
    },
    open: (_t, db) => openSchema(db, OUTBOX_SCHEMA, () => {}),
  },
};

for (const [name, { skip, newDb, restore, open }] of Object.entries(BACK_ENDS)) {
  describe(`a backup of ${name}`, { skip }, () => {
    async function identityOf(t, db) {
      const store = await open(t, db);
      return store.currentIdentity().finally(() => store.close());
    }

    it("gives an outbox that is refused until the user accepts it, each time it is put back", async (t) => {
      const db = await newDb();
      const original = await identityOf(t, db);
      const backup = await backUp(db, newPath(), QUIET);
      assert.deepEqual([backup.kind, statSync(backup.path).mode & 0o777], ["outbox", 0o600]);
      assert.deepEqual(await identityOf(t, db), original);
      for (let time = 0; time < 2; time++) {
        await restore(backup, db);
        const restored = await identityOf(t, db);
        assert.notEqual(restored.id, original.id);
        assert.throws(() => refuseRestored(restored, "db"), {
          code: "store-refused",
          message: /restored copy/,
        });
        await acceptRestored(db, QUIET);
        assert.equal((await identityOf(t, db)).restoredAt, null);
      }
    });

    it("taken from a ledger in use has its entries, and a new id each time it is put back", async () => {
      const db = await newDb();
      const ledger = await openLedgerStore(db);
      await ledger.change(idOf("early"), (entry) => fence(entry, 1));
      const backup = await backUp(db, newPath(), QUIET);
      await ledger.change(idOf("late"), (entry) => fence(entry, 1));
      await ledger.close();
      const ids = new Set([ledger.id]);
      const warnings = [];
      for (let time = 0; time < 2; time++) {
        await restore(backup, db);
        for (let opening = 0; opening < 2; opening++) {
          const again = await openLedgerStore(db, (message) => warnings.push(message));
          const [early, late] = [await again.read(idOf("early")), await again.read(idOf("late"))];
          await again.close();
          assert.deepEqual([early.attempt, late.attempt], [1, 0]);
          ids.add(again.id);
        }
      }
      assert.deepEqual([backup.kind, ids.size, warnings.length], ["ledger", 3, 2]);
      assert.match(warnings[0], /is a copy.*new id/);
    });

    it("replaces no file, and creates no store", async (t) => {
      const [db, to] = [await newDb(), newPath()];
      await acceptRestored(db, QUIET);
      await assert.rejects(markRestored(db, QUIET), { code: "bad-input" });
      await assert.rejects(backUp(db, to, QUIET), { code: "bad-input", message: /no outbox or ledger/ });
      assert.deepEqual(readdirSync(dirname(to)), []);
      await identityOf(t, db);
      writeFileSync(to, "theirs");
      await assert.rejects(backUp(db, to, QUIET), { code: "bad-input", message: /exists/ });
      assert.equal(readFileSync(to, "utf8"), "theirs");
    });

    it("that was made by other means is marked on the user's word", async (t) => {
      const [outbox, db] = [await newDb(), await newDb()];
      await identityOf(t, outbox);
      await markRestored(outbox, QUIET);
      assert.notEqual((await identityOf(t, outbox)).restoredAt, null);
      const ledger = await openLedgerStore(db);
      t.after(() => ledger.close());
      await markRestored(db, QUIET, "ledger");
      await assert.rejects(
        ledger.change(idOf("k"), (entry) => fence(entry, 1)),
        { code: "store-refused" },
      );
      assert.match((await ledger.refused).message, /Start it again/);
    });
  });
}

it("a plain copy of a ledger's file that is put back gets a new id", async () => {
  const [db, copy] = [newPath(), newPath()];
  const idAfterWriting = async (key) => {
    const ledger = await openLedgerStore(db);
    await ledger.change(idOf(key), (entry) => fence(entry, 1));
    await ledger.close();
    return ledger.id;
  };
  const id = await idAfterWriting("early");
  copyFileSync(db, copy);
  assert.equal(await idAfterWriting("late"), id);
  copyFileSync(copy, db);
  assert.notEqual(await idAfterWriting("later"), id);
});

it("a backup that is copied over a crashed outbox is not mixed with the log that the crash left", async (t) => {
  const [live, crashed] = [newPath(), newPath()];
  const { note } = await openFile(t, live);
  await note("early");
  const backup = await backUp(live, newPath(), QUIET);
  await note("late");
  for (const part of ["-wal", "-shm"]) execFileSync("cp", [live + part, crashed + part]);
  copyFileSync(backup.path, crashed);
  const { file, notes } = await openFile(t, crashed);
  assert.deepEqual([await notes(), file.identity.restoredAt === null], [["early"], false]);
});

it("upkeep of Postgres is not taken for a restore", { skip }, async (t) => {
  const url = await newUrl();
  const ledger = await openLedgerStore(url);
  t.after(() => ledger.close());
  for (const upkeep of [
    "VACUUM FREEZE acp_retry",
    "VACUUM FULL acp_retry",
    "CLUSTER acp_retry USING acp_retry_pkey",
  ]) {
    await query(url, upkeep);
    assert.equal((await ledger.change(idOf(upkeep), (entry) => fence(entry, 1))).attempt, 1);
  }
});
