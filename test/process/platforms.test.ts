import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { LinkEnd } from "../../src/core/link.js";
import type { ProcessState } from "../../src/core/process-state.js";
import { psTable } from "../../src/process/command-tables.js";
import { isRunning, LINUX, scratchFolder, startStray } from "./shell-agent.js";

interface Outcome {
  processState: ProcessState;
  noises: string[];
  ends: LinkEnd[];
}

async function runAs(platform: string, agent: string[], env: NodeJS.ProcessEnv = {}): Promise<Outcome> {
  const script = fileURLToPath(new URL("run-as-platform.ts", import.meta.url));
  const args = ["--import", "tsx", script, platform, ...agent];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });
  return JSON.parse(stdout);
}

function writeScript(path: string, body: string): string {
  writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return path;
}

describe("other platforms, as far as Linux can stand in for them", { ...LINUX, concurrency: true }, () => {
  test("reads parent, group, start and environment from the real ps", async (t) => {
    const { root } = await startStray(t, "echo; kill -STOP $$", { A_MARK: "1", TZ: "Asia/Tokyo" });
    const listed = (await psTable.list(new Set())).rows.find(({ pid }) => pid === root.pid);
    assert.ok(listed);
    assert.deepEqual([listed.parent, listed.session, listed.zombie], [process.pid, root.pid, false]);
    assert.deepEqual(["A_MARK=1", "MARK=1"].map(listed.hasInEnvironment), [true, false]);
    assert.ok(Math.abs(listed.startedBy - Date.now()) < 600_000, "the date is read in the right zone");
    assert.equal(psTable.find([root.pid])[0]?.start, listed.start);
  });

  for (const platform of ["linux", "darwin"]) {
    test(`stops a marked daemon on ${platform}, and then lets its own process end`, async () => {
      const script = "echo $(setsid sh -c 'sleep 60 >/dev/null 2>&1 & echo $!'); exec cat";
      const { processState, noises } = await runAs(platform, ["sh", "-c", script]);
      assert.equal(processState, "stopped");
      assert.match(noises[0] ?? "", /^\d+$/);
      assert.ok(!isRunning(Number(noises[0])));
    });
  }

  test("case 21: starts a .cmd shim through cmd.exe, and follows it with PowerShell", async (t) => {
    const folder = scratchFolder(t);
    const shim = join(folder, "agent.cmd");
    writeFileSync(shim, "@echo off\r\n", { mode: 0o755 });
    const comspec = writeScript(join(folder, "cmd.exe"), `printf '%s\\n' "$*"; exec cat`);
    writeScript(
      join(folder, "powershell.exe"),
      `ps ax -o pid=,ppid= | awk '{ printf "%s %s 1\\r\\n", $1, $2 }'`,
    );
    const PATH = `${folder}:${process.env.PATH}`;
    const { processState, noises } = await runAs("win32", [shim, "--acp"], { comspec, PATH });
    assert.match(noises[0] ?? "", /\/c .*agent\.cmd.*--acp/);
    assert.equal(processState, "stopped");
  });

  test("still ends its own child when the process table cannot be read, but says unseen", async (t) => {
    const folder = scratchFolder(t);
    const comspec = writeScript(join(folder, "cmd.exe"), "echo $$; exec sleep 60");
    writeScript(join(folder, "powershell.exe"), "echo Access denied");
    const { processState, ends } = await runAs("win32", ["agent"], {
      comspec,
      PATH: `${folder}:${process.env.PATH}`,
    });
    assert.equal(processState, "unknown");
    assert.deepEqual(ends, [{ cause: "agent-exited", detail: "the agent exited (SIGTERM)" }]);
  });
});
