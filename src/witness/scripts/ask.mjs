// How a script in JavaScript asks acp-retry a question. src/witness/questions.ts has the other side and the protocol.
import { randomUUID } from "node:crypto";
import {
  closeSync,
  constants,
  existsSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const NO_ANSWER = "Not run: acp-retry, which records each action first, does not answer.";
export const spool = fileURLToPath(new URL("..", import.meta.url));
export const settings = JSON.parse(readFileSync(join(spool, "settings.json"), "utf8"));

const LONGEST_PAUSE_MS = 250;

/** Throws once acp-retry is gone, since then the bell has no reader. */
function ring(line) {
  const bell = openSync(settings.bell, constants.O_WRONLY | constants.O_NONBLOCK);
  try {
    writeSync(bell, `${line}\n`);
  } finally {
    closeSync(bell);
  }
}

function post(name, fields) {
  writeFileSync(join(spool, "questions", name), fields.join("\0"));
  ring(name);
}

/** Gives the answer, or null if none will come. */
export async function ask(...fields) {
  const name = randomUUID();
  const answer = join(spool, "questions", `${name}.answer`);
  const deadline = performance.now() + settings.patienceSeconds * 1000;
  try {
    post(`${name}.ask`, fields);
    for (let pause = 1; !existsSync(answer); pause = Math.min(pause * 1.3, LONGEST_PAUSE_MS)) {
      if (performance.now() > deadline) return null;
      if (pause === LONGEST_PAUSE_MS) ring("");
      await sleep(pause);
    }
    const text = readFileSync(answer, "utf8");
    rmSync(answer);
    return text;
  } catch {
    return null;
  }
}

/** Leaves an event in the spool, where a later run finds it if acp-retry is gone. */
export function tell(...fields) {
  try {
    post(`${randomUUID()}.tell`, fields);
  } catch {
    // Nothing waits for it.
  }
}
