// A store's folder can be deleted at any moment, also while a process is opening the store or writing it back.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  closeSync,
  futimesSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { it } from "node:test";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { systemClock } from "../../src/base/clock.js";
import { fence } from "../../src/core/ledger.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { connect } from "../../src/store/sqlite/connect.js";
import { OUTBOX } from "../../src/store/sqlite/migrations.js";
import { openFile, QUIET } from "./files.js";
import { add, allKeys, newPath, openAt, prompts } from "./stores.js";

const WRITER = fileURLToPath(new URL("writer.ts", import.meta.url));
const PAGE_BYTES = 4_096;
const loseFolder = (path) => rmSync(dirname(path), { recursive: true });
const idOf = (key) => ({ caller: "", sessionId: "s", key });

it("a ledger that loses its folder before its first write is written back with that write", async (t) => {
  const path = newPath();
  const ledger = await openLedgerStore(path);
  t.after(() => ledger.close());
  loseFolder(path);
  await ledger.change(idOf("a"), (entry) => fence(entry, 1));
  const again = await openLedgerStore(path);
  t.after(() => again.close());
  assert.deepEqual([again.id, (await again.read(idOf("a"))).attempt], [ledger.id, 1]);
});

it("a process that waits to open a file which is then deleted leaves the next store's log alone", async (t) => {
  const path = newPath();
  writeFileSync(path, "");
  // Another process is looking at the new file, so it cannot be switched to WAL mode yet.
  const reader = new Database(path);
  t.after(() => reader.close());
  reader.exec("BEGIN; SELECT * FROM sqlite_schema");
  let onWait: (goOn: () => void) => void;
  const waits = new Promise<() => void>((resolve) => {
    onWait = resolve;
  });
  let hasWaited = false;
  const after = (ms, fire) => {
    if (hasWaited) return systemClock.after(ms, fire);
    hasWaited = true;
    onWait(fire);
    return () => {};
  };
  const opening = openFile(t, path, { ...systemClock, after });
  const goOn = await waits;
  loseFolder(path);
  reader.close();
  const first = await openFile(t, path);
  await first.note("a");
  goOn();
  const second = await opening;
  await second.note("b");
  await first.note("c");
  assert.deepEqual(await second.notes(), ["a", "b", "c"]);
  assert.deepEqual([first.warnings, second.warnings], [[], []]);
});

it("a late first checkpoint of the file that a store was written back to is not taken for a copy", async (t) => {
  const path = newPath();
  const [one, two] = [await openFile(t, path), await openFile(t, path)];
  await one.note("a");
  loseFolder(path);
  const blank = await connect(path, OUTBOX, QUIET);
  const main = openSync(path, "r+");
  t.after(() => {
    blank.close();
    closeSync(main);
  });
  const page = Buffer.alloc(PAGE_BYTES);
  readSync(main, page, 0, PAGE_BYTES, PAGE_BYTES);
  assert.match(page.toString("latin1"), /"commits":0/);
  await one.note("b");
  await one.file.close();
  // The blank store's stamp reaches the main file only after the second process has followed the first.
  writeSync(main, Buffer.alloc(PAGE_BYTES), 0, PAGE_BYTES, PAGE_BYTES);
  await two.note("c");
  writeSync(main, page, 0, PAGE_BYTES, PAGE_BYTES);
  futimesSync(main, 1, 1);
  await two.note("d");
  const after = await openFile(t, path);
  assert.deepEqual([await after.notes(), after.file.identity.restoredAt], [["a", "b", "c", "d"], null]);
});

for (const lost of [["-wal", "-shm"], ["-wal"], ["-shm"]]) {
  it(`what a process stores just after ${lost.join(" and ")} went from under another is not dropped`, async (t) => {
    const path = newPath();
    const writer = spawn(process.execPath, ["--import", "tsx", WRITER, "w", "1"]);
    t.after(() => writer.kill("SIGKILL"));
    const said = [];
    const lines = createInterface({ input: writer.stdout }).on("line", (line) => said.push(line));
    await once(lines, "line");
    const closed = once(writer, "close");
    const { store } = await openAt(t, path);
    await add(store, prompts("a1"));
    for (const side of lost) rmSync(path + side);
    writer.stdin.end(`${path}\n`);
    await closed;
    await add(store, prompts("a2"));
    const kept = await allKeys(store);
    // If it came in the middle of the write-back, it began a new store, which has been put aside.
    for (const name of readdirSync(dirname(path)).filter((each) => /\.replaced-\w+$/.test(each)))
      kept.push(...(await allKeys((await openAt(t, join(dirname(path), name))).store)));
    const stored = ["a1", "a2", ...said.filter((line) => line.endsWith("-0"))];
    assert.deepEqual(
      stored.filter((key) => !kept.includes(key)),
      [],
    );
  });
}
