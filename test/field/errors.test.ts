import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, prompts, rig } from "../rig/rig.js";

describe("errors prove nothing", { concurrency: 3 }, () => {
  it("case 8: holds on -32603 alike, whether or not the agent had acted", async (t) => {
    const r = rig(t, { after: [["act", "error:-32603"]], before: [["error:-32603"]] });
    const { after, before, code } = await r.run(prompts("after", "before"));
    for (const record of [after, before]) {
      assertHas(record, {
        state: "in-doubt",
        verdict: "possibly-incorporated",
        cause: "agent-error",
        attempts: 1,
      });
    }
    assert.equal(code, 6);
    assert.deepEqual(r.sent(), ["after", "before"]);
    assert.deepEqual(r.effects(), ["after"]);
  });

  it("case 9: holds a prompt that ends in -32000, gives the login hint, and leaves the rest queued", async (t) => {
    const r = rig(t, { a1: [["save", "act", "error:-32000"]] });
    const { a1, b1, code, stderr } = await r.run(prompts("a1", "b1"));
    assertHas(a1, { state: "in-doubt", cause: "auth-required", attempts: 1 });
    assertHas(b1, { state: "queued", cause: "auth-required", attempts: 0 });
    assert.match(stderr, /a1 is held: the agent needs a login.*--auth api-key/);
    assert.equal(code, 6);

    const again = await r.run(prompts("a1", "b1"));
    assertHas(again.a1, { state: "interrupted", reason: "replay-present", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1", "b1"]);
  });

  it("case 9: logs in again after -32000 when it has a method, and still does not resend", async (t) => {
    const r = rig(t, { needsLogin: true, a1: [["save", "act", "say", "error:-32000"]] });
    const { a1, b1 } = await r.run(prompts("a1", "b1"), "--auth", "api-key");
    assertHas(a1, { state: "interrupted", cause: "auth-required" });
    assertHas(b1, { state: "completed" });
    assert.equal(r.received("authenticate").length, 2);
    assert.deepEqual(r.effects(), ["a1", "b1"]);
  });

  it("case 10: sends nothing more to a conversation whose agent kept the failed prompt", async (t) => {
    const r = rig(t, { capabilities: {}, a1: [["keep", "error:-32603"]] });
    const { a1, a2, b1 } = await r.run(prompts("a1", "a2", "b1"));
    assertHas(a1, { state: "in-doubt" });
    assertHas(a2, { state: "queued", blockedBy: "a1" });
    assertHas(b1, { state: "completed" });
    assert.deepEqual(r.sent(), ["a1", "b1"]);
    assert.deepEqual(r.effects(), ["b1"]);
  });

  it("case 11: sends one prompt at a time in a conversation, however many run beside it", async (t) => {
    const r = rig(t, {
      turn: ["save", "delay:20", "act", "say"],
      a1: [["save", "await:b1 began", "act", "say"]],
      b1: [["save", "mark:b1 began", "act", "say"]],
    });
    const keys = [1, 2, 3, 4].flatMap((n) => [`a${n}`, `b${n}`]);
    assert.equal((await r.run(prompts(...keys), "--concurrency", "8")).code, 0);
    assert.deepEqual(r.books.lines("overlaps"), []);
    for (const name of ["a", "b"]) {
      const own = (key) => key.startsWith(name);
      assert.deepEqual(r.effects().filter(own), keys.filter(own));
    }
  });

  it("case 12: holds a turn that reports a failure as text, and one that is empty", async (t) => {
    const r = rig(t, { text: [["say:API error 500"]], empty: [["usage"]] });
    const { text, empty, code } = await r.run(prompts("text", "empty"));
    assertHas(text, { state: "interrupted", cause: "agent-error", text: "API error 500" });
    assertHas(empty, { state: "interrupted", cause: "agent-error", text: null });
    assert.match((await r.cli("show", "empty")).stdout, /the agent ended the turn with no output/);
    assert.equal(code, 6);
    assert.deepEqual(r.sent(), ["text", "empty"]);
  });
});
