import assert from "node:assert/strict";
import { it } from "node:test";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

it("sends no follow-up on asks-before-acting when the held turn itself wrote unasked", async (t) => {
  const turn = ["save", "tool:in_progress", "act", "tool:completed"];
  const r = rig(t, { turn, a1: [[...turn, "die"]] });
  const first = await r.open();
  await deliver(first, prompts("a1"));
  await first.close();
  const second = await r.open({ assume: ["asks-before-acting"], onInterrupted: "continue" });
  const record = await second.settled("a1");
  assert.deepEqual(r.effects(), ["a1"]);
  assertHas(record, { state: "interrupted", attempts: 1 });
});
