// Child processes that are ready when they say so, and that never outlive their owner.
import { spawn } from "node:child_process";

const running = new Set();
process.on("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

/** `ready` gives its first line of output. It has a process group of its own, so Ctrl-C reaches only us. */
export function launch(name, command, args, options = {}) {
  const child = spawn(command, args, { ...options, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  running.add(child);
  let stdout = "";
  let stderr = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    stderr = (stderr + text).slice(-20_000);
  });
  const exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
  void exited.then(() => running.delete(child));
  const ready = new Promise((resolve, reject) => {
    child.stdout.setEncoding("utf8").on("data", (text) => {
      if (!stdout.includes("\n")) stdout += text;
      if (stdout.includes("\n")) resolve(stdout.split("\n")[0]);
    });
    child.on("error", reject).on("close", () => reject(new Error(`${name} did not start:\n${stderr}`)));
  });
  ready.catch(() => {});
  return {
    child,
    ready,
    exited,
    stderr: () => stderr,
    async stop(signal = "SIGTERM") {
      child.kill(signal);
      const timer = setTimeout(() => child.kill("SIGKILL"), 10_000);
      await exited;
      clearTimeout(timer);
    },
  };
}

/**
 * Runs `main`, and then undoes what it started, the last thing first. On Ctrl-C `signal` aborts, and `main`
 * must end: to clean up under it would miss whatever it is just starting.
 */
export async function withCleanUp(main) {
  const undo = [];
  const interrupt = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => interrupt.abort());
  const later = (step) => {
    undo.push(step);
    interrupt.signal.throwIfAborted();
  };
  try {
    process.exitCode = await main(later, interrupt.signal);
  } catch (error) {
    if (!interrupt.signal.aborted) console.error(`error: ${error.message}`);
    process.exitCode = interrupt.signal.aborted ? 130 : 1;
  }
  for (const step of undo.reverse()) await Promise.resolve().then(step).catch(console.error);
}
