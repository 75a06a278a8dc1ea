import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { describe, it } from "node:test";
import { agentsMatching, slow } from "./catalog.mjs";
import { stage } from "./stage.js";

for (const agent of agentsMatching()) {
  for (const protocol of agent.protocols) {
    describe(`${agent.name} ${agent.version} on v${protocol}: acp-retry check`, () => {
      it("refutes no more than is known of it, and leaves nothing behind", slow, async (t) => {
        const s = await stage(t, agent);
        // The mock is far quicker than a model, and would end that turn before the kill.
        s.model.stallAfter("acted");
        const { code, stderr, lines } = await s.cli(
          ...["check", "--format", "json", "--protocol", String(protocol), ...s.target],
        );
        assert.equal(code, 0, stderr);
        const [{ drills, assumptions, flags }] = lines();
        for (const { name, outcome, seen } of drills) t.diagnostic(`${name}: ${outcome}: ${seen}`);
        t.diagnostic(`${JSON.stringify(assumptions)} ${flags.join(" ")}`);
        const refuted = Object.keys(assumptions).filter((name) => assumptions[name] === "refuted");
        const ignoresKey = agent.name === "claude-agent-acp" && protocol === 2;
        assert.deepEqual(refuted, ignoresKey ? ["v2-conformant"] : []);
        assert.equal(assumptions["asks-before-acting"], "not-refuted");
        assert.deepEqual(s.alive(), []);
        assert.ok(!readdirSync(s.tmp).some((name) => name.startsWith("acp-retry-check-")));
      });
    });
  }
}
