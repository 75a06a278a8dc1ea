// How the agent's hooks and shells reach us. Shell scripts cannot use a socket, and starting Node for each call
// would cost ten times as much, so the protocol is made of files and FIFOs in the spool:
//
// 1. The script writes questions/NAME.ask: its fields, with a NUL between them.
// 2. It writes that name as a line to the bell, a FIFO that we read (on Windows, a named pipe).
// 3. We write NAME.answer, and a line to the FIFO NAME.wake if the script has made one.
//
// While it waits, the script rings the bell with empty lines. That fails once we are gone, and then it denies.
// A file NAME.tell is the same with no answer.
import { execFileSync } from "node:child_process";
import { constants, openSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { bellOf, hasReader, writeToFifo, writeWhole } from "./spool.js";

const QUESTION_BYTES = 64 * 1024 * 1024;
const SWEEP_MS = 1000;

export interface Question {
  readonly name: string;
  /** The first says who asks. They are empty if the question could not be read. */
  readonly fields: readonly string[];
}

/** Gives the function that stops listening. `answer` must not reject. */
export function listen(spool: string, answer: (question: Question) => Promise<string>): () => void {
  const folder = join(spool, "questions");
  const answered = new Set<string>();

  async function rung(line: string): Promise<void> {
    const [, name, type] = /^([\w-]+)\.(ask|tell)$/.exec(line) ?? [];
    if (name === undefined) return;
    const text = await answer({ name, fields: take(join(folder, line)) });
    if (type === "tell") return;
    writeWhole(join(folder, `${name}.answer`), text);
    if (writeToFifo(join(folder, `${name}.wake`), "\n")) answered.add(name);
  }

  /** A shell script leaves its files to us, since `rm` would cost it another process. */
  function sweep(): void {
    for (const name of answered) {
      const files = ["wake", "alive", "answer"].map((type) => join(folder, `${name}.${type}`));
      if (files.slice(0, 2).some(hasReader)) continue;
      answered.delete(name);
      for (const file of files) rmSync(file, { force: true });
    }
  }

  const closeBell = openBell(bellOf(spool), (input) => {
    input.unref();
    // An answer that cannot be written would leave its script waiting. With the bell closed, it denies.
    createInterface({ input })
      .on("line", (line) => rung(line).catch(close))
      .on("error", () => {});
  });
  const sweeper = setInterval(sweep, SWEEP_MS).unref();
  function close(): void {
    clearInterval(sweeper);
    closeBell();
  }
  return close;
}

function take(path: string): string[] {
  try {
    const fields = statSync(path).size > QUESTION_BYTES ? [] : readFileSync(path, "utf8").split("\0");
    rmSync(path);
    return fields;
  } catch {
    return [];
  }
}

function openBell(path: string, read: (input: Socket) => void): () => void {
  if (process.platform === "win32") {
    const server = createServer(read).on("error", () => {});
    server.listen(path).unref();
    return () => server.close();
  }
  execFileSync("/bin/sh", ["-c", 'command -p mkfifo -m 600 "$0"', path], { stdio: "ignore" });
  // Opened for writing too, so that it does not end when a script closes it.
  const bell = new Socket({ fd: openSync(path, constants.O_RDWR | constants.O_NONBLOCK), writable: false });
  read(bell);
  return () => bell.destroy();
}
