import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { agentsMatching, slow } from "./catalog.mjs";
import { commandFor } from "./mock-model.js";
import { stage } from "./stage.js";

const ASK = ["--ask", "echo one*"];

for (const agent of agentsMatching()) {
  describe(`${agent.name} ${agent.version}: an approval`, () => {
    it("given after the run was killed and restarted leads to one effect", slow, async (t) => {
      const s = await stage(t, agent);
      const record = async () => JSON.parse((await s.cli("show", "one", "--format", "json")).stdout);
      const first = s.startRun(["one"], ...ASK);
      await first.reached("the question", () => first.output.stderr.includes("waiting for approval"));
      first.child.kill("SIGKILL");
      await first.done;

      const second = s.startRun(["one"], ...ASK);
      await second.reached("recovery", async () => (await record()).state === "queued");
      const [{ id, input }] = (await record()).approvals;
      assert.equal(input, commandFor("one"));
      assert.deepEqual(s.effects(), []);
      assert.equal((await s.cli("approve", "one", "--id", id)).code, 0);

      const { code, stderr } = await second.done;
      assert.deepEqual(s.effects(), ["one"], stderr);
      assert.equal(code, 0, stderr);
      const { state, timeline } = await record();
      assert.equal(state, "completed");
      assert.equal(timeline.filter(({ text }) => text.startsWith("asked for approval")).length, 1);
      assert.deepEqual(s.alive(), []);
    });

    it("that is denied leads to none, and is asked once", slow, async (t) => {
      const s = await stage(t, agent);
      const run = s.startRun(["one"], ...ASK);
      await run.reached("the question", () => run.output.stderr.includes("waiting for approval"));
      assert.equal((await s.cli("deny", "one")).code, 0);
      const { one, stderr } = await run.done;
      assert.deepEqual(s.effects(), [], stderr);
      assert.equal(stderr.match(/waiting for approval/g).length, 1, stderr);
      assert.equal(one.state, "completed", stderr);
    });
  });
}
