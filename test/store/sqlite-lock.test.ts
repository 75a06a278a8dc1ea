import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { systemClock } from "../../src/base/clock.js";
import { openFile } from "./files.js";
import { newPath } from "./stores.js";

/** Every pause ends at once, and counts as a second. */
function hurriedClock() {
  let now = 0;
  const after = (_ms, fire) => {
    now += 1_000;
    const timer = setImmediate(fire);
    return () => clearImmediate(timer);
  };
  return { ...systemClock, monotonic: () => now, after };
}

async function frozenWithTheLock(t, path) {
  const program = `new (require("better-sqlite3"))(process.argv[1]).exec("BEGIN IMMEDIATE");
    require("fs").writeSync(1, "locked");
    process.kill(process.pid, "SIGSTOP");`;
  const child = spawn(process.execPath, ["-e", program, path], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill("SIGKILL"));
  await once(child.stdout, "data");
  return { child, name: process.platform === "linux" ? `process ${child.pid}` : "another process" };
}

test("a frozen holder of the write lock is named, and the wait for it ends", async (t) => {
  const path = newPath();
  const { note, notes, warnings } = await openFile(t, path, hurriedClock());
  await note("a");
  const { child, name } = await frozenWithTheLock(t, path);
  await assert.rejects(note("b"), {
    code: "store-failed",
    message: new RegExp(`${name} has held its write lock for 30 s`),
  });
  assert.match(warnings.join("\n"), new RegExp(`^${name} holds the write lock.*30 s\\.$`));
  assert.deepEqual(await (await openFile(t, path)).notes(), ["a"]);
  child.kill("SIGKILL");
  await once(child, "exit");
  await note("c");
  assert.deepEqual(await notes(), ["a", "c"]);
});

test("a write goes through if the holder lets go before the deadline", async (t) => {
  const path = newPath();
  const { note, notes } = await openFile(t, path);
  const { child } = await frozenWithTheLock(t, path);
  const written = note("a");
  await new Promise(setImmediate);
  assert.deepEqual(await notes(), []);
  child.kill("SIGKILL");
  await written;
  assert.deepEqual(await notes(), ["a"]);
});
