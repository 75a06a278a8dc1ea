import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { answerFor, commandFor, promptFor } from "./mock-model.js";
import { stage } from "./stage.js";

for (const agent of agentsMatching()) {
  describe(`${agent.name} ${agent.version}: a conversation`, () => {
    it("goes on in a second run, in the same session and with its history", slow, async (t) => {
      const s = await stage(t, agent);
      const first = await s.run(["one"]);
      assert.equal(first.code, 0, first.stderr);
      assertHas(first.one, { state: "completed", text: answerFor("one"), attempts: 1 });
      assert.ok(first.one.sessionId);
      assert.deepEqual(s.alive(), [], "the second turn must meet a new agent");

      const second = await s.run(["one", "two"]);
      assert.equal(second.code, 0, second.stderr);
      assert.deepEqual(second.one, first.one);
      assertHas(second.two, { state: "completed", sessionId: first.one.sessionId, attempts: 1 });
      assert.equal(second.two.text, answerFor("two"), "the replay is no part of the answer");

      const { history } = s.model.requests.find(({ word }) => word === "two");
      assert.deepEqual(
        history.filter(({ type }) => type !== "result").map(({ text }) => text),
        [promptFor("one"), commandFor("one"), answerFor("one"), promptFor("two")],
      );
      assert.deepEqual(s.effects(), ["one", "two"]);
      assert.deepEqual(s.alive(), []);
    });
  });
}
