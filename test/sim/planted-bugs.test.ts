import assert from "node:assert/strict";
import { test } from "node:test";
import { playBatch } from "./batch.mjs";
import { BUGS } from "./bugs.mjs";
import { playSchedule } from "./schedule.mjs";

const MOST_SEEDS = 3_000;

for (const bug of BUGS) {
  test(`catches the planted bug ${bug.name}`, async (t) => {
    const { focus } = bug;
    // A bug that only makes the product throw would show nothing about the oracle.
    const until = ({ check }: { check: string }): boolean => check !== "threw";
    const caught = (await playBatch(0, MOST_SEEDS, { until, focus, bug })).violations.find(until);
    assert.ok(caught, `none of ${MOST_SEEDS} schedules caught it`);
    t.diagnostic(`seed ${caught.seed}: ${caught.check}: ${caught.detail}`);
    assert.equal(await playSchedule(caught.seed, { focus }), null);
  });
}
