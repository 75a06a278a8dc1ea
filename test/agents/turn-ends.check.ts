import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { answerFor, commandFor, promptFor } from "./mock-model.js";
import { stage } from "./stage.js";

const inBackground = (word) => ({ type: "command", text: `sleep 2; ${commandFor(word)}`, background: true });

for (const agent of agentsMatching()) {
  for (const protocol of agent.protocols) {
    const version = ["--protocol", String(protocol)];

    describe(`${agent.name} ${agent.version} on v${protocol}: a turn`, () => {
      it("with a command completes with its answer, and nothing to remark", slow, async (t) => {
        const s = await stage(t, agent);
        const { code, stderr, one, two } = await s.run(["one", "two"], ...version);
        assert.equal(code, 0, stderr);
        assertHas(one, { state: "completed", text: answerFor("one"), attempts: 1 });
        assertHas(two, { state: "completed", text: answerFor("two"), attempts: 1 });
        assert.match(stderr.trim(), /^2 completed\.(?: In all: .*)?$/);
        assert.deepEqual(s.effects(), ["one", "two"]);
      });

      it("whose model answers with nothing is not completed", slow, async (t) => {
        const s = await stage(t, agent);
        // An agent may ask its model again.
        s.model.script("one", ...Array(5).fill({ type: "answer", text: "" }));
        // By default a witnessed turn would be followed up until the model does answer.
        const { code, stderr, one } = await s.run(["one"], "--on-interrupted", "hold", ...version);
        assertHas(one, { state: "interrupted", attempts: 1 });
        assert.equal(code, 6, stderr);
      });

      it("is not over until its background command is", slow, async (t) => {
        const s = await stage(t, agent);
        s.model.script("one", inBackground("one"));
        s.model.script("three", inBackground("three"));
        const { code, stderr, one } = await s.run(["one", "two", "three"], ...version);
        assert.deepEqual(s.effects(), ["one", "two", "three"], stderr);
        assert.equal(code, 0, stderr);
        assert.ok(one.text.startsWith(answerFor("one")), one.text);
        assert.deepEqual(s.alive(), []);
      });

      if (agent.name === "claude-agent-acp") {
        it("grants a sub-agent's command, and leaves the sub-agent's words out of its answer", async (t) => {
          const s = await stage(t, agent);
          s.model.script("one", { type: "delegate", text: promptFor("inner") });
          const { code, stderr, one } = await s.run(["one"], ...version);
          assert.equal(code, 0, stderr);
          assertHas(one, { state: "completed", text: answerFor("one"), attempts: 1 });
          assert.deepEqual(s.effects(), ["inner"]);
        });
      }
    });
  }
}
