import assert from "node:assert/strict";
import { test } from "node:test";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";

test("a prompt that always kills the agent cuts the others short only once", async (t) => {
  const bystander = (name) => [
    ["save", "say", `mark:${name}`, "hang"],
    ["save", "delay:300", "act", "say"],
  ];
  const r = rig(t, {
    poison: [["always", "save", "say", "await:one", "await:two", "delay:100", "die"]],
    one: bystander("one"),
    two: bystander("two"),
  });
  const outbox = await r.open({ concurrency: 3, onInterrupted: "continue", maxAttempts: 3 });
  const { poison, one, two } = await deliver(outbox, prompts("poison", "one", "two"));
  assertHas(poison, { state: "interrupted", attempts: 3 });
  for (const record of [one, two]) assertHas(record, { state: "completed", attempts: 2 });
});

test("new work starts on a new agent while the old one drains, and no session is in both", async (t) => {
  const r = rig(t, {
    long: [["save", "say", "mark:long", "await:go", "act", "say"]],
    error: [["save", "await:long", "error:-32603"]],
  });
  const asked = [];
  const verify = ({ key }) => asked.push(key) && "unknown";
  const outbox = await r.open({ concurrency: 2, verify });
  await deliver(outbox, prompts("a1"));
  for (const entry of prompts("long", "error")) await outbox.send(entry);
  await until("the error", () => r.sent().includes("error"));
  // The failed turn's slot is free only once its agent is draining, so these all come after that.
  await outbox.send(prompts("a2")[0]);
  await deliver(outbox, prompts("one", "two"));
  assert.deepEqual(r.effects(), ["a1", "one", "two"]);
  assert.deepEqual([r.alive().length, r.received("session/load"), asked], [2, [], []]);

  r.mark("go");
  const { long, error, a2 } = await deliver(outbox, prompts("long", "error", "a2"));
  assertHas(long, { state: "completed", attempts: 1 });
  assertHas(a2, { state: "completed", attempts: 1 });
  assert.deepEqual([error.state, asked, r.alive().length], ["interrupted", ["error"], 1]);
});

test("an old hold is loaded again only when that could settle it", async (t) => {
  const r = rig(t, { held: [["die"]] });
  async function runWith(options) {
    const outbox = await r.open(options);
    const { held } = await deliver(outbox, prompts("held"));
    await outbox.close();
    return [held.state, r.received("session/load").length];
  }
  assert.deepEqual(await runWith({}), ["in-doubt", 1]);
  assert.deepEqual(await runWith({ onInterrupted: "continue", verify: () => "unknown" }), ["in-doubt", 1]);
  assert.equal(r.starts(), 2);
  assert.deepEqual(await runWith({ verify: () => "not-done" }), ["completed", 2]);
});
