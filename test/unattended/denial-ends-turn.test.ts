import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

const CUT = ["save", "ask", "act", "tool:completed", "error:-32603"];
/** As OpenCode does: the denial ends the turn with `end_turn`, and the model is not called again. */
const STOPS = ["save", "say:On it.", "ask", "tool:failed"];
const OPTIONS = { permissions: "approve-all", onInterrupted: "continue" };

describe("a follow-up that ends at the guard's denial", () => {
  it("is not completed, since the rest of the work was never begun", async (t) => {
    const r = rig(t, { one: [CUT, STOPS] });
    const { one } = await deliver(await r.open({ ...OPTIONS, maxAttempts: 2 }), prompts("one"));
    assertHas(one, { state: "interrupted", cause: "stopped-early", stopReason: "end_turn", denied: 1 });
    assert.deepEqual(r.effects(), ["one"]);
  });

  it("is followed by another, which completes it", async (t) => {
    const r = rig(t, { one: [CUT, STOPS, ["save", "ask", "act", "say"]] });
    const { one } = await deliver(await r.open(OPTIONS), prompts("one"));
    assertHas(one, { state: "completed", attempts: 3, text: "did one" });
    assert.deepEqual(r.effects(), ["one"]);
  });
});

it("sends no follow-up after a grant for always, which the guard could not see past", async (t) => {
  const r = rig(t, { a1: [["save", "tool:pending", "ask", "act", "tool:completed", "die"]] });
  const permissions = () => ({ outcome: { outcome: "selected", optionId: "allow_always" } });
  const { a1 } = await deliver(await r.open({ permissions, onInterrupted: "continue" }), prompts("a1"));
  assert.deepEqual([a1.state, r.effects()], ["interrupted", ["a1"]]);
});

it("a witnessed turn that ends at the user's denial gets no follow-up, which would only be denied again", async (t) => {
  const r = rig(t, { actions: true, turn: ["save", "ask", "end:cancelled"] });
  const { a1 } = await r.run(prompts("a1"), "--deny-all");
  assertHas(a1, { state: "interrupted", cause: "stopped-early", attempts: 1, denied: 1 });
});
