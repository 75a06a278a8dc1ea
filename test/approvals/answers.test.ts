// What becomes of an answer: its wait for a slot, and its use by later attempts.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { rig, until } from "../rig/rig.js";
import { approveAll, RULES, send, waiting } from "./steps.js";

async function approveAfterCrash(r, outbox, count) {
  const approvals = await waiting(outbox, count);
  r.mark("asked");
  await until("recovery", async () => (await outbox.get("a1")).state === "queued");
  await approveAll(outbox, approvals);
}

describe("an approval", { concurrency: 2 }, () => {
  it("is not handed on once a follow-up has asked in other words", async (t) => {
    const r = rig(t, {
      actions: true,
      a1: [
        ["save", "after:asked:die", "action:git push"],
        ["action:git push origin", "result", "die"],
        ["say"],
      ],
    });
    const outbox = await r.open({ ...RULES, db: ":memory:" });
    await send(outbox, "a1");
    await approveAfterCrash(r, outbox, 1);
    await approveAll(outbox, await waiting(outbox, 1));
    const { state } = await outbox.settled("a1");
    assert.doesNotMatch(r.received("session/prompt")[2].params.prompt[0].text, /same call again/);
    assert.equal(state, "completed");
  });

  it("still holds in a follow-up that first asks for something else", async (t) => {
    const r = rig(t, {
      actions: true,
      a1: [
        ["save", "after:asked:die", "action:git push a"],
        ["action:git push b", "result", "action:git push a", "result", "say"],
      ],
    });
    const outbox = await r.open({ ...RULES, db: ":memory:" });
    await send(outbox, "a1");
    await approveAfterCrash(r, outbox, 1);
    await approveAll(outbox, await waiting(outbox, 1));
    assert.equal((await outbox.settled("a1")).state, "completed");
    assert.deepEqual(r.effects(), ["git push b", "git push a"]);
  });

  for (const [what, second] of [
    ["is approved with it", "now"],
    ["begins to wait after it", "later"],
  ]) {
    it(`waits for a slot though another call ${what}`, async (t) => {
      const r = rig(t, {
        actions: true,
        a1: [["save", `after:${second}:action:git push b`, "action:git push a", "await:end", "say"]],
        // The delay only gives a call that takes no notice of slots the time to show that.
        b1: [["mark:b1 began", "await:later", "await:go", "delay:600", "act", "say"]],
      });
      const outbox = await r.open({ ...RULES, db: ":memory:", concurrency: 1, backgroundTimeout: 0.1 });
      r.mark("now");
      await send(outbox, "a1", "b1");
      await r.marked("b1 began");
      await approveAll(outbox, await waiting(outbox, second === "now" ? 2 : 1));
      r.mark("later");
      const rest = await waiting(outbox, second === "now" ? 0 : 1);
      r.mark("go");
      await outbox.settled("b1");
      await approveAll(outbox, rest);
      await until("both calls", () => r.effects().length === 3);
      r.mark("end");
      assert.equal(r.effects()[0], "b1");
    });
  }
});
