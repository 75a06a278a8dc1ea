import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { openStore } from "../../src/store/open-store.js";
import { add, allKeys, content, newPath, openAt, prompts, QUIET } from "./stores.js";

const WRITER = fileURLToPath(new URL("writer.ts", import.meta.url));

async function startWriter(t, name, count) {
  const child = spawn(process.execPath, ["--import", "tsx", WRITER, name, String(count)], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  t.after(() => child.kill("SIGKILL"));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  /** The lines before `last`. With undefined, all that are left. */
  async function readUntil(last) {
    const read = [];
    for (let line = await lines.next(); line.value !== last; line = await lines.next()) {
      assert.ok(!line.done, `the writer ended before "${last}"`);
      read.push(line.value);
    }
    return read;
  }
  await readUntil("ready");
  return { child, readUntil };
}

test("processes that create and write one new file at once store every key, each once", async (t) => {
  const names = ["a", "b", "c", "d"];
  const count = 5;
  const writers = await Promise.all(names.map((name) => startWriter(t, name, count)));
  for (let round = 0; round < 10; round++) {
    const path = newPath();
    for (const { child } of writers) child.stdin.write(`${path}\n`);
    const reported = await Promise.all(writers.map(({ readUntil }) => readUntil("closed")));
    const stored = await allKeys((await openAt(t, path)).store);
    assert.equal(stored.length, (names.length + 1) * count);
    assert.deepEqual(reported.flat().sort(), stored.toSorted());
    for (const own of reported)
      assert.deepEqual(
        stored.filter((key) => own.includes(key)),
        own,
      );
  }
});

test("a writer that is killed mid-stream loses nothing that it reported, and leaves no half batch", async (t) => {
  const path = newPath();
  const { child, readUntil } = await startWriter(t, "a", Number.POSITIVE_INFINITY);
  child.stdin.write(`${path}\n`);
  const reported = [...(await readUntil("a-50")), "a-50"];
  child.kill("SIGKILL");
  await once(child, "exit");
  reported.push(...(await readUntil(undefined)));

  const { store } = await openAt(t, path);
  const stored = await allKeys(store);
  assert.deepEqual(stored.slice(0, reported.length), reported);
  assert.match(stored.at(-1), /^shared-/);
  for (const key of stored) assert.equal((await content(store, key))[0].text, `text of ${key}`);
  const db = new Database(path, { readonly: true });
  t.after(() => db.close());
  assert.equal(db.pragma("integrity_check", { simple: true }), "ok");
});

test("a store notices another connection's writes once, and not its own", async (t) => {
  const path = newPath();
  let fire: () => Promise<void>;
  const after = (_ms, poll) => {
    fire = poll;
    return () => {};
  };
  const store = await openStore(path, { ...QUIET, clock: { ...QUIET.clock, after } });
  t.after(() => store.close());
  const { store: other } = await openAt(t, path);
  let heard = 0;
  store.watch("work", () => heard++);
  const hears = async () => {
    heard = 0;
    await fire();
    return heard;
  };
  await hears();
  await add(store, prompts("a1"));
  assert.equal(await hears(), 0);
  await add(other, prompts("a2"));
  assert.deepEqual([await hears(), await hears()], [1, 0]);
});
