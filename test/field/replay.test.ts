import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { describe, it } from "node:test";
import { assertHas, prompts, rig } from "../rig/rig.js";

const IN_DOUBT = { state: "in-doubt", verdict: "possibly-incorporated", reason: "no-evidence", attempts: 1 };
const IN_REPLAY = { state: "interrupted", verdict: "incorporated", reason: "replay-present", attempts: 1 };

describe("replay proves less than it seems to", { concurrency: 3 }, () => {
  it("case 1: holds a prompt that the agent acted on but never saved", async (t) => {
    const r = rig(t, { a2: [["act", "die"]] });
    for (const _run of [1, 2]) {
      const { code, a2, a3 } = await r.run(prompts("a1", "a2", "a3"));
      assertHas(a2, { ...IN_DOUBT, cause: "agent-exited" });
      assertHas(a3, { state: "queued", blockedBy: "a2", attempts: 0 });
      assert.equal(code, 6);
    }
    assert.deepEqual(r.effects(), ["a1", "a2"]);
    assert.equal(r.received("session/load").length, 1, "a second look could settle nothing");
    assert.match((await r.cli("show", "a2")).stdout, /the prompt is not in it, which does not prove/);
  });

  it("case 2: waits for a replay that follows the load response, and keeps it out of the next answer", async (t) => {
    const r = rig(t, { lateReplayMs: 400, a2: [["delay:900", "save", "act", "say"]] });
    await r.run(prompts("a1"));
    const { a2 } = await r.run(prompts("a2"));
    assertHas(a2, { state: "completed", text: "did a2" });
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("case 2: finds the prompt in a late replay", async (t) => {
    const r = rig(t, { lateReplayMs: 300, a2: [["save", "act", "die"]] });
    assertHas((await r.run(prompts("a1", "a2"))).a2, { ...IN_REPLAY, text: null });
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("case 3: matches a replay in other chunks, with added context and no ids", async (t) => {
    const r = rig(t, { replay: "mangled", a2: [["save", "act", "die"]] });
    assertHas((await r.run(prompts("a1", "a2"))).a2, IN_REPLAY);
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("case 3: holds, and does not say absent, when the replay cannot be matched", async (t) => {
    const r = rig(t, { replay: "reworded", a2: [["save", "act", "die"]] });
    assertHas((await r.run(prompts("a1", "a2"))).a2, IN_DOUBT);
    assert.match((await r.cli("show", "a2")).stdout, /does not show whether the prompt is there/);
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  const twice = ["first", "second"].map((key) => ({ key, conversation: "a", prompt: "yes" }));

  it("case 4: does not take the first of two equal prompts for the second", async (t) => {
    const r = rig(t, { yes: [["save", "act", "say"], ["die"]] });
    const { first, second } = await r.run(twice);
    assertHas(first, { state: "completed" });
    assertHas(second, IN_DOUBT);
    assert.deepEqual(r.effects(), ["yes"]);
  });

  it("case 4: does not take a pruned twin for it either", async (t) => {
    const r = rig(t, { yes: [["save", "act", "say"], ["die"]] });
    await r.run(twice.slice(0, 1));
    await r.cli("prune", "--older-than", "0s");
    assertHas((await r.run(twice)).second, IN_DOUBT);
  });

  it("case 4: finds the second of two equal prompts when it is there", async (t) => {
    const r = rig(t, {
      yes: [
        ["save", "act", "say"],
        ["save", "act", "die"],
      ],
    });
    assertHas((await r.run(twice)).second, IN_REPLAY);
    assert.deepEqual(r.effects(), ["yes", "yes"]);
  });

  it("case 5: says that a session which comes back empty is lost, and goes on only when allowed", async (t) => {
    const r = rig(t, { replay: "nothing" });
    const { a1 } = await r.run(prompts("a1"));
    const lost = await r.run(prompts("a2", "b1"));
    assertHas(lost.a2, {
      state: "queued",
      cause: "session-lost",
      verdict: "safe-to-resend",
      reason: "not-sent",
    });
    assertHas(lost.b1, { state: "completed" });
    assert.equal(lost.code, 4);
    assert.match(lost.stderr, /is lost: it came back without its history[\s\S]*--on-session-lost new/);
    assert.deepEqual(r.effects(), ["a1", "b1"]);

    const { a2, code } = await r.run(prompts("a2"), "--on-session-lost", "new");
    assertHas(a2, { state: "completed", cause: null });
    assert.notEqual(a2.sessionId, a1.sessionId);
    assert.equal(code, 0);
  });

  it("case 5: keeps a held prompt held when its session is lost, even if new ones are allowed", async (t) => {
    const r = rig(t, { a2: [["act", "die"]], "session/load": [["always", "error:-32603"]] });
    const { a2, a3, code, stderr } = await r.run(prompts("a1", "a2", "a3"), "--on-session-lost", "new");
    assertHas(a2, IN_DOUBT);
    assertHas(a3, { state: "queued", blockedBy: "a2", cause: "session-lost" });
    assert.match(stderr, /is lost/);
    assert.equal(code, 6);
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  for (const unknownSession of [-32602, -32603, -32002]) {
    it(`case 6: takes ${unknownSession} for an unknown session as session-lost`, async (t) => {
      const r = rig(t, { unknownSession });
      const { a1 } = await r.run(prompts("a1"));
      rmSync(r.books.path(a1.sessionId));
      const { a2, code } = await r.run(prompts("a2"));
      assertHas(a2, { state: "queued", cause: "session-lost", attempts: 0 });
      assert.equal(code, 4);
      assert.deepEqual(r.effects(), ["a1"]);
    });
  }

  it("case 6: tries a load again that failed for a passing reason", async (t) => {
    const r = rig(t, { "session/load": [["error:-32603"], ["die"], ["error:-32002"]] });
    const { a1 } = await r.run(prompts("a1"));
    assertHas((await r.run(prompts("a2"))).a2, { state: "completed", sessionId: a1.sessionId });
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("case 6: replaces a session that never had a finished turn, once its prompt is cleared to go", async (t) => {
    const r = rig(t, { savesSessionLate: true, a1: [["die"]] });
    assertHas((await r.run(prompts("a1"))).a1, IN_DOUBT);
    await r.cli("resolve", "a1", "--resend");
    assertHas((await r.run(prompts("a1"))).a1, { state: "completed", attempts: 2 });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("case 7: restores the mode and options before the next prompt, also in a run without the flags", async (t) => {
    const r = rig(t);
    await r.run(prompts("a1"), "--mode", "plan", "--config", "model=large", "--config", "fast=true");
    await r.run(prompts("a2"));
    const wanted = { mode: "plan", model: "large", fast: true };
    assert.deepEqual(r.books.lines("settings"), [
      { name: "a1", ...wanted },
      { name: "a2", ...wanted },
    ]);
  });

  it("case 7: restores what the agent changed in a turn that crashed", async (t) => {
    const r = rig(t, { a1: [["save", "mode:code", "model:large", "say", "die"]] });
    await r.run(prompts("a1"));
    await r.cli("resolve", "a1", "--done");
    await r.run(prompts("a2"));
    assert.deepEqual(r.books.lines("settings"), [{ name: "a2", mode: "code", model: "large", fast: false }]);
  });
});
