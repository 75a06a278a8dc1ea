// Calls that wait for a person, together with each other and with a drain.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, prompts, rig, until } from "../rig/rig.js";
import { approveAll, RULES, send, waiting } from "./steps.js";

const BOTH = ["aside:action:git push a", "action:git push b"];

describe("calls that wait for approval", { concurrency: 2 }, () => {
  it("leave the concurrency as it was when two of them are answered together", async (t) => {
    const r = rig(t, {
      actions: true,
      a1: [["save", ...BOTH, "say"]],
      b1: [["mark:b1 began", "await:go", "say"]],
    });
    const outbox = await r.open({ ...RULES, concurrency: 1, backgroundTimeout: 0.1, onInterrupted: "hold" });
    await send(outbox, "a1");
    await approveAll(outbox, await waiting(outbox, 2));
    await outbox.settled("a1");
    await send(outbox, "b1", "c1");
    await r.marked("b1 began");
    // With a second slot, c1 would be claimed by now, and this one could not overtake it.
    await outbox.send({ ...prompts("d1")[0], priority: 1 });
    r.mark("go");
    await Promise.all(["c1", "d1"].map((key) => outbox.settled(key)));
    assert.deepEqual(r.sent(), ["a1", "b1", "d1", "c1"]);
  });

  it("go on in an agent that drains, though the only slot waits for that drain", async (t) => {
    const r = rig(t, {
      initialize: [[], ["mark:second start", "exit:1"]],
      a1: [["save", "ask", "act", "say"]],
      b1: [["save", "say", "error:-32603"]],
    });
    const outbox = await r.open({ ask: ["run a1"], concurrency: 1 });
    await send(outbox, "a1", "b1", "c1");
    await r.marked("second start");
    await outbox.approve("a1");
    await until("both effects", () => r.effects().length === 2);
    assert.deepEqual(r.effects(), ["a1", "c1"]);
  });

  it("hold a follow-up that makes only one of two approved calls", async (t) => {
    const r = rig(t, {
      actions: true,
      a1: [
        ["save", "after:asked:die", ...BOTH],
        ["action:git push a", "result", "say"],
      ],
    });
    const outbox = await r.open(RULES);
    await send(outbox, "a1");
    const approvals = await waiting(outbox, 2);
    r.mark("asked");
    await until("recovery", async () => (await outbox.get("a1")).state === "queued");
    await approveAll(outbox, approvals);
    assertHas(await outbox.settled("a1"), { state: "interrupted", cause: "permission-denied" });
    assert.deepEqual(r.effects(), ["git push a"]);
  });
});
