// What a session does after its turn has completed, and what comes next in its conversation.
import assert from "node:assert/strict";
import { it } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { outboxOver } from "../../src/api/open-outbox.js";
import { wireOutbox } from "../../src/api/wiring.js";
import { systemClock } from "../../src/base/clock.js";
import { MemoryStore } from "../../src/store/memory-store.js";
import { deliver, prompts, rig, until } from "../rig/rig.js";

const steps = (...list) => `steps:${JSON.stringify(list)}`;
const SHIP = steps("action:./ship", "result");
const SLOW_SHIP = steps("action:./ship", "await:go", "act", "result");
const ruled = (r) => until("the ruling", () => r.books.lines("rulings").length > 0);

/** Gives the prompt that waits behind the late action all the time that another conversation's whole turn takes. */
async function finishAfterAnotherTurn(r, outbox) {
  await deliver(outbox, prompts("b1"));
  r.mark("go");
}

it("sends a conversation's next prompt only once a late action has ended", async (t) => {
  const r = rig(t, { actions: true, a1: [["say", `after:late:${SLOW_SHIP}`]] });
  const outbox = await r.open({ concurrency: 2, backgroundTimeout: 20 });
  await deliver(outbox, prompts("a1"));
  r.mark("late");
  await ruled(r);
  await outbox.send(prompts("a2")[0]);
  await finishAfterAnotherTurn(r, outbox);
  await outbox.settled("a2");
  assert.deepEqual(r.effects(), ["./ship", "b1", "a1", "a2"]);
});

it("gives a trial's follow-up the result of a late action that was running when it was ordered", async (t) => {
  const r = rig(t, {
    actions: true,
    a1: [
      ["ask", "say", `after:late:${SLOW_SHIP}`],
      [SHIP, "say"],
    ],
  });
  const outbox = await r.open({ permissions: "deny-all", concurrency: 2, backgroundTimeout: 20 });
  await deliver(outbox, prompts("a1"));
  r.mark("late");
  await ruled(r);
  await outbox.resolve("a1", "continue");
  await finishAfterAnotherTurn(r, outbox);
  assert.equal((await outbox.settled("a1")).state, "completed");
  assert.deepEqual(r.effects(), ["./ship", "b1"]);
});

it("refuses the late action of a trial whose follow-up has been ordered", async (t) => {
  let outbox = null;
  t.after(() => outbox?.close());
  const r = rig(t, {
    actions: true,
    a1: [
      ["ask", "say", `after:late:${SHIP}`],
      [SHIP, "say"],
    ],
  });
  const store = new MemoryStore(systemClock);
  const append = store.append.bind(store);
  store.append = async (worker, write) => {
    if (write.prompts.some(({ prompt }) => prompt.attempts.length === 2)) {
      r.mark("late");
      await ruled(r);
    }
    return append(worker, write);
  };
  const options = { agent: r.agent, cwd: r.folder, permissions: "deny-all" };
  const wired = await wireOutbox(options, { store });
  await wired.start();
  outbox = outboxOver(wired, options);

  await deliver(outbox, prompts("a1"));
  await outbox.resolve("a1", "continue");
  assert.equal((await outbox.settled("a1")).state, "completed");
  assert.deepEqual(r.effects(), ["./ship"]);
});

it("keeps a completed answer when the agent takes text back during a late action", async (t) => {
  const reset = {
    sessionUpdate: "agent_message_chunk",
    content: { type: "text", text: "" },
    _meta: { reset: true },
  };
  // The text of a turn is saved a second after it has changed.
  const late = steps("action:./ship", `update:${JSON.stringify(reset)}`, "delay:1300", "result", "mark:over");
  const r = rig(t, { actions: true, protocolVersion: 1, a1: [["say", `after:late:${late}`]] });
  const outbox = await r.open();
  await deliver(outbox, prompts("a1"));
  r.mark("late");
  await r.marked("over");
  assert.equal((await outbox.get("a1")).text, "did a1");
});

for (const [what, first] of [
  ["a turn", "save"],
  ["a trial", "ask"],
]) {
  it(`keeps no answer of ${what} in memory for the sake of a late request`, async (t) => {
    setFlagsFromString("--expose-gc");
    const collect = runInNewContext("gc");
    const heapMegabytes = () => {
      collect();
      return process.memoryUsage().heapUsed / 1e6;
    };
    const r = rig(t, { turn: [first, "say-megabytes:1"] });
    const outbox = await r.open({ permissions: "deny-all" });
    await deliver(outbox, prompts("first"));
    const before = heapMegabytes();
    for (let count = 0; count < 12; count++) await deliver(outbox, prompts(`lone-${count}`));
    const grown = heapMegabytes() - before;
    assert.ok(grown < 8, `the heap grew by ${grown} MB`);
  });
}
