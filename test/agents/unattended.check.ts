import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { until } from "../rig/rig.js";
import { agentsMatching, REPEATS, slow } from "./catalog.mjs";
import { EFFECTS } from "./mock-model.js";
import { childrenOf, signal } from "./processes.js";
import { stage } from "./stage.js";

const POINTS = ["prompt written", "model called", "permission open", "effect written"];
/** Each repeat takes the next. Agents save a session's first turn differently, and their children outlive them. */
const ROUNDS = [
  { words: ["one"], whole: false, name: "a first turn, the top process" },
  { words: ["zero", "one"], whole: true, name: "a second turn, every process" },
  { words: ["zero", "one"], whole: false, name: "a second turn, the top process" },
];

/** `verify` looks for the word of the prompt that it is asked about: a false `not-done` would lift the guard. */
function unattended(s) {
  const word = `$(grep -o '"key":"[a-z]*"' | head -n 1 | cut -d '"' -f 4)`;
  const verify = `grep -qsx "${word}" '${s.project}/${EFFECTS}' && echo done || echo not-done`;
  return ["--on-interrupted", "continue", "--verify", verify];
}

async function runTo(s, point, words, flags) {
  if (point === "model called") s.model.stallBefore("one");
  else if (point === "effect written") s.model.stallAfter("one");
  else return s.freezeRun(point, "one", words, ...flags);
  const run = s.startRun(words, ...flags);
  await run.stalled();
  return run;
}

for (const agent of agentsMatching()) {
  for (const protocol of agent.protocols) {
    describe(`${agent.name} ${agent.version} on v${protocol}: with continue and verify, a SIGKILL`, () => {
      for (let repeat = 0; repeat < REPEATS; repeat++) {
        const { words, whole, name } = ROUNDS[repeat % ROUNDS.length];
        for (const point of POINTS) {
          const isQuick = point === "permission open" || point === "effect written";
          it(`at "${point}" (${name}) ends in one effect`, isQuick ? {} : slow, async (t) => {
            const s = await stage(t, agent, { witness: false });
            const flags = ["--protocol", String(protocol), ...unattended(s)];
            const run = await runTo(s, point, words, flags);
            assert.equal(s.effects().includes("one"), point === "effect written");
            const { pid } = run.child;
            const victims = whole ? s.alive().filter((other) => other !== pid) : childrenOf(pid);
            signal(victims, "SIGKILL");
            // Thawed sooner, the run could get its grant through to a child that then finishes the turn.
            await until("the kill", () => !victims.some((victim) => s.alive().includes(victim)));
            run.child.kill("SIGCONT");

            const { code, stderr, one } = await run.done;
            t.diagnostic(
              `${one?.state} (${one?.reason}), attempts: ${one?.attempts}, effects: ${s.effects()}`,
            );
            assert.deepEqual(s.effects(), words, stderr);
            assert.equal(code, 0, stderr);
            assert.equal(one.state, "completed");
            assert.equal(one.attempts, point === "effect written" ? 1 : 2, stderr);
            assert.deepEqual(s.alive(), []);
          });
        }
      }
    });
  }
}

for (const agent of agentsMatching().filter(({ name }) => name === "gemini")) {
  describe(`${agent.name} ${agent.version}: with continue and verify, a model error`, () => {
    it("after the command is settled by verify, with no follow-up", slow, async (t) => {
      const s = await stage(t, agent, { witness: false });
      s.model.failAfter("zero", 500, agent.tries);
      const { code, stderr, zero } = await s.run(["zero", "one"], ...unattended(s));
      assert.deepEqual(s.effects(), ["zero", "one"], stderr);
      assert.deepEqual([code, zero.state, zero.attempts], [0, "completed", 1], stderr);
    });
  });
}
