// Times whole processes, from their start until they and their output have ended.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));

export const CLI = pathOf("../../dist/cli/main.js");
export const BARE = pathOf("bare.mjs");
export const AGENT = [process.execPath, pathOf("agent.mjs")];

// Not in the system's temporary folder, which may be in memory, where an fsync costs nothing.
const parent = pathOf("../../.acp-retry");
mkdirSync(parent, { recursive: true });
const scratch = mkdtempSync(join(parent, "bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

let made = 0;
export const freshPath = (name) => join(scratch, `${++made}-${name}`);

export function writeInbox(prompts, conversations, promptOf = (at) => `Refund order ${at}`) {
  const line = (at) =>
    JSON.stringify({ key: `k${at}`, conversation: `c${at % conversations}`, prompt: promptOf(at) });
  const path = freshPath("inbox.jsonl");
  writeFileSync(path, Array.from({ length: prompts }, (_, at) => `${line(at)}\n`).join(""));
  return path;
}

/** Runs Node with these arguments. A process that ends in another way than expected is no measurement. */
export async function measure(args, expectedCode = 0) {
  const start = performance.now();
  const child = spawn(process.execPath, ["--import", pathOf("usage.mjs"), ...args], {
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  const exit = new Promise((resolve) => child.on("close", resolve));
  const [stdout, stderr, usage] = await Promise.all(child.stdio.slice(1).map(text));
  const code = await exit;
  const seconds = (performance.now() - start) / 1000;
  assert.equal(code, expectedCode, stderr);
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(usage);
  return { seconds, megabytes: maxRSS / 1024, cpu: (userCPUTime + systemCPUTime) / 1e6, stdout };
}

/** The same, for a client that must print this many finished turns with this answer. */
export async function measureTurns(args, turns, answer = "Done. ") {
  const measured = await measure(args);
  const lines = measured.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.equal(lines.filter((line) => line.stopReason === "end_turn" && line.text === answer).length, turns);
  return measured;
}

export function runArgs(inbox, concurrency, db = freshPath("outbox.db"), target = ["--", ...AGENT]) {
  return [CLI, "run", inbox, "--db", db, "--concurrency", String(concurrency), "--format", "json", ...target];
}

/** Takes the contenders in turn, `rounds` times over, and gives the median of each figure for each. */
export async function compare(rounds, ...contenders) {
  const samples = contenders.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [at, contender] of contenders.entries()) samples[at].push(await contender());
  }
  const median = (list, name) => list.map((each) => each[name]).sort((a, b) => a - b)[list.length >> 1];
  return samples.map((list) =>
    Object.fromEntries(["seconds", "megabytes", "cpu"].map((name) => [name, median(list, name)])),
  );
}
