import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { NO_POSTGRES, postgresBin } from "../servers/postgres.mjs";
import { skipUnless } from "../servers/skip.mjs";
import { NO_TEMPORAL, temporalBin } from "../servers/temporal.mjs";

const EXAMPLE = fileURLToPath(new URL("../../examples/cluster/run.mjs", import.meta.url));
const skip = skipUnless(postgresBin, NO_POSTGRES) || skipUnless(temporalBin, NO_TEMPORAL);

function processes() {
  const rows = execFileSync("ps", ["-eo", "pid=,ppid=,stat="], { encoding: "utf8" }).trim().split("\n");
  return rows.map((row) => row.trim().split(/\s+/)).filter(([, , stat]) => !stat.startsWith("Z"));
}

/** Runs the example in a process group of its own, as a shell would, and checks that it leaves nothing. */
async function runExample(t, onUp) {
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-test-"));
  // Under root, Postgres runs as another user.
  chmodSync(folder, 0o755);
  const child = spawn(process.execPath, [EXAMPLE], {
    env: { ...process.env, TMPDIR: folder },
    detached: true,
  });
  const closed = once(child, "close");
  t.after(async () => {
    child.kill();
    await closed;
    rmSync(folder, { recursive: true, force: true });
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (text) => (output[name] += text));
  const up = new Promise((resolve) =>
    child.stderr.on("data", () => output.stderr.includes("workers are running") && resolve()),
  );
  await Promise.race([up, closed]);
  const table = processes();
  const family = new Set([String(child.pid)]);
  for (const member of family) for (const [pid, parent] of table) if (parent === member) family.add(pid);
  assert.ok(family.size >= 8, output.stderr);
  onUp(child);
  const [code] = await closed;
  assert.deepEqual(
    processes().filter(([pid]) => family.has(pid)),
    [],
  );
  assert.deepEqual(readdirSync(folder), []);
  return { code, ...output };
}

describe("examples/cluster", { skip, timeout: 900_000 }, () => {
  test("delivers its inbox, and cleans up", async (t) => {
    const { code, stdout, stderr } = await runExample(t, () => {});
    assert.equal(code, 0, stderr);
    const records = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    assert.deepEqual(
      records.map(({ state }) => state),
      Array(6).fill("completed"),
    );
    assert.equal(records[1].text, "Done: Refund order 4711");
  });

  test("cleans up on Ctrl-C", async (t) => {
    const { code, stderr } = await runExample(t, (child) => process.kill(-child.pid, "SIGINT"));
    assert.equal(code, 130, stderr);
  });
});
