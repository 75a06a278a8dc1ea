import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

/** Starts a1, cancels it from another process once it is running, and gives the run's records. */
async function cancelRunning(r) {
  const run = r.startRun(prompts("a1", "a2"), "--approve-all");
  await r.marked("running");
  assert.equal((await r.cli("cancel", "a1")).code, 0);
  return (await run.done).records();
}

describe("cancel", { concurrency: 3 }, () => {
  it("never sends a prompt that was cancelled in the queue", async (t) => {
    const r = rig(t);
    await r.cli("send", "--key", "a1", "--conversation", "a", "a1");
    await r.cli("cancel", "a1");
    const { a1, code } = await r.run(prompts("a1", "a2"));
    assertHas(a1, { state: "cancelled", attempts: 0 });
    assert.equal(code, 0);
    assert.deepEqual(r.sent(), ["a2"]);
  });

  it("ends a turn that runs in another process, and the conversation goes on", async (t) => {
    const r = rig(t, { a1: [["save", "mark:running", "await-cancel", "end:cancelled"]] });
    const { a1, a2 } = await cancelRunning(r);
    assertHas(a1, { state: "cancelled", stopReason: "cancelled" });
    assertHas(a2, { state: "completed" });
    assert.equal(r.received("session/cancel").length, 1);
  });

  it("lets a racing end_turn win", async (t) => {
    const r = rig(t, { a1: [["save", "mark:running", "await-cancel", "act", "say"]] });
    assertHas((await cancelRunning(r)).a1, { state: "completed" });
  });

  it("grants nothing after a cancel", async (t) => {
    const r = rig(t, { a1: [["save", "mark:running", "await-cancel", "ask", "act", "end:cancelled"]] });
    assertHas((await cancelRunning(r)).a1, { state: "cancelled" });
    assert.deepEqual(r.effects(), ["a2"]);
  });

  it("holds a prompt whose cancel the agent never confirms, and bars its resend", async (t) => {
    const r = rig(t, { a1: [["save", "say", "mark:running", "hang"]] });
    assertHas((await cancelRunning(r)).a1, { state: "interrupted", cause: "timeout" });
    const { code, stderr } = await r.cli("resolve", "a1", "--resend");
    assert.match(stderr, /cancelled, which bars a resend/);
    assert.equal(code, 2);
  });

  it("takes no confirmation from an agent that is being stopped", async (t) => {
    const r = rig(t, { a1: [["save", "tool:in_progress", "mark:running", "await-eof", "end:cancelled"]] });
    assertHas((await cancelRunning(r)).a1, { state: "interrupted", cause: "timeout" });
  });

  it("does not call a turn cancelled that the user did not cancel", async (t) => {
    const r = rig(t, { a1: [["save", "end:cancelled"]] });
    assertHas((await r.run(prompts("a1"))).a1, { state: "interrupted", cause: "stopped-early" });
  });
});

describe("resolve", { concurrency: 3 }, () => {
  for (const [resolution, state, effects] of [
    ["done", "completed", ["a1", "a2"]],
    ["drop", "cancelled", ["a1", "a2"]],
    ["resend", "completed", ["a1", "a1", "a2"]],
  ]) {
    it(`--${resolution} from another process frees the conversation in an outbox that is open`, async (t) => {
      const r = rig(t, { a1: [["save", "act", "say", "die"]] });
      let freed: (record: unknown) => void;
      const a2 = new Promise((resolve) => {
        freed = resolve;
      });
      const onChange = (record) => record.key === "a2" && record.state === "completed" && freed(record);
      const outbox = await r.open({ onChange });
      await deliver(outbox, prompts("a1", "a2"));
      assert.equal((await r.cli("resolve", "a1", `--${resolution}`)).code, 0);
      await a2;
      assertHas(await outbox.get("a1"), { state });
      assert.deepEqual(r.effects(), effects);
    });
  }

  it("sends a resent prompt before a later one whose session is still being set up", async (t) => {
    const r = rig(t, {
      a1: [['refuse:{"transient":false}']],
      initialize: [[], ["mark:starting", "await:resent"]],
    });
    await r.run(prompts("a1"));
    const run = r.startRun(prompts("a2"));
    await r.marked("starting");
    await r.cli("resolve", "a1", "--resend");
    r.mark("resent");
    await run.done;
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("takes one of two resolutions that race", async (t) => {
    const r = rig(t, { a1: [["save", "say", "die"]] });
    await r.run(prompts("a1"));
    const both = await Promise.all([r.cli("resolve", "a1", "--done"), r.cli("resolve", "a1", "--resend")]);
    assert.deepEqual(both.map(({ code }) => code).sort(), [0, 2]);
  });
});

describe("prune", () => {
  it("drops the text of final prompts, still knows their keys, and leaves a held one whole", async (t) => {
    const r = rig(t, { b1: [["save", "say", "die"]] });
    await r.run(prompts("a1", "b1"));
    assert.match((await r.cli("prune", "--older-than", "1d")).stdout, /Pruned 0 prompts/);
    assert.match((await r.cli("prune", "--older-than", "0s")).stdout, /Pruned 1 prompt\b/);
    const { a1, b1 } = await r.run(prompts("a1", "b1"));
    assertHas(a1, { state: "completed", text: null });
    assertHas(b1, { state: "interrupted", text: "did b1" });
    assert.equal((await r.run([{ key: "a1", prompt: "other" }])).code, 2);
    assert.deepEqual(r.sent(), ["a1", "b1"]);
  });
});
