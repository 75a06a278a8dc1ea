// The user's own commands, for `--verify` and `--on-held`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Verify } from "../api/policy.js";
import type { Verification } from "../core/model.js";
import { StderrTail } from "../process/stderr-tail.js";

/** An answer is at the start of the output. This many characters are far more than the longest that counts. */
const OUTPUT_KEPT = 64 * 1024;

export function verifyCommand(command: string): Verify {
  return async (record, { signal }) => (await runWith(command, record, signal)) as Verification;
}

/**
 * Gives what the command printed, and throws if it fails. The record goes on stdin, and never into the command line,
 * so no agent's text reaches the shell. The command is the user's own, so it keeps our whole environment: it may
 * query the database, or run `show`.
 */
export async function runWith(command: string, record: object, signal: AbortSignal): Promise<string> {
  const ownGroup = process.platform !== "win32";
  const child = spawn(command, { shell: true, detached: ownGroup, windowsHide: true });
  const stderr = new StderrTail();
  let stdout = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    if (stdout.length < OUTPUT_KEPT) stdout += text;
  });
  child.stderr.on("data", (chunk: Buffer) => stderr.push(chunk));
  child.stdin.on("error", () => {}).end(`${JSON.stringify(record)}\n`);
  signal.addEventListener("abort", () => {
    for (const pipe of [child.stdout, child.stderr]) pipe.destroy();
    // Until it is reaped its pid is not reused, so its group is ours.
    if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    process.kill(ownGroup ? -child.pid : child.pid, "SIGKILL");
  });
  const [code, killedBy] = await once(child, "close");
  if (code !== 0)
    throw new Error(`it exited (${killedBy ?? `code ${code}`}) ${stderr.lines().join(" ")}`.trim());
  return stdout.trim();
}
