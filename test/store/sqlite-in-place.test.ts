import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { fence } from "../../src/core/ledger.js";
import { backUp } from "../../src/store/backups.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { until } from "../rig/rig.js";
import { openFile, QUIET } from "./files.js";
import { newPath } from "./stores.js";

const PARTS = ["", "-wal", "-shm"];

function repository(name = ".acp-retry/outbox.db") {
  const root = dirname(newPath());
  const env = { PATH: process.env.PATH, HOME: root, GIT_CONFIG_NOSYSTEM: "1" };
  const git = (...words) => execFileSync("git", words, { cwd: root, env, encoding: "utf8", stdio: "pipe" });
  git("init");
  return { root, git, path: join(root, name) };
}

async function notesAt(t, path) {
  const { file, notes } = await openFile(t, path);
  return notes().finally(() => file.close());
}

const keptAside = (path) =>
  readdirSync(dirname(path))
    .filter((name) => name.includes(".replaced-"))
    .map((name) => join(dirname(path), name));

describe("a store in a git repository", () => {
  for (const name of [".acp-retry/outbox.db", "outbox.db", "data/my [1]*.db"]) {
    it(`at ${name} is not added, nor is its backup, and the user's files are`, async (t) => {
      const { root, git, path } = repository(name);
      await (await openFile(t, path)).note("a");
      await backUp(path, join(root, "copy.db"), QUIET);
      mkdirSync(join(root, "data"), { recursive: true });
      writeFileSync(join(root, "data", "theirs.db"), "");
      git("add", "-A");
      assert.equal(git("ls-files"), "data/theirs.db\n");
    });
  }

  it("keeps a .gitignore that the user wrote", async (t) => {
    const { path } = repository();
    const ignore = join(dirname(path), ".gitignore");
    mkdirSync(dirname(path));
    writeFileSync(ignore, "*.db-*\n");
    await openFile(t, path);
    assert.equal(readFileSync(ignore, "utf8"), "*.db-*\n");
  });
});

describe("a store's file that is lost in mid-run", () => {
  const LOSSES = {
    "git clean": ({ git }) => git("clean", "-fdx"),
    "the deletion of its main file": ({ path }) => rmSync(path),
    "the deletion of its log": ({ path }) => rmSync(`${path}-wal`),
    "the deletion of its index": ({ path }) => rmSync(`${path}-shm`),
    "a move of its folder": ({ path }) => renameSync(dirname(path), `${dirname(newPath())}/moved`),
  };
  for (const [name, lose] of Object.entries(LOSSES)) {
    it(`by ${name} is back before the next write resolves, for all who have it open`, async (t) => {
      const place = repository();
      const [one, two] = [await openFile(t, place.path), await openFile(t, place.path)];
      const { id } = one.file.identity;
      await one.note("a");
      lose(place);
      await one.note("b");
      assert.deepEqual(await notesAt(t, place.path), ["a", "b"]);
      await two.note("c");
      assert.deepEqual(await one.notes(), ["a", "b", "c"]);
      await Promise.all([one.file.close(), two.file.close()]);
      const after = await openFile(t, place.path);
      assert.deepEqual(
        [await after.notes(), after.file.identity.id, after.file.identity.restoredAt],
        [["a", "b", "c"], id, null],
      );
      assert.match(
        [...one.warnings, ...two.warnings].join("\n"),
        /^\S+ was deleted or replaced.*written back\.$/,
      );
      assert.deepEqual([place.git("status", "--porcelain"), statSync(place.path).mode & 0o777], ["", 0o600]);
    });
  }

  it("is written back with no write to prompt it, and on closing", async (t) => {
    const { path, git } = repository();
    const { file, note, warnings } = await openFile(t, path);
    await note("a");
    git("clean", "-fdx");
    await until("the write-back", () => warnings.length > 0);
    assert.deepEqual(await notesAt(t, path), ["a"]);
    git("clean", "-fdx");
    await file.close();
    assert.deepEqual(await notesAt(t, path), ["a"]);
  });

  it("takes its place back from an older copy, which is kept", async (t) => {
    const path = newPath();
    const { note } = await openFile(t, path);
    await note("a");
    const older = await backUp(path, newPath(), QUIET);
    await note("b");
    renameSync(older.path, path);
    await note("c");
    assert.deepEqual(await notesAt(t, path), ["a", "b", "c"]);
    assert.deepEqual(await notesAt(t, keptAside(path)[0]), ["a"]);
  });

  it("takes its place back from a file that is no store, which is kept", async (t) => {
    const path = newPath();
    const { note } = await openFile(t, path);
    rmSync(path);
    writeFileSync(path, "theirs");
    await note("a");
    assert.deepEqual([await notesAt(t, path), readFileSync(keptAside(path)[0], "utf8")], [["a"], "theirs"]);
  });

  it("stops whoever began a new store in its place, and keeps what they stored", async (t) => {
    const path = newPath();
    const first = await openFile(t, path);
    await first.note("a");
    for (const part of PARTS) rmSync(path + part);
    const second = await openFile(t, path);
    await second.note("x");
    await first.note("b");
    await assert.rejects(second.note("y"), { code: "store-refused", message: /replaced/ });
    assert.deepEqual([await notesAt(t, path), await notesAt(t, keptAside(path)[0])], [["a", "b"], ["x"]]);
  });

  it("under a copy that is written over it stops its writer, and is marked as restored", async (t) => {
    const path = newPath();
    const early = await openFile(t, path);
    await early.note("a");
    await early.file.close();
    const older = newPath();
    copyFileSync(path, older);
    const middle = await openFile(t, path);
    await middle.note("b");
    await middle.file.close();
    const late = await openFile(t, path);
    await late.note("c");
    execFileSync("cp", [older, path]);
    await assert.rejects(late.note("d"), { code: "store-refused", message: /lost commits/ });
    await late.file.close();
    const after = await openFile(t, path);
    assert.deepEqual(await after.notes(), ["a"]);
    assert.notEqual(after.file.identity.restoredAt, null);
  });

  it("keeps a ledger's id and entries", async () => {
    const { path, git } = repository(".acp-retry/ledger.db");
    const idOf = (key) => ({ caller: "", sessionId: "s", key });
    const ledger = await openLedgerStore(path);
    await ledger.change(idOf("a"), (entry) => fence(entry, 1));
    git("clean", "-fdx");
    assert.equal(existsSync(path), false);
    await ledger.change(idOf("b"), (entry) => fence(entry, 2));
    await ledger.close();
    const again = await openLedgerStore(path);
    const entries = [await again.read(idOf("a")), await again.read(idOf("b"))];
    await again.close();
    assert.deepEqual([again.id, ...entries.map(({ attempt }) => attempt)], [ledger.id, 1, 2]);
  });
});
