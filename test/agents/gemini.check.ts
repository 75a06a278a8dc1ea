import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { answerFor, commandFor, promptFor } from "./mock-model.js";
import { stage } from "./stage.js";

for (const agent of agentsMatching().filter(({ name }) => name === "gemini")) {
  describe(`${agent.name} ${agent.version}: a cancel, which erases the turn from its history`, () => {
    const assume = ["--assume", "records-before-acting,asks-before-acting"];

    it("by the user is not called safe", async (t) => {
      const s = await stage(t, agent, { witness: false });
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
      const s = await stage(t, agent, { witness: false });
      s.model.stallAfter("one");
      for (const run of ["first", "second"]) {
        const { code, stderr, one } = await s.run(["zero", "one"], ...assume, "--timeout", "15");
        assertHas(one, { state: "interrupted", verdict: "incorporated", cause: "timeout", attempts: 1 });
        assert.equal(code, 6, stderr);
        assert.deepEqual(s.effects(), ["zero", "one"], `after the ${run} run`);
      }
    });
  });

  describe(`${agent.name} ${agent.version}: a model's answer that it rejects, and asks for once more`, () => {
    const retrying = { ...agent, tries: 2 };
    const cut = { type: "answer", text: "I will rec", cut: true };
    const command = { type: "command", text: commandFor("one") };

    it("leaves nothing in the text", slow, async (t) => {
      const s = await stage(t, retrying, { witness: false });
      s.model.script("one", cut, { type: "answer", text: "There is nothing to do." });
      s.model.script("two", cut);
      const { code, stderr, one, two } = await s.run(["one", "two"]);
      assert.equal(code, 0, stderr);
      assertHas(one, { state: "completed", text: "There is nothing to do.", attempts: 1 });
      // Here the second try is a command, and `reset` comes only with the answer after it.
      assertHas(two, { state: "completed", text: answerFor("two"), attempts: 1 });
      assert.deepEqual(s.effects(), ["two"]);
    });

    const thought = { type: "thought", text: "**Planning** What next?" };
    for (const [what, replies] of [
      ["breaks off both times", [cut, cut]],
      ["is only a thought both times, after a command", [command, thought, thought]],
    ] as const) {
      it(`does not complete the prompt if it ${what}`, slow, async (t) => {
        const s = await stage(t, retrying, { witness: false });
        s.model.script("one", ...replies);
        const { code, stderr, one } = await s.run(["one"]);
        assertHas(one, { state: "interrupted", cause: "agent-error", attempts: 1 });
        assert.equal(code, 6, stderr);
        assert.equal(s.model.requests.length, replies.length);
      });
    }
  });

  describe(`${agent.name} ${agent.version}: --keep-alive`, () => {
    it("outlives four SIGKILLs of the run, with nothing held and nothing sent twice", slow, async (t) => {
      const s = await stage(t, agent, { witness: false });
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
