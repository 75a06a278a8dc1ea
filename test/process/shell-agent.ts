import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import type { AgentLink } from "../../src/core/link.js";
import type { ProcessRecord } from "../../src/core/processes.js";
import { spawnLink } from "../../src/process/child.js";
import type { KnownProcess } from "../../src/process/process-row.js";
import { identify } from "../../src/process/process-table.js";
import { newProcessRecord } from "../../src/process/process-tree.js";
import { HURRY, Recorder } from "./recorder.js";

/** These tests lean on /proc and setsid. */
export const LINUX = { skip: process.platform !== "linux", timeout: 60_000 };

/** `say NAME [NUMBER]` prints a frame. */
const PRELUDE = `say() { printf '{"jsonrpc":"2.0","method":"%s","params":%s}\\n' "$1" "\${2:-0}"; }\n`;

export interface ShellAgent {
  readonly link: AgentLink;
  readonly heard: Recorder;
  readonly traces: ProcessRecord[];
  readonly pid: number;
  /** The pid that the script announced under this name, once it is in the trace. */
  recordProcesses(name: string): Promise<number>;
}

export function startAgent(t: TestContext, script: string, wrapper: string[] = []): ShellAgent {
  const heard = new Recorder();
  const traces: ProcessRecord[] = [];
  const [command = "", ...args] = [...wrapper, "/bin/sh", "-c", PRELUDE + script];
  const link = spawnLink({ command, args, env: {} }, newProcessRecord(), heard, (processRecord) => {
    traces.push(processRecord);
    heard.changed();
  });
  t.after(() => link.stop(HURRY));
  async function recordProcesses(name: string): Promise<number> {
    const announced = Number((await heard.heard(name)).params);
    await heard.until(() => traces.at(-1)?.processes.find(({ pid }) => pid === announced));
    return announced;
  }
  return { link, heard, traces, pid: traces[0]?.processes[0]?.pid ?? Number.NaN, recordProcesses };
}

export interface Stray {
  readonly root: KnownProcess;
  /** The first line that the script printed. */
  readonly printed: string;
  readonly exited: Promise<NodeJS.Signals | null>;
}

/** Starts a script in a session of its own with no link to it, as a killed run leaves one behind. */
export async function startStray(
  t: TestContext,
  script: string,
  env: NodeJS.ProcessEnv = {},
): Promise<Stray> {
  const child = spawn("/bin/sh", ["-c", script], {
    detached: true,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "ignore"],
  });
  const root = identify(child.pid ?? Number.NaN);
  const exited = new Promise<NodeJS.Signals | null>((resolve) => {
    child.on("exit", (_code, signal) => resolve(signal));
  });
  t.after(() => {
    child.kill("SIGKILL");
    child.stdout.destroy();
  });
  const printed = await new Promise<Buffer>((resolve) => child.stdout.once("data", resolve));
  return { root, printed: printed.toString().trim(), exited };
}

/** For a process that the test started and the product is expected to leave alone. */
export function killAfter(t: TestContext, pid: number): void {
  const { start } = identify(pid);
  t.after(() => {
    if (start !== "" && identify(pid).start === start) process.kill(pid, "SIGKILL");
  });
}

export function isRunning(pid: number): boolean {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export function scratchFolder(t: TestContext): string {
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-link-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
