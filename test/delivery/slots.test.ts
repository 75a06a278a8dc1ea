import assert from "node:assert/strict";
import { test } from "node:test";
import { prompts, rig, until } from "../rig/rig.js";

test("a turn that waited for two approvals at once leaves no extra slot behind", async (t) => {
  const r = rig(t, {
    actions: true,
    a1: [["aside:action:git push one", "action:git push two", "await:ran", "say"]],
    b1: [["mark:b1", "await:go", "say"]],
    c1: [["mark:c1", "await:end", "say"]],
  });
  const outbox = await r.open({
    db: ":memory:",
    permissions: "approve-all",
    ask: ["git push*"],
    backgroundTimeout: 0.1,
  });
  for (const entry of prompts("a1", "b1")) await outbox.send(entry);
  await r.marked("b1");
  await until("both calls to wait", async () => (await outbox.approvals()).length === 2);
  for (const { id } of await outbox.approvals()) await outbox.approve("a1", { id });
  r.mark("go");
  await until("both calls to run", () => r.effects().length === 2);
  r.mark("ran");
  await outbox.settled("a1");

  await Promise.all(prompts("c1", "d1").map((entry) => outbox.send(entry)));
  await r.marked("c1");
  const sessions = r.received("session/new").length;
  r.mark("end");
  await outbox.settled("d1");
  assert.equal(sessions, 3);
});
