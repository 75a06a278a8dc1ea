// A trial is a turn whose requests were all denied. It may be resent, unless it also acted, however late.
import assert from "node:assert/strict";
import { it } from "node:test";
import { outboxOver } from "../../src/api/open-outbox.js";
import { wireOutbox } from "../../src/api/wiring.js";
import { systemClock } from "../../src/base/clock.js";
import { MemoryStore } from "../../src/store/memory-store.js";
import { deliver, prompts, rig, until } from "../rig/rig.js";

const steps = (...list) => `steps:${JSON.stringify(list)}`;
const SHIP = steps("action:./ship", "result");
const ruled = (r) => until("the ruling", () => r.books.lines("rulings").length > 0);

it("does not resend a trial that acted while its completion was being stored", async (t) => {
  let outbox = null;
  t.after(() => outbox?.close());
  const late = `after:late:${steps(`aside:${SHIP}`, "usage")}`;
  const r = rig(t, { actions: true, a1: [["ask", "say", late]] });
  let hasAsked = false;
  const store = new MemoryStore(systemClock);
  const append = store.append.bind(store);
  store.append = async (worker, write) => {
    if (write.prompts.some(({ prompt }) => prompt.state === "completed") && !hasAsked) {
      r.mark("late");
      await until("the late request", () => hasAsked);
    }
    return append(worker, write);
  };
  // The agent sends this update just behind its request.
  const onUpdate = ({ update }) => {
    hasAsked ||= update.sessionUpdate === "usage_update";
  };
  const options = { agent: r.agent, cwd: r.folder, permissions: "deny-all", onUpdate };
  const wired = await wireOutbox(options, { store });
  await wired.start();
  outbox = outboxOver(wired, options);

  await deliver(outbox, prompts("a1"));
  await ruled(r);
  assert.deepEqual(r.effects(), ["./ship"]);
  await assert.rejects(outbox.resolve("a1", "resend"), /also acted/);
});

it("refuses the late action of a trial whose resend has been ordered", async (t) => {
  const r = rig(t, {
    actions: true,
    a1: [
      ["ask", "say", `after:late:${SHIP}`],
      [SHIP, "say"],
    ],
    b1: [["mark:b1 began", "await:over", "say"]],
  });
  const outbox = await r.open({ permissions: "deny-all", concurrency: 1 });
  await deliver(outbox, prompts("a1"));
  // This takes the only slot, so that the resend has to wait.
  await outbox.send(prompts("b1")[0]);
  await r.marked("b1 began");
  await outbox.resolve("a1", "resend");
  r.mark("late");
  await ruled(r);
  r.mark("over");
  assert.equal((await outbox.settled("a1")).state, "completed");
  assert.deepEqual(r.effects(), ["./ship"]);
});

it("denies a late action that needs approval, since no turn is left to wait for the answer", async (t) => {
  const r = rig(t, { actions: true, a1: [["say", `after:late:${SHIP}`]] });
  const outbox = await r.open({ permissions: "approve-all", ask: ["./ship*"] });
  await deliver(outbox, prompts("a1"));
  r.mark("late");
  await until(
    "a ruling or a question",
    async () => r.books.lines("rulings").length + (await outbox.approvals()).length > 0,
  );
  assert.deepEqual([await outbox.approvals(), r.effects()], [[], []]);
});
