import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { refuse } from "../../src/core/attempts.js";
import { begin, note } from "../../src/core/change.js";
import { send, submission } from "../core/subjects.js";
import { add, change, complete, newPath, openAt, prompts } from "./stores.js";

const POSIX_ONLY = { skip: process.platform === "win32" };

test("only its owner can read a new outbox, its side files or its folder", POSIX_ONLY, async (t) => {
  const umask = process.umask(0);
  t.after(() => process.umask(umask));
  const folder = join(dirname(newPath()), "made", "for it");
  const { store } = await openAt(t, join(folder, "outbox.db"));
  await add(store, prompts("a1"));
  const modes = [".", ...readdirSync(folder)].map((name) => [
    name,
    statSync(join(folder, name)).mode & 0o777,
  ]);
  assert.deepEqual(Object.fromEntries(modes), {
    ".": 0o700,
    "outbox.db": 0o600,
    "outbox.db-shm": 0o600,
    "outbox.db-wal": 0o600,
  });
});

test("pruned text is overwritten, and after a VACUUM no trace of it is left", async (t) => {
  const path = newPath();
  const { store, clock } = await openAt(t, path);
  // Many rows of many sizes, pruned and kept side by side, so that SQLite moves them between pages.
  const keys = Array.from({ length: 600 }, (_, index) => String(index));
  const isKept = (key) => key % 3 === 0;
  const textOf = (key) =>
    (isKept(key) ? "public " : "secret ").repeat(1 + ((key * 37) % (key % 10 ? 60 : 900)));
  await add(
    store,
    keys.map((key) => submission(key, { content: [{ type: "text", text: textOf(key) }] })),
  );
  const changeAll = (decide) => Promise.all(keys.map((key) => change(store, key, (s) => decide(s, key))));
  await changeAll((s, key) =>
    key % 3 === 1 ? refuse(s, { cause: "agent-error", detail: textOf(key) }) : send(s),
  );
  await changeAll((s, key) => ({
    ...note(begin(s), { type: "action", id: "t", kind: "edit", title: textOf(key), status: "granted" }),
    text: textOf(key),
  }));
  await changeAll((s, key) => (key % 3 === 2 ? { ...complete(s), text: textOf(key).repeat(2) } : begin(s)));
  assert.equal(await store.prune(clock.now), 400);
  await store.close();
  assert.deepEqual(readdirSync(dirname(path)), ["outbox.db"]);
  const traces = readFileSync(path, "latin1").split("secret").length - 1;
  const stored =
    keys
      .filter((key) => !isKept(key))
      .map(textOf)
      .join("")
      .split("secret").length - 1;
  assert.ok(traces < stored / 10, `${traces} traces of ${stored} words`);
  new Database(path).exec("VACUUM").close();
  const bytes = readFileSync(path);
  assert.deepEqual([bytes.includes("public"), bytes.includes("secret")], [true, false]);
});
