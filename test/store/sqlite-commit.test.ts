import assert from "node:assert/strict";
import { test } from "node:test";
import Database from "better-sqlite3";
import { AcpRetryError } from "../../src/core/errors.js";
import { OUTBOX } from "../../src/store/sqlite/migrations.js";
import { SqliteFile } from "../../src/store/sqlite/sqlite-file.js";
import { openFile, QUIET } from "./files.js";
import { newPath } from "./stores.js";

/** A note with no such parent gets past its INSERT, and fails at COMMIT. */
const NOTES =
  "CREATE TABLE notes (id INTEGER PRIMARY KEY, parent REFERENCES notes DEFERRABLE INITIALLY DEFERRED, body)";

/** A scratch file, and what another connection can see of it. */
async function scratch(t) {
  const path = newPath();
  const file = await SqliteFile.open(path, { ...OUTBOX, migrations: [NOTES] }, QUIET);
  const witness = new Database(path);
  t.after(() => {
    witness.close();
    return file.close();
  });
  const insert = (id, parent = null, body = null) =>
    file.sql("INSERT INTO notes VALUES (?, ?, ?)").run(id, parent, body).lastInsertRowid;
  return {
    file,
    insert,
    write: (...row) => file.write(() => insert(...row)),
    committed: () => witness.prepare("SELECT id FROM notes").pluck().all(),
  };
}

const outcomes = async (writes) =>
  (await Promise.allSettled(writes)).map(({ value, reason }) => value ?? reason.code);

test("the writes of one turn of the event loop share one COMMIT, and each gets its own result", async (t) => {
  const { write, file } = await scratch(t);
  const ids = Array.from({ length: 100 }, (_, index) => index + 1);
  assert.deepEqual(await Promise.all(ids.map((id) => write(id))), ids);
  assert.equal(file.identity.commits, 1);
});

test("no write resolves before another connection can see it", async (t) => {
  const { write, committed } = await scratch(t);
  const seen = await Promise.all([write(1).then(committed), write(2).then(committed)]);
  assert.deepEqual(seen, [
    [1, 2],
    [1, 2],
  ]);
});

test("a refused write is undone, and its neighbours are not", async (t) => {
  const { write, file, insert, committed } = await scratch(t);
  const refused = () => {
    insert(2);
    throw new AcpRetryError("wrong-state", "refused halfway");
  };
  assert.deepEqual(await outcomes([write(1), file.write(refused), write(3)]), [1, "wrong-state", 3]);
  assert.deepEqual(committed(), [1, 3]);
});

test("a failed COMMIT rejects every write of its group, and the next group starts clean", async (t) => {
  const { write, committed } = await scratch(t);
  const writes = [write(1), write(2, 99), write(3)];
  assert.deepEqual(await outcomes(writes), Array(3).fill("store-failed"));
  await assert.rejects(writes[0], /FOREIGN KEY/);
  await write(4);
  assert.deepEqual(committed(), [4]);
});

test("a full database rejects every write of its group, and keeps none", async (t) => {
  const { file, write, committed } = await scratch(t);
  await file.read(() => file.sql("PRAGMA max_page_count = 10").get());
  const writes = [write(1), write(2, null, Buffer.alloc(100_000)), write(3)];
  assert.deepEqual(await outcomes(writes), Array(3).fill("store-failed"));
  assert.deepEqual(committed(), []);
});

test("close commits the writes that are waiting, and refuses later ones", async (t) => {
  const path = newPath();
  const { file, note, notes } = await openFile(t, path);
  await Promise.all([note("a1"), file.close()]);
  await assert.rejects(note("a2"), { code: "closed" });
  await assert.rejects(notes(), { code: "closed" });
  assert.deepEqual(await (await openFile(t, path)).notes(), ["a1"]);
});

test("every connection, not only the first, logs ahead and syncs each commit", async (t) => {
  const path = newPath();
  const FULL = 2;
  for (const opening of ["create", "reopen"]) {
    const { file } = await openFile(t, path);
    const modes = await file.read(() =>
      ["journal_mode", "synchronous"].map((name) => file.sql(`PRAGMA ${name}`).pluck().get()),
    );
    await file.close();
    assert.deepEqual(modes, ["wal", FULL], opening);
  }
});
