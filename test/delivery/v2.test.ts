import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, call, prompts, rig } from "../rig/rig.js";

const V2 = ["--protocol", "2"];
const update = (fields) => `update:${JSON.stringify(fields)}`;
const state = (name, stopReason) => update({ sessionUpdate: "state_update", state: name, stopReason });

describe("a v2 agent without a ledger", { concurrency: 3 }, () => {
  it("logs in, keeps its options and its session across a restart, and gets an idempotencyKey", async (t) => {
    const r = rig(t, { needsLogin: true, turn: ["save", "ask", "act", "say"] });
    const flags = [...V2, "--approve-all", "--auth", "api-key"];
    const { a1 } = await r.run(prompts("a1"), ...flags, "--config", "model=large");
    assertHas((await r.run(prompts("a2"), ...flags)).a2, {
      state: "completed",
      text: "did a2",
      sessionId: a1.sessionId,
    });
    assert.deepEqual(
      r.books.lines("settings").map(({ model }) => model),
      ["large", "large"],
    );
    assert.equal(r.received("session/set_config_option")[0].params.type, "id");
    assert.equal(new Set(r.received("session/prompt").map(({ params }) => params.idempotencyKey)).size, 2);
  });

  it("is spoken to in v1 unless v2 is asked for and offered", async (t) => {
    const r = rig(t);
    await r.run(prompts("a1"));
    r.script({ newestProtocol: 1 });
    await r.run(prompts("b1"), ...V2);
    assert.deepEqual(
      r.received("session/prompt").map(({ params }) => "idempotencyKey" in params),
      [false, false],
    );
  });

  for (const [what, steps] of [
    ["an idle snapshot", [state("idle", "end_turn")]],
    ["work that ended before the insertion", [state("running"), state("idle", "end_turn")]],
  ]) {
    it(`does not end a turn on ${what}`, async (t) => {
      const r = rig(t, { a1: [[...steps, "insert", state("unknown"), "delay:200", "die"]] });
      assertHas((await r.run(prompts("a1"), ...V2)).a1, {
        state: "interrupted",
        reason: "acknowledged",
        stopReason: null,
      });
    });
  }

  it("takes background work before the insertion for no evidence", async (t) => {
    const background = update({
      sessionUpdate: "tool_call_update",
      toolCallId: "old",
      kind: "read",
      status: "completed",
    });
    const r = rig(t, { a1: [[background, "die"]] });
    assertHas((await r.run(prompts("a1"), ...V2)).a1, { state: "in-doubt", reason: "no-evidence" });
  });

  it("holds a turn that goes idle with an error, or with no stop reason", async (t) => {
    const r = rig(t, { a1: [["say", "error:-32603"]], b1: [["say", state("idle"), "hang"]] });
    const { a1, b1 } = await r.run(prompts("a1", "b1"), ...V2);
    assertHas(a1, { state: "interrupted", cause: "agent-error", text: "did a1" });
    assertHas(b1, { state: "interrupted", cause: "stopped-early" });
  });

  it("is trusted no more than v1: an error answer is held, unless v2-conformant is assumed", async (t) => {
    const r = rig(t, { a1: [["act", "error:-32603"]], b1: [["error:-32603"]] });
    assertHas((await r.run(prompts("a1"), ...V2)).a1, { state: "in-doubt" });
    await r.cli("resolve", "a1", "--done");
    assertHas((await r.run(prompts("b1"), ...V2, "--assume", "v2-conformant")).b1, {
      state: "completed",
      attempts: 2,
    });
    const [, first, second] = r.received("session/prompt").map(({ params }) => params.idempotencyKey);
    assert.equal(first, second);
    assert.deepEqual(r.effects(), ["a1", "b1"]);
  });

  it("proves nothing by a replay that lacks replay_complete", async (t) => {
    for (const [omitsReplayComplete, expected] of [
      [true, "in-doubt"],
      [false, "completed"],
    ]) {
      const r = rig(t, { omitsReplayComplete, a1: [["die"]] });
      assertHas((await r.run(prompts("a1"), ...V2, "--assume", "records-before-acting")).a1, {
        state: expected,
      });
    }
  });

  it("journals and answers the request of a sub-agent under its parent's prompt", async (t) => {
    const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
    const ask = call("session/request_permission", {
      sessionId: "sub",
      toolCall: { toolCallId: "x", title: "refund" },
      options,
    });
    const r = rig(t, {
      a1: [["insert", update({ sessionUpdate: "subagent_update", sessionId: "sub" }), ask, "say"]],
    });
    assertHas((await r.run(prompts("a1"), ...V2, "--approve-all")).a1, { state: "completed", denied: 0 });
    assert.match((await r.cli("show", "a1")).stdout, /granted: refund/);
  });
});
