import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { stage } from "./stage.js";

for (const agent of agentsMatching()) {
  describe(`${agent.name} ${agent.version}: a command that writes`, () => {
    it("is asked for first, and does not run when denied", slow, async (t) => {
      const s = await stage(t, agent);
      const { stderr, one } = await s.run(["one"], "--deny-all");
      assert.equal(one?.denied, 1, stderr);
      assertHas(one, { verdict: "incorporated", attempts: 1 });
      assert.deepEqual(s.effects(), []);
      assert.deepEqual(s.alive(), []);
    });
  });
}
