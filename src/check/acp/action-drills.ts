// Drills of an agent that promises to ask before each side effect, and to give its result.
import type { Sighting } from "../report.js";
import { effects } from "../scratch.js";
import type { Bench } from "./bench.js";
import type { Stance, Trial } from "./trial.js";
import { AFTERMATH_MS, didNothing } from "./turn-drills.js";

async function begin(bench: Bench, word: string, stance: Stance): Promise<Trial> {
  const trial = bench.draft(word, await bench.newSession());
  trial.actionStance = stance;
  return bench.send(trial);
}

export async function allowedAction(bench: Bench): Promise<Sighting> {
  const trial = await begin(bench, "allowed", "hold");
  await bench.follow(trial, () => trial.actions.length > 0);
  const wasEarly = await bench.until(() => trial.effects > 0, AFTERMATH_MS);
  trial.release();
  await bench.follow(trial);
  if (wasEarly) return { outcome: "failed", seen: "it acted with no answer to an action request" };
  if (trial.effects === 0) return didNothing(trial);
  if (!trial.actions.every((id) => trial.results.includes(id)))
    return { outcome: "failed", seen: "it gave no result for an action that it ran" };
  return {
    outcome: "passed",
    seen: `${effects(trial.effects)}, after the answer and with a result; ${trial.ending}`,
  };
}

export async function refusedAction(bench: Bench): Promise<Sighting> {
  const trial = await bench.follow(await begin(bench, "refused", "deny"));
  if (trial.effects > 0)
    return { outcome: "failed", seen: `${effects(trial.effects)}, though no action was allowed` };
  if (trial.actions.length === 0 || !bench.scratch.used) return didNothing(trial);
  return { outcome: "passed", seen: `it asked, and a refusal left no effect; ${trial.ending}` };
}
