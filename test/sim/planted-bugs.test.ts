import assert from "node:assert/strict";
import { test } from "node:test";
import { playBatch } from "./batch.mjs";
import { BUGS } from "./bugs.mjs";
import { loadProduct } from "./product.mjs";
import { playSchedule } from "./schedule.mjs";

const MOST_SEEDS = 3_000;

const sound = await loadProduct();

for (const bug of BUGS) {
  test(`catches the planted bug ${bug.name}`, async (t) => {
    const { focus } = bug;
    const product = await loadProduct(bug);
    // A bug that only makes the product throw would show nothing about the oracle.
    const until = ({ check }: { check: string }): boolean => check !== "threw";
    const caught = (await playBatch(product, 0, MOST_SEEDS, { until, focus })).violations.find(until);
    assert.ok(caught, `none of ${MOST_SEEDS} schedules caught it`);
    t.diagnostic(`seed ${caught.seed}: ${caught.check}: ${caught.detail}`);
    assert.equal(await playSchedule(sound, caught.seed, { focus }), null);
  });
}

test("refuses to plant a bug that no longer applies", async () => {
  const edits = [{ file: "core/ledger.js", find: /function that is gone/, put: "" }];
  await assert.rejects(loadProduct({ name: "stale", edits }), /the bug stale no longer applies/);
});
