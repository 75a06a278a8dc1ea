import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { OUTBOX } from "../../src/store/sqlite/migrations.js";
import { SqliteFile } from "../../src/store/sqlite/sqlite-file.js";
import { openFile, QUIET } from "./files.js";
import { newPath } from "./stores.js";

const WAL = "PRAGMA journal_mode = WAL;";
const THEIRS = "CREATE TABLE orders (body); INSERT INTO orders VALUES ('theirs');";
const NEWER = `${WAL} PRAGMA application_id = ${OUTBOX.applicationId}; PRAGMA user_version = ${OUTBOX.migrations.length + 1};`;
/** More than the cache holds, so that the file is written and its journal is needed. */
const HALF_DONE = "PRAGMA cache_size = 1; BEGIN; INSERT INTO orders VALUES (zeroblob(200000));";

const database = (sql) => (path) => new Database(path).exec(sql).close();

/** The files as a crash would leave them: copies, made while the database is open. */
const crashed = (sql, suffixes) => (path) => {
  const db = new Database(newPath()).exec(sql);
  for (const suffix of ["", ...suffixes]) copyFileSync(db.name + suffix, path + suffix);
  db.close();
};

/** Each name in the folder, with a digest of its bytes. A -shm file is an index that any reader rebuilds. */
function snapshot(folder) {
  const entries = readdirSync(folder, { recursive: true }).map((name) => {
    const path = join(folder, name);
    const hasData = statSync(path).isFile() && !name.endsWith("-shm");
    return [name, hasData ? createHash("sha256").update(readFileSync(path)).digest("hex") : null];
  });
  return Object.fromEntries(entries);
}

async function refuse(make, message = /is not an acp-retry outbox/) {
  const path = newPath();
  make(path);
  const before = snapshot(dirname(path));
  await assert.rejects(SqliteFile.open(path, OUTBOX, QUIET), { code: "store-refused", message });
  return { before, after: snapshot(dirname(path)) };
}

for (const [what, make, message] of [
  ["a newer format", database(NEWER), /newer acp-retry/],
  ["a newer format that is still in its log", crashed(NEWER, ["-wal", "-shm"]), /newer acp-retry/],
  ["another program's database", database(THEIRS)],
  ["another program's empty database", database("PRAGMA application_id = 7")],
  ["another program's database with our format number", database(`${THEIRS} PRAGMA user_version = 1`)],
  ["another program's WAL database", database(WAL + THEIRS)],
  ["another program's database with a left-over log", crashed(WAL + THEIRS, ["-wal", "-shm"])],
  ["another program's database with a left-over journal", crashed(THEIRS + HALF_DONE, ["-journal"])],
  ["a text file", (path) => writeFileSync(path, '{"key": "a", "prompt": "an inbox"}\n'.repeat(200))],
  ["a tiny file", (path) => writeFileSync(path, "x")],
  ["a folder", (path) => mkdirSync(path)],
]) {
  test(`${what} is refused untouched`, async () => {
    const { before, after } = await refuse(make, message);
    assert.deepEqual(after, before);
  });
}

test("a log that was left without its index is refused, and gains at most the index", async () => {
  const { before, after } = await refuse(crashed(WAL + THEIRS, ["-wal"]));
  assert.deepEqual({ ...after, "outbox.db-shm": null }, { ...before, "outbox.db-shm": null });
});

for (const [what, make] of [
  ["an empty file", (path) => writeFileSync(path, "")],
  [
    "a file whose creation was cut short before its tables",
    crashed(`${WAL} SELECT * FROM sqlite_schema`, ["-wal"]),
  ],
]) {
  test(`${what} becomes an outbox`, async (t) => {
    const path = newPath();
    make(path);
    const { note, notes } = await openFile(t, path);
    await note("a1");
    assert.deepEqual(await notes(), ["a1"]);
  });
}

test("a path that cannot be created fails with its name", async () => {
  const file = newPath();
  writeFileSync(file, "");
  await assert.rejects(SqliteFile.open(join(file, "inner.db"), OUTBOX, QUIET), {
    code: "store-failed",
    message: /inner\.db/,
  });
});
