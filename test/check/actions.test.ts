import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { drilling } from "./drilling.js";

describe("check, on an agent that reports its actions", { concurrency: 3 }, () => {
  for (const [flaws, outcomes] of [
    [[], ["passed", "passed"]],
    [["does-not-wait"], ["failed", "failed"]],
    [
      ["no-result", "ignores-refusal"],
      ["failed", "failed"],
    ],
  ]) {
    it(`says ${outcomes} of one with the flaws [${flaws}]`, async (t) => {
      const { drills, stderr } = await drilling(t, "actions", ...flaws).check();
      assert.deepEqual([drills.action.outcome, drills["refuse-action"].outcome], outcomes, stderr);
    });
  }
});
