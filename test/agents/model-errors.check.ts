import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { answerFor } from "./mock-model.js";
import { stage } from "./stage.js";

for (const agent of agentsMatching()) {
  for (const protocol of agent.protocols) {
    const version = ["--protocol", String(protocol)];

    describe(`${agent.name} ${agent.version} on v${protocol}: a model that fails`, () => {
      // The others answer with an error, and the checks below cover that.
      for (const status of agent.name === "codex-acp" ? [429, 500] : []) {
        it(`with ${status} does not complete the prompt`, async (t) => {
          const s = await stage(t, agent, { witness: false });
          s.model.failBefore("one", status, agent.tries);
          const { code, stderr, one } = await s.run(["one"], ...version);
          assertHas(one, { state: "interrupted", cause: "agent-error", attempts: 1 });
          assert.equal(code, 6, stderr);
          assert.deepEqual(s.effects(), []);
        });
      }

      const continued = (s) =>
        s.run(["one"], ...version, "--on-interrupted", "continue", "--max-attempts", "3");

      function assertFinished(s, { code, stderr, one }, denied) {
        assert.deepEqual(s.effects(), ["one"], stderr);
        assert.equal(code, 0, stderr);
        assertHas(one, { state: "completed", text: answerFor("one"), attempts: 2, denied });
        assert.deepEqual(s.alive(), []);
      }

      /** Unwitnessed, Gemini calls a command completed whether it worked or not, so a repeat is a doubt. */
      function assertAfterCommand(s, result, denied) {
        if (agent.name !== "gemini") return assertFinished(s, result, denied);
        assert.deepEqual(s.effects(), ["one"], result.stderr);
        assertHas(result.one, { state: "interrupted", cause: "action-unconfirmed", attempts: 2 });
      }

      it("with 429 before the command is continued to one effect", slow, async (t) => {
        const s = await stage(t, agent, { witness: false });
        s.model.failBefore("one", 429, agent.tries);
        assertFinished(s, await continued(s), 0);
      });

      it("with 429 after the command is continued to one effect", async (t) => {
        const s = await stage(t, agent, { witness: false });
        s.model.heed();
        s.model.failAfter("one", 429, agent.tries);
        assertAfterCommand(s, await continued(s), 0);
      });

      it(
        "with 429 after the command, and then asks for it again, is stopped by the guard",
        slow,
        async (t) => {
          const s = await stage(t, agent, { witness: false });
          s.model.failAfter("one", 429, agent.tries);
          const result = await continued(s);
          if (!agent.stopsAtDenial) return assertAfterCommand(s, result, 1);
          // No follow-up gets past the denial, so whatever should come after the command is never done.
          assert.deepEqual(s.effects(), ["one"]);
          assertHas(result.one, { state: "interrupted", cause: "stopped-early", attempts: 3 });
        },
      );
    });
  }
}
