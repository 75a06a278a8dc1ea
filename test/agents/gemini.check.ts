import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { answerFor, promptFor } from "./mock-model.js";
import { stage } from "./stage.js";

for (const agent of agentsMatching().filter(({ name }) => name === "gemini")) {
  describe(`${agent.name} ${agent.version}: a cancel, which erases the turn from its history`, () => {
    const assume = ["--assume", "records-before-acting,asks-before-acting"];

    it("by the user is not called safe", async (t) => {
      const s = await stage(t, agent);
      s.model.stallAfter("one");
      const run = s.startRun(["one", "two"], ...assume);
      await run.stalled();
      await s.cli("cancel", "one");
      const { stderr, one, two } = await run.done;
      assertHas(one, { state: "cancelled", verdict: "incorporated", attempts: 1 });
      assert.equal(two.state, "completed", stderr);
      assert.deepEqual(s.effects(), ["one", "two"]);
    });

    it("at a timeout is not called safe, by that run or the next", slow, async (t) => {
      const s = await stage(t, agent);
      s.model.stallAfter("one");
      for (const run of ["first", "second"]) {
        const { code, stderr, one } = await s.run(["zero", "one"], ...assume, "--timeout", "15");
        assertHas(one, { state: "interrupted", verdict: "incorporated", cause: "timeout", attempts: 1 });
        assert.equal(code, 6, stderr);
        assert.deepEqual(s.effects(), ["zero", "one"], `after the ${run} run`);
      }
    });
  });

  describe(`${agent.name} ${agent.version}: --keep-alive`, () => {
    it("outlives four SIGKILLs of the run, with nothing held and nothing sent twice", slow, async (t) => {
      const s = await stage(t, agent);
      const words = ["one", "two", "three", "four"];
      const heard = s.tapAgent();
      const kill = async ({ child, done }) => {
        child.kill("SIGKILL");
        await done;
      };
      s.model.stallBefore("three");
      s.model.stallAfter("four");

      await kill(await s.freezeRun("prompt written", "one", words, "--keep-alive"));
      await kill(await s.freezeRun("permission open", "two", words, "--keep-alive"));
      assert.deepEqual(s.effects(), ["one"]);
      for (const effects of [2, 4]) {
        const run = s.startRun(words, "--keep-alive");
        await run.stalled();
        await kill(run);
        assert.equal(s.effects().length, effects);
        s.model.release();
      }

      const { code, stderr, ...records } = await s.run(words, "--keep-alive");
      assert.equal(code, 0, stderr);
      for (const word of words) assertHas(records[word], { state: "completed", text: answerFor(word) });
      assert.deepEqual(s.effects(), words);
      assert.deepEqual(
        heard("session/prompt").map(({ params }) => params.prompt[0].text),
        words.map(promptFor),
      );
      assert.equal(heard("initialize").length, 1, "one agent served every run");
    });
  });
}
