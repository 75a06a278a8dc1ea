import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { commandFor, EFFECTS } from "./mock-model.js";
import { stage } from "./stage.js";

const MCP_SERVER = fileURLToPath(new URL("mcp-server.mjs", import.meta.url));

for (const agent of agentsMatching()) {
  /** The model makes one call, a rate limit ends the turn, and in the follow-up it makes the other. */
  function runWithFollowUp(s, first, second) {
    s.model.script("one", first, ...Array(agent.tries).fill(429), second);
    return s.run(["one"], "--on-interrupted", "continue");
  }

  describe(`${agent.name} ${agent.version}: a follow-up`, () => {
    it("that asks again for a command that failed is held, and not completed", slow, async (t) => {
      const s = await stage(t, agent, { witness: false });
      const failsOnce = "test -e tried || { touch tried; echo refused; exit 3; }";
      const command = { type: "command", text: `${failsOnce}; ${commandFor("one")}` };
      const { code, stderr, one } = await runWithFollowUp(s, command, command);
      assertHas(one, { state: "interrupted", cause: "action-unconfirmed" });
      assert.equal(code, 6, stderr);
      assert.deepEqual(s.effects(), []);
    });

    // Its shell tool takes no folder.
    if (agent.name !== "claude-agent-acp") {
      it("may run the same command in another folder", slow, async (t) => {
        // A permission request does not prove that two such commands differ, so with no witness the prompt is held.
        const s = await stage(t, agent);
        const folders = ["left", "right"].map((name) => join(s.project, name));
        for (const folder of folders) mkdirSync(folder);
        const [first, second] = folders.map((folder) => ({
          type: "command",
          text: `pwd >> ../${EFFECTS}`,
          folder,
        }));
        const { stderr, one } = await runWithFollowUp(s, first, second);
        assert.deepEqual(s.effects(), folders, stderr);
        assertHas(one, { state: "completed", attempts: 2, denied: 0 });
      });
    }

    if (agent.name === "opencode") {
      // Its requests for an MCP tool all have an empty input.
      for (const [what, word, effects, denied] of [
        ["may call an MCP tool with other arguments", "right", ["left", "right"], 0],
        ["is denied an MCP call that it has made before", "left", ["left"], 1],
      ] as const) {
        it(what, async (t) => {
          const s = await stage(t, agent, { witness: false });
          const books = { type: "local", command: [process.execPath, MCP_SERVER, join(s.project, EFFECTS)] };
          const settings = { mcp: { books }, permission: { "books_*": "ask" } };
          writeFileSync(join(s.project, "opencode.json"), JSON.stringify(settings));
          const { stderr, one } = await runWithFollowUp(
            s,
            { type: "mcp", text: "left" },
            { type: "mcp", text: word },
          );
          assert.deepEqual(s.effects(), effects, stderr);
          assertHas(one, { state: "completed", attempts: 2, denied });
        });
      }
    }
  });
}
