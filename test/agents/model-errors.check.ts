import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { stage } from "./stage.js";

for (const agent of agentsMatching()) {
  for (const protocol of agent.protocols) {
    const version = ["--protocol", String(protocol)];
    const isQuick = agent.name === "codex-acp" && protocol === 1;

    describe(`${agent.name} ${agent.version} on v${protocol}: a model that fails`, () => {
      // The others answer with an error, and the checks below cover that.
      for (const status of agent.name === "codex-acp" ? [429, 500] : []) {
        it(`with ${status} does not complete the prompt`, isQuick ? {} : slow, async (t) => {
          const s = await stage(t, agent);
          s.model.failBefore("one", status, agent.tries);
          const { code, stderr, one } = await s.run(["one"], ...version);
          assertHas(one, { state: "interrupted", cause: "agent-error", attempts: 1 });
          assert.equal(code, 6, stderr);
          assert.deepEqual(s.effects(), []);
        });
      }

      for (const [when, fail] of [
        ["before", "failBefore"],
        ["after", "failAfter"],
      ]) {
        const options = isQuick && when === "after" ? {} : slow;
        it(`with 429 ${when} the command ends, under continue, in one effect`, options, async (t) => {
          const s = await stage(t, agent);
          s.model[fail]("one", 429, agent.tries);
          const { code, stderr, one } = await s.run(["one"], ...version, "--on-interrupted", "continue");
          assert.deepEqual(s.effects(), ["one"], stderr);
          assert.equal(code, 0, stderr);
          // The model asks for the command again, and only the guard stands in its way.
          assertHas(one, { state: "completed", attempts: 2, denied: when === "after" ? 1 : 0 });
          assert.deepEqual(s.alive(), []);
        });
      }
    });
  }
}
