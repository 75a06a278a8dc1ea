import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

describe("what is proven safe goes again by itself", { concurrency: 3 }, () => {
  for (const method of ["initialize", "session/new", "session/set_mode"]) {
    it(`resends after a death in ${method}, at no cost to the prompt`, async (t) => {
      const r = rig(t, { [method]: [["die"], ["error:-32603"]] });
      const { a1, code } = await r.run(prompts("a1"), "--mode", "plan", "--max-attempts", "1");
      assertHas(a1, { state: "completed", attempts: 1, cause: null });
      assert.equal(code, 0);
      assert.deepEqual(r.effects(), ["a1"]);
    });
  }

  it("sends to a new agent when the old one died between two turns", async (t) => {
    const r = rig(t);
    const outbox = await r.open();
    await deliver(outbox, prompts("a1"));
    const [pid] = r.alive();
    process.kill(pid, "SIGKILL");
    // Without a turn of the event loop, so that the outbox has not yet been told of the exit.
    while (r.alive().includes(pid));
    assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("resends a prompt that the agent refused as safe, no sooner than it asked", async (t) => {
    const r = rig(t, { a1: [['refuse:{"retryAfterMs":1200}']] });
    const { a1, a2, stderr } = await r.run(prompts("a1", "a2", "b1"));
    assertHas(a1, { state: "completed", attempts: 2 });
    assertHas(a2, { state: "completed" });
    assert.match(stderr, /a1: .*safe to resend, and goes again/);
    assert.ok(r.effects().indexOf("a1") < r.effects().indexOf("a2"));
    const { timeline } = JSON.parse((await r.cli("show", "a1", "--format", "json")).stdout);
    const [first, second] = timeline
      .filter(({ text }) => text.startsWith("attempt"))
      .map(({ at }) => Date.parse(at));
    assert.ok(second - first >= 1200);
  });

  it("rejects a prompt that is out of attempts, goes on, and gives it a fresh budget on resend", async (t) => {
    const r = rig(t, { a1: [["refuse"], ["refuse"], ["refuse"]] });
    const { a1, a2, code } = await r.run(prompts("a1", "a2"), "--max-attempts", "2");
    assertHas(a1, { state: "rejected", verdict: "safe-to-resend", reason: "agent-rejected", attempts: 2 });
    assertHas(a2, { state: "completed" });
    assert.equal(code, 1);
    await r.cli("resolve", "a1", "--resend");
    assertHas((await r.run(prompts("a1"), "--max-attempts", "2")).a1, { state: "completed", attempts: 4 });
    assert.deepEqual(r.effects(), ["a2", "a1"]);
  });

  it("does not retry a safe refusal that is not transient", async (t) => {
    const r = rig(t, { a1: [['refuse:{"transient":false}']] });
    assertHas((await r.run(prompts("a1"))).a1, { state: "rejected", attempts: 1 });
    assert.deepEqual(r.sent(), ["a1"]);
  });

  it("does not believe a safe refusal that follows activity", async (t) => {
    const r = rig(t, { a1: [["save", "tool:in_progress", "act", "refuse"]] });
    assertHas((await r.run(prompts("a1"))).a1, {
      state: "interrupted",
      verdict: "incorporated",
      attempts: 1,
    });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("keeps the doubt about attempt 1 when attempt 2 is cleanly refused", async (t) => {
    const r = rig(t, { a1: [["act", "die"], ['refuse:{"transient":false}']] });
    await r.run(prompts("a1"));
    await r.cli("resolve", "a1", "--resend");
    assertHas((await r.run(prompts("a1"))).a1, { verdict: "possibly-incorporated", attempts: 2 });
  });
});

describe("a hold is no wider than its conversation", () => {
  it("loses nothing and repeats nothing under 20 faults in 40 prompts", async (t) => {
    const faults = [
      ["die"],
      ["save", "die"],
      ["act", "die"],
      ["save", "act", "die"],
      ["save", "act", "say", "exit:1"],
      ["error:-32603"],
      ["save", "act", "error:-32603"],
      ["save", "ask", "act", "die"],
      ["save", "act", "say", "end:max_tokens"],
      ["refuse"],
    ];
    const keys = Array.from({ length: 40 }, (_, at) => `${"abcd"[at % 4]}${Math.floor(at / 4)}`);
    const struck = keys.filter((_, at) => at % 8 < 4).slice(0, 20);
    const r = rig(t, Object.fromEntries(struck.map((key, at) => [key, [faults[at % faults.length]]])));
    const outbox = await r.open({ permissions: "approve-all" });
    await Promise.all(prompts(...keys).map((entry) => outbox.send(entry)));
    let held = 0;
    for (const key of keys) {
      if ((await outbox.settled(key)).state === "completed") continue;
      held++;
      await outbox.resolve(key, r.effects().includes(key) ? "done" : "resend");
      assertHas(await outbox.settled(key), { state: "completed" });
    }
    for (const name of "abcd") {
      const own = (key) => key.startsWith(name);
      assert.deepEqual(r.effects().filter(own), keys.filter(own));
    }
    assert.equal(held, 18, "all but the two safe refusals");
  });

  it("completes the prompts beside a held one, and blocks only those behind it", async (t) => {
    const r = rig(t, { a1: [["act", "die"]] });
    const { a1, a2, b1, solo, code, stderr } = await r.run(prompts("a1", "a2", "b1", "solo"));
    assertHas(a1, { state: "in-doubt" });
    assertHas(a2, { state: "queued", blockedBy: "a1", verdict: null });
    for (const record of [b1, solo]) assertHas(record, { state: "completed" });
    assert.equal(code, 6);
    assert.match(
      stderr,
      /It blocks 1 prompt[\s\S]*Next: acp-retry resolve a1 --continue \| --done \| --resend \| --drop/,
    );
    assert.deepEqual(r.effects(), ["a1", "b1", "solo"]);
  });
});
