import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching } from "./catalog.mjs";
import { answerFor, commandFor, promptFor } from "./mock-model.js";
import { stage } from "./stage.js";

const FILES = {
  home: (s) => join(s.home, ".config", "opencode", "opencode.json"),
  project: (s) => join(s.project, "opencode.json"),
};
const PATTERN = { "echo one *": "deny" };

/** Each denies the command for "one". `runs` says whether it lets the command for "two" run. */
const DENY_RULES = [
  { place: "home", runs: true, settings: { permission: { bash: PATTERN } } },
  { place: "project", runs: true, settings: { permission: { bash: { "*": "ask", ...PATTERN } } } },
  { place: "home", runs: true, settings: { permission: { "*": "allow", bash: PATTERN } } },
  {
    place: "project",
    runs: true,
    settings: { permission: { bash: { "*": "deny", "echo two *": "allow" } } },
  },
  { place: "home", runs: true, settings: { agent: { build: { permission: { bash: PATTERN } } } } },
  { place: "home", runs: false, settings: { permission: { bash: "deny" } } },
  { place: "project", runs: false, settings: { permission: { "*": "deny", read: "allow" } } },
  { place: "home", runs: false, settings: { tools: { bash: false } } },
];

for (const agent of agentsMatching().filter(({ name }) => name === "opencode")) {
  describe(`${agent.name} ${agent.version}: with the settings that we recommend, and --approve-all`, () => {
    for (const { place, runs, settings } of DENY_RULES) {
      it(`${JSON.stringify(settings)} in the ${place} folder still denies`, async (t) => {
        const s = await stage(t, agent);
        writeFileSync(FILES[place](s), JSON.stringify(settings));
        const { stderr, two } = await s.run(["one", "two"]);
        assert.equal(two?.text, answerFor("two"), stderr);
        assert.deepEqual(s.effects(), runs ? ["two"] : []);
      });
    }

    it("a call for a sub-agent fails at once, and the turn goes on", async (t) => {
      const s = await stage(t, agent);
      s.model.script(
        "one",
        { type: "delegate", text: promptFor("inner") },
        { type: "command", text: commandFor("one") },
      );
      const { code, stderr, one } = await s.run(["one"], "--timeout", "90");
      assert.equal(code, 0, stderr);
      assertHas(one, { state: "completed", text: answerFor("one"), attempts: 1 });
      assert.match(s.model.requests[1].history.at(-1).text, /Subagent depth limit/);
      assert.deepEqual(s.effects(), ["one"]);
    });
  });
}
