// Starting the benchmark's processes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

export const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** The environment is emptied, which also spares each start of Node the user's options and certificates. */
export function start([command, ...args], { env = {}, signal, ...options } = {}) {
  const child = spawn(command, args, {
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "pipe", "pipe"],
    ...options,
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const kill = () => child.kill("SIGKILL");
  if (signal?.aborted) kill();
  signal?.addEventListener("abort", kill);
  const done = once(child, "close").then(([code]) => {
    signal?.removeEventListener("abort", kill);
    return { code, ...output };
  });
  return { child, done, kill };
}
