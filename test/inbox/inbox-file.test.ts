import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { readInboxFile } from "../../src/api/inbox-file.js";
import { line } from "./reading.js";

test("lets only the first line of a key correct a stored prompt, also in a file too large for memory", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "inbox-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "inbox.jsonl");
  writeFileSync(path, [line("a"), line("b", "x".repeat(2_000_000)), line("a", "Other")].join("\n"));
  const { keys, entries } = await readInboxFile(path, {}, assert.fail);
  assert.deepEqual(keys, ["a", "b"]);
  assert.deepEqual(
    [...entries].map(({ entry, corrects }) => `${entry.key} ${corrects}`),
    ["a true", "b true", "a false"],
  );
});
