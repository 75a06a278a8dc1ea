// Runs the drills on an ACP agent, and draws the conclusions.

import { AgentFault } from "../../core/agent-client.js";
import { AGENT_ASSUMPTIONS, type AgentAssumption } from "../../core/assumptions.js";
import { type DrillResult, outcomeOf, type Report, type Sighting, standingsIn } from "../report.js";
import { Scratch } from "../scratch.js";
import { allowedAction, refusedAction } from "./action-drills.js";
import { Bench, type Setup, Unreachable } from "./bench.js";
import { crashAtActivity, crashAtEffect, crashAtPermission, crashAtPrompt, load } from "./crash-drills.js";
import { lateCopy, repeatKey, repeatSessionKey } from "./key-drills.js";
import { cancelTwice, deniedTurn, plainTurn } from "./turn-drills.js";

type Drill = (bench: Bench) => Promise<Sighting>;

const CANNOT_KILL: Sighting = {
  outcome: "skipped",
  seen: "an agent behind an address cannot be killed, so what outlasts its restart is untested",
};

function drillsFor({ canKill, hasActions }: Bench): Record<string, Drill> {
  const crash = canKill ? "kill" : "cut";
  return {
    turn: plainTurn,
    deny: deniedTurn,
    ...(hasActions && { action: allowedAction, "refuse-action": refusedAction }),
    "repeat-key": repeatKey,
    "repeat-session-key": repeatSessionKey,
    "late-copy": lateCopy,
    "cancel-twice": cancelTwice,
    load,
    [`${crash}-at-prompt`]: crashAtPrompt,
    [`${crash}-at-activity`]: crashAtActivity,
    [`${crash}-at-permission`]: crashAtPermission,
    [`${crash}-at-effect`]: crashAtEffect,
    ...(!canKill && { kill: async (): Promise<Sighting> => CANNOT_KILL }),
  };
}

/** Gives null if it was interrupted. Either way the agent is gone, and the scratch folder with it. */
export async function checkAcp(setup: Setup, onDrill: (drill: DrillResult) => void): Promise<Report | null> {
  const { signal } = setup;
  const bench = new Bench(setup, new Scratch());
  const sightings: (Sighting & DrillResult)[] = [];
  const interrupt = (): void => void bench.close();
  signal.addEventListener("abort", interrupt);
  try {
    await bench.agent();
    for (const [name, drill] of Object.entries(drillsFor(bench))) {
      const sighting = { name, ...(await run(drill, bench, sightings)) };
      signal.throwIfAborted();
      sightings.push(sighting);
      onDrill(sighting);
      // Each of the others would wait as long, for as little.
      if (bench.trials[0]?.failure?.cause === "timeout") throw new Unreachable(bench.trials[0].ending);
    }
    return reportOf(setup, bench, sightings, null);
  } catch (error) {
    if (signal.aborted) return null;
    if (!(error instanceof Unreachable)) throw error;
    return reportOf(setup, bench, sightings, error.message);
  } finally {
    signal.removeEventListener("abort", interrupt);
    await bench.close().finally(() => bench.scratch.remove());
  }
}

/** Any turn can break these two assumptions, whatever its drill is about. */
async function run(drill: Drill, bench: Bench, known: readonly Sighting[]): Promise<Sighting> {
  const from = bench.trials.length;
  let sighting = await drill(bench).catch((error: unknown): Sighting => {
    if (!(error instanceof AgentFault)) throw error;
    return { outcome: "inconclusive", seen: error.message };
  });
  const refute = (name: AgentAssumption, why: string): void => {
    if (standingsIn([...known, sighting])[name] === "refuted") return;
    const { outcome, seen, kept } = sighting;
    const refuted = { seen: `${seen}; ${why}`, kept: { ...kept, [name]: false } };
    sighting = { ...refuted, outcome: outcome === "failed" ? outcome : "refuted" };
  };
  const trials = bench.trials.slice(from);
  const firsts = trials.filter(({ outgoing }) => outgoing.attempt === 1);
  const erred = firsts.some((trial) => trial.effects > 0 && trial.replies[0]?.error !== undefined);
  if (erred && bench.protocol !== 1 && bench.ledger === null)
    refute("v2-conformant", "it acted on a prompt that it answered with an error");
  // The grant may have come on any send of the key.
  if (firsts.some(({ key }) => trials.every((trial) => trial.key !== key || trial.actedUnasked)))
    refute("asks-before-acting", "it acted with no grant");
  return sighting;
}

function reportOf(
  setup: Setup,
  bench: Bench,
  sightings: readonly (Sighting & DrillResult)[],
  error: string | null,
): Report {
  const drills = sightings.map(({ name, outcome, seen }) => ({ name, outcome, seen }));
  const outcome = outcomeOf(drills, error, bench.scratch.used);
  const assumptions = standingsIn(sightings);
  return {
    target: setup.route.name,
    protocol: bench.protocol === null ? null : `ACP ${bench.protocol}`,
    extension: bench.protocol === null ? null : bench.ledger !== null,
    ...{ outcome, error, drills, assumptions },
    flags: outcome === "passed" ? flagsFor(setup, bench, assumptions) : [],
  };
}

/** The settings that were drilled come first, since the findings hold for no others. */
function flagsFor({ auth, settings }: Setup, bench: Bench, standings: Report["assumptions"]): string[] {
  const unrefuted = AGENT_ASSUMPTIONS.filter((name) => standings[name] === "not-refuted");
  // A ledger knows what the other two would only assume.
  const assumed = unrefuted.filter((name) => bench.ledger === null || name === "asks-before-acting");
  const keepsAlive = bench.canKill && process.platform !== "win32";
  return [
    ...(bench.protocol === 1 ? [] : ["--protocol", String(bench.protocol)]),
    ...(auth === null ? [] : ["--auth", auth]),
    ...(settings.mode === undefined ? [] : ["--mode", settings.mode]),
    ...Object.entries(settings.config).flatMap(([id, value]) => ["--config", `${id}=${value}`]),
    ...(assumed.length === 0 ? [] : ["--assume", assumed.join(",")]),
    // The guard stops only what the agent asks for.
    ...(assumed.includes("asks-before-acting") ? ["--on-interrupted", "continue"] : []),
    ...(keepsAlive && bench.ledger === null ? ["--keep-alive"] : []),
  ];
}
