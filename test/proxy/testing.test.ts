import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { openOutbox } from "acp-retry";
import { failingLink, scriptedAgent } from "acp-retry/testing";
import { assertHas, deliver, prompts, until } from "../rig/rig.js";

async function outboxFor(t, scripted, options) {
  const outbox = await openOutbox({ db: ":memory:", agent: scripted.agent, onWarning() {}, ...options });
  t.after(() => outbox.close().then(scripted.remove));
  return outbox;
}

describe("acp-retry/testing", { concurrency: 2 }, () => {
  it("takes each turn's steps in order, across its restarts", async (t) => {
    const scripted = scriptedAgent([["refuse"], ["ask", "act", "say"], ["act", "error"], ["hang"]]);
    const outbox = await outboxFor(t, scripted, { permissions: "deny-all" });
    assertHas((await deliver(outbox, prompts("one"))).one, { state: "completed", attempts: 2, denied: 1 });
    assertHas((await deliver(outbox, prompts("two"))).two, { state: "in-doubt", cause: "agent-error" });
    await outbox.send({ key: "three", prompt: "three" });
    await until("the prompt", () => scripted.received().includes("three"));
    await outbox.cancel("three");
    assert.equal((await outbox.settled("three")).state, "cancelled");
    assert.deepEqual([scripted.received(), scripted.effects()], [["one", "one", "two", "three"], ["two"]]);
  });

  for (const [fault, arrived] of [
    ["cut-before", []],
    ["cut-after", ["one"]],
  ]) {
    it(`${fault} looks the same to the client as the other cut`, async (t) => {
      const scripted = scriptedAgent([["act"]]);
      const agent = () =>
        failingLink(scripted.connect(), ({ method }) => method === "session/prompt" && fault);
      assert.equal(
        (await deliver(await outboxFor(t, scripted, { agent }), prompts("one"))).one.state,
        "in-doubt",
      );
      await until("the agent", () => scripted.effects().length === arrived.length);
      assert.deepEqual(scripted.effects(), arrived);
    });
  }

  it("reports its actions if its script has one, and a crashed turn then finishes once", async (t) => {
    const scripted = scriptedAgent([
      ["action", "result", "crash"],
      ["action", "result", "say"],
    ]);
    const { one } = await deliver(await outboxFor(t, scripted), prompts("one"));
    assertHas(one, { state: "completed", attempts: 2 });
    assert.deepEqual(scripted.effects(), ["one"]);
  });

  it("names a step that it does not know", () => {
    assert.throws(() => scriptedAgent([["explode"]]), { code: "bad-input", message: /"crash"/ });
  });
});
