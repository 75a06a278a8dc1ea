import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, prompts, rig } from "../rig/rig.js";

describe("silence proves nothing", { concurrency: 5 }, () => {
  it("case 13: cancels at the deadline a turn that never answers, and holds it with its text", async (t) => {
    const r = rig(t, { a1: [["save", "act", "say", "hang"]] });
    const { a1, code } = await r.run(prompts("a1"), "--idle-timeout", "1");
    assertHas(a1, {
      state: "interrupted",
      verdict: "incorporated",
      cause: "timeout",
      text: "did a1",
      attempts: 1,
    });
    assert.equal(r.received("session/cancel").length, 1);
    assert.equal(code, 6);
    assert.deepEqual(r.effects(), ["a1"]);
    assert.deepEqual(r.alive(), []);
  });

  it("case 13: does not call a turn cancelled when only our deadline asked for it", async (t) => {
    const r = rig(t, { a1: [["save", "act", "await-cancel", "end:cancelled"]] });
    const { a1 } = await r.run(prompts("a1"), "--timeout", "0.3");
    assertHas(a1, { state: "interrupted", cause: "timeout", stopReason: "cancelled" });
  });

  it("case 14: does not resend to a slow agent that acts after the timeout", async (t) => {
    const r = rig(t, { a1: [["await-cancel", "save", "act", "say"]] });
    for (const _run of [1, 2]) {
      const { a1 } = await r.run(prompts("a1"), "--timeout", "0.3");
      assertHas(a1, { state: "interrupted", cause: "timeout", attempts: 1 });
    }
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("case 15: restarts an agent whose back end is dead, and other conversations go on", async (t) => {
    const r = rig(t, { a1: [["ignore-term", "hang"]] });
    const { a1, b1, b2 } = await r.run(prompts("b1", "a1", "b2"), "--idle-timeout", "3");
    assertHas(a1, { state: "in-doubt", cause: "timeout" });
    assertHas(b2, { state: "completed", sessionId: b1.sessionId });
    assert.equal(r.starts(), 2);
    assert.deepEqual(r.effects(), ["b1", "b2"]);
    assert.deepEqual(r.alive(), []);
  });

  it("case 15: lets the agent's other turns end before it restarts it", async (t) => {
    const r = rig(t, {
      a1: [["await-cancel", "mark:cancelled", "end:cancelled"]],
      b1: [["save", "tool:in_progress", "await:cancelled", "delay:1500", "act", "tool:completed", "say"]],
    });
    const { a1, b1 } = await r.run(prompts("a1", "b1"), "--idle-timeout", "2", "--concurrency", "2");
    assertHas(a1, { state: "interrupted", cause: "timeout" });
    assertHas(b1, { state: "completed" });
    assert.deepEqual(r.effects(), ["b1"]);
  });
});
