import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { it } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { statefulRig } from "./editor.js";

const HEAP = fileURLToPath(new URL("heap.mjs", import.meta.url));

it("keeps nothing of 10,000 closed sessions, nor the large prompts of open ones", async (t) => {
  const { command, args } = statefulRig(t).agent;
  const { stdout } = await promisify(execFile)(process.execPath, ["--expose-gc", HEAP, command, ...args]);
  const { warm, closed, large } = JSON.parse(stdout);
  t.diagnostic(stdout);
  // That is 100 bytes a session.
  assert.ok(closed - warm < 1, stdout);
  assert.ok(large - closed < 5, `30 prompts of 1 MB: ${stdout}`);
});
