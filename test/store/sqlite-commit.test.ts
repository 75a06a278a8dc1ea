import assert from "node:assert/strict";
import { test } from "node:test";
import Database from "better-sqlite3";
import { AcpRetryError } from "../../src/core/errors.js";
import { GroupCommit } from "../../src/store/sqlite/group-commit.js";
import { OUTBOX } from "../../src/store/sqlite/migrations.js";
import { openDatabase } from "../../src/store/sqlite/open-database.js";
import { allKeys, newPath, openAt, prompts } from "./stores.js";

/** A group commit on a scratch file, the SQL that it ran, and what another connection can see. */
function scratch(t) {
  const path = newPath();
  const ran = [];
  const db = new Database(path, { verbose: (sql) => ran.push(sql) });
  db.pragma("journal_mode = WAL");
  // A note with no such parent gets past its INSERT, and fails at COMMIT.
  db.exec(
    "CREATE TABLE notes (id INTEGER PRIMARY KEY, parent REFERENCES notes DEFERRABLE INITIALLY DEFERRED, body)",
  );
  const witness = new Database(path);
  t.after(() => {
    witness.close();
    db.close();
  });
  const commits = new GroupCommit(db);
  const insert = (id, parent = null, body = null) =>
    db.prepare("INSERT INTO notes VALUES (?, ?, ?)").run(id, parent, body).lastInsertRowid;
  return {
    db,
    ran,
    commits,
    insert,
    write: (...row) => commits.write(() => insert(...row)),
    committed: () => witness.prepare("SELECT id FROM notes").pluck().all(),
  };
}

const outcomes = async (writes) =>
  (await Promise.allSettled(writes)).map(({ value, reason }) => value ?? reason.code);

test("the writes of one turn of the event loop share one COMMIT, and each gets its own result", async (t) => {
  const { write, ran } = scratch(t);
  const ids = Array.from({ length: 100 }, (_, index) => index + 1);
  assert.deepEqual(await Promise.all(ids.map((id) => write(id))), ids);
  assert.equal(ran.filter((sql) => sql === "COMMIT").length, 1);
});

test("no write resolves before another connection can see it", async (t) => {
  const { write, committed } = scratch(t);
  const seen = await Promise.all([write(1).then(committed), write(2).then(committed)]);
  assert.deepEqual(seen, [
    [1, 2],
    [1, 2],
  ]);
});

test("a refused write is undone, and its neighbours are not", async (t) => {
  const { write, commits, insert, committed } = scratch(t);
  const refused = () => {
    insert(2);
    throw new AcpRetryError("wrong-state", "refused halfway");
  };
  assert.deepEqual(await outcomes([write(1), commits.write(refused), write(3)]), [1, "wrong-state", 3]);
  assert.deepEqual(committed(), [1, 3]);
});

test("a failed COMMIT rejects every write of its group, and the next group starts clean", async (t) => {
  const { write, committed, ran } = scratch(t);
  assert.deepEqual(await outcomes([write(1), write(2, 99), write(3)]), Array(3).fill("store-failed"));
  assert.ok(ran.includes("COMMIT"));
  await write(4);
  assert.deepEqual(committed(), [4]);
});

test("a full database rejects every write of its group, and keeps none", async (t) => {
  const { db, write, committed } = scratch(t);
  db.pragma("max_page_count = 10");
  const writes = [write(1), write(2, null, Buffer.alloc(100_000)), write(3)];
  assert.deepEqual(await outcomes(writes), Array(3).fill("store-failed"));
  assert.deepEqual(committed(), []);
});

test("close commits the writes that are waiting, and refuses later ones", async (t) => {
  const path = newPath();
  const { store } = await openAt(t, path);
  await Promise.all([store.addPrompts(prompts("a1")), store.close()]);
  await assert.rejects(store.addPrompts(prompts("a2")), { code: "closed" });
  await assert.rejects(store.read("a1"), { code: "closed" });
  assert.deepEqual(await allKeys((await openAt(t, path)).store), ["a1"]);
});

test("every connection, not only the first, logs ahead and syncs each commit", async () => {
  const path = newPath();
  const FULL = 2;
  for (const opening of ["create", "reopen"]) {
    const db = await openDatabase(path, OUTBOX);
    const modes = ["journal_mode", "synchronous"].map((name) => db.pragma(name, { simple: true }));
    db.close();
    assert.deepEqual(modes, ["wal", FULL], opening);
  }
});
