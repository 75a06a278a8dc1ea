// SIGKILLs at random moments of a turn, with each agent in its default settings and no flag but --approve-all.
// For 200 kills: npm run test:agents -- --only kills --kills 50
import assert from "node:assert/strict";
import { it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { until } from "../rig/rig.js";
import { agentsMatching, slow } from "./catalog.mjs";
import { commandFor } from "./mock-model.js";
import { childrenOf, signal } from "./processes.js";
import { stage } from "./stage.js";

const KILLS = Number(process.env.ACP_RETRY_TEST_KILLS ?? 3);
const SEED = Number(process.env.ACP_RETRY_TEST_SEED ?? 1);
/** Each turn is a reply of the model, a command with its effect in the middle, and another reply. */
const THINKING_MS = 500;
const commandOf = (word) => ({ type: "command", text: `sleep 0.5; ${commandFor(word)}; sleep 0.5` });
/** A run is short, so that a kill of the run loses little, and so that its patience is never the limit. */
const WORDS_IN_A_RUN = 5;

const KILL = {
  "the agent's top process": (run) => signal(childrenOf(run.child.pid), "SIGKILL"),
  "the agent's process group": (run) =>
    signal(
      childrenOf(run.child.pid).map((pid) => -pid),
      "SIGKILL",
    ),
  "the run": (run) => run.child.kill("SIGKILL"),
};

for (const agent of agentsMatching()) {
  it(
    `${agent.name} ${agent.version}: ${KILLS} kills at random moments lose nothing, and do nothing twice`,
    slow,
    async (t) => {
      const s = await stage(t, agent, { asks: false, apart: true });
      s.model.think(THINKING_MS);
      const draw = fc.record({
        permille: fc.noBias(fc.nat(999)),
        victim: fc.constantFrom(...Object.keys(KILL)),
      });
      const draws = fc.sample(draw, { seed: SEED, numRuns: 10 * KILLS });
      const counts = { kills: 0, lost: 0, twice: 0, held: 0 };
      const isAnswered = (word) =>
        s.model.requests.some((each) => each.word === word && each.step === "after");

      /** From the writing of the prompt to the model's last reply, in the second turn of a run that nothing disturbs. */
      async function timeTurn() {
        for (const word of ["warm", "timed"]) s.model.insist(word, commandOf(word));
        const run = s.startNotedRun(["warm", "timed"]);
        await run.reached("the prompt", () => s.sent().includes("timed"));
        const start = performance.now();
        await until("the result", () => isAnswered("timed"));
        const ms = performance.now() - start + THINKING_MS;
        await run.done;
        return ms;
      }
      const turnMs = await timeTurn();

      for (let round = 0; counts.kills < KILLS; round++) {
        const length = Math.min(WORDS_IN_A_RUN, KILLS - counts.kills);
        const words = Array.from({ length }, (_, index) => `w${round}x${index}`);
        for (const word of words) s.model.insist(word, commandOf(word));
        const kills = new Map();
        let run = s.startNotedRun(words);
        for (const word of words) {
          const { permille, victim } = draws.shift();
          await until(`the prompt ${word}`, () => s.sent().includes(word) || run.child.exitCode !== null);
          await sleep((turnMs * permille) / 1000);
          // A turn that was quicker than the timed one is over, and is not counted.
          if (run.child.exitCode !== null || run.output.stdout.includes(`"key":"${word}"`)) continue;
          KILL[victim](run);
          kills.set(word, `${victim} after ${Math.round((turnMs * permille) / 1000)} ms`);
          if (victim !== "the run") continue;
          await run.done;
          run = s.startNotedRun(words);
        }
        const records = await run.done;
        counts.kills += kills.size;
        for (const word of words) {
          const effects = s.effects().filter((each) => each === word).length;
          const isHeld = ["interrupted", "in-doubt"].includes(records[word]?.state);
          const isDone = records[word]?.state === "completed" && effects > 0;
          if (effects > 1) counts.twice++;
          if (isHeld) counts.held++;
          else if (!isDone) counts.lost++;
          if (isDone && effects === 1) continue;
          t.diagnostic(
            `${word}, ${kills.get(word)}: ${effects} effects\n${(await s.cli("show", word)).stdout}`,
          );
        }
      }
      t.diagnostic(`seed ${SEED}, a turn of ${Math.round(turnMs)} ms: ${JSON.stringify(counts)}`);
      assert.deepEqual([counts.lost, counts.twice], [0, 0]);
      assert.deepEqual(s.alive(), []);
    },
  );
}
