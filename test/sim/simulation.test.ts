import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { EXPECTED, playBatch } from "./batch.mjs";
import { REGRESSIONS } from "./regressions.mjs";
import { playSchedule } from "./schedule.mjs";

const RUNNER = fileURLToPath(new URL("run.mjs", import.meta.url));
const QUICK_SEEDS = 1_000;
const REGRESSION_SEEDS = 60;

async function traceOf(seed: number): Promise<string[]> {
  const trace: string[] = [];
  await playSchedule(seed, { trace });
  return trace;
}

test("keeps its promises in a batch that has every fault, verdict reason and end state", (t) => {
  // In a process of its own, since the test runner's hooks slow every promise down.
  const run = spawnSync(process.execPath, [RUNNER, "--seeds", String(QUICK_SEEDS)], { encoding: "utf8" });
  assert.equal(run.status, 0, `${run.stderr}Replay one with: node test/sim/run.mjs --replay SEED`);
  const { schedules, counts } = JSON.parse(run.stdout);
  t.diagnostic(EXPECTED.map((name) => `${name}=${counts[name] ?? 0}`).join(" "));
  assert.equal(schedules, QUICK_SEEDS);
  assert.deepEqual(
    EXPECTED.filter((name) => !counts[name]),
    [],
  );
});

test("one seed gives one trace, whatever was played before it", async () => {
  const seeds = Array.from({ length: 15 }, (_, seed) => seed);
  const traces: string[][] = [];
  for (const seed of seeds) traces.push(await traceOf(seed));
  for (const seed of seeds.toReversed()) assert.deepEqual(await traceOf(seed), traces[seed]);
  assert.equal(new Set(traces.map(String)).size, seeds.length);
});

for (const [behaviour, focus] of Object.entries(REGRESSIONS)) {
  test(behaviour, async () => {
    const { violations } = await playBatch(0, REGRESSION_SEEDS, { focus });
    assert.deepEqual(violations, [], `replay one with --focus '${JSON.stringify(focus)}'`);
  });
}
