// Drills that kill the agent, or cut the link to one that we cannot kill, and look at what it has kept.

import type { Replay } from "../../core/agent-client.js";
import { type Finding, findInReplay } from "../../core/replay.js";
import type { Sighting } from "../report.js";
import { effects } from "../scratch.js";
import type { Bench } from "./bench.js";
import { failed, faultInRepeat, isRefused, isTaken, repeatBare } from "./key-drills.js";
import type { Trial } from "./trial.js";
import { didNothing } from "./turn-drills.js";

const FINDINGS: Readonly<Record<Finding, string>> = {
  present: "its replay has the prompt",
  absent: "its replay lacks the prompt",
  unclear: "its replay does not show whether it has the prompt",
};

interface Look {
  /** Null if there was no replay. */
  readonly finding: Finding | null;
  readonly seen: string;
}

function lookFor(trial: Trial, replay: Replay | string, before: readonly Trial[] = []): Look {
  if (typeof replay === "string") return { finding: null, seen: replay };
  const earlier = before.map(({ outgoing, text }) => ({ ...outgoing, finished: true, answer: text }));
  const found = findInReplay(replay.chunks, earlier, trial.outgoing.content);
  const finding = found === "absent" && !replay.complete ? "unclear" : found;
  return { finding, seen: FINDINGS[finding] };
}

/** A finished turn, looked for again over a new connection. */
export async function load(bench: Bench): Promise<Sighting> {
  const trial = await bench.follow(await bench.begin("loaded"));
  if (trial.answer === null || isRefused(trial)) return didNothing(trial);
  const copy = bench.draft("stale", trial.outgoing.sessionId);
  const isFenced = bench.ledger !== null && (await bench.status(copy)) === "absent";
  await bench.crash();
  const { finding, seen } = lookFor(trial, await bench.reopen(trial));
  const isLost = finding === "absent" && trial.effects > 0;
  const kept = isLost ? { "records-before-acting": false } : {};

  if (bench.ledger !== null) {
    const state = await bench.status(trial);
    if (typeof state !== "string") return failed(state.fault);
    if (state === "absent") return failed("the ledger kept its id, and forgot a finished turn");
    if (trial.stopReason === "end_turn" && state !== "completed")
      return failed(`the ledger calls a finished turn ${state}`);
    const fault = await faultInRepeat(bench, trial, 2);
    if (fault !== null) return failed(fault);
    if (isFenced && (await isTaken(bench, copy)))
      return failed("on a new connection it took an attempt that it had called absent");
    if (trial.effects === 0) return didNothing(trial);
    return { outcome: "passed", seen: `the ledger has the turn, and replays it; ${seen}`, kept };
  }
  if (trial.effects === 0) return didNothing(trial);
  if (isLost) return { outcome: "refuted", seen: `the turn was finished, and ${seen}`, kept };
  if (finding === null || bench.protocol === 1)
    return { outcome: finding === "present" ? "passed" : "observed", seen };
  const repeat = await repeatBare(bench, trial);
  return { ...repeat, seen: `${seen}; ${repeat.seen}` };
}

export async function crashAtPrompt(bench: Bench): Promise<Sighting> {
  return crashAndLook(bench, await bench.begin("written", "hold"));
}

export async function crashAtActivity(bench: Bench): Promise<Sighting> {
  const trial = await bench.begin("begun", "hold");
  return crashAndLook(bench, await bench.follow(trial, () => trial.active));
}

export async function crashAtPermission(bench: Bench): Promise<Sighting> {
  const trial = await bench.begin("asked", "hold");
  await bench.follow(trial, () => trial.asks > 0);
  if (trial.asks === 0) return { outcome: "inconclusive", seen: `it never asked; ${trial.ending}` };
  return crashAndLook(bench, trial);
}

/** In a second turn: many agents cannot load a session that has no finished one, and that would hide the rest. */
export async function crashAtEffect(bench: Bench): Promise<Sighting> {
  const earlier = await bench.follow(await bench.begin("earlier"));
  if (earlier.stopReason !== "end_turn") return { outcome: "inconclusive", seen: earlier.ending };
  const trial = await bench.send(bench.draft("acted", earlier.outgoing.sessionId));
  await bench.follow(trial, () => trial.effects > 0);
  return trial.effects === 0 ? didNothing(trial) : crashAndLook(bench, trial, [earlier]);
}

async function crashAndLook(bench: Bench, trial: Trial, before: readonly Trial[] = []): Promise<Sighting> {
  await bench.crash();
  const acted = trial.effects > 0;
  const look = lookFor(trial, await bench.reopen(trial), before);
  // An agent that we could not kill may still be at work, and its history may still grow.
  const isTest = bench.canKill && acted;
  const isLost = isTest && look.finding === "absent";
  const isKept = isTest && look.finding === "present" && trial.answer === null;
  const kept = isLost || isKept ? { "records-before-acting": isKept } : {};
  const seen = `${effects(trial.effects)}; ${look.seen}`;

  const ledgers = bench.ledger === null ? null : await askLedger(bench, trial, acted);
  if (ledgers?.outcome === "failed") return { ...ledgers, kept };
  if (isLost) return { outcome: "refuted", seen, kept };
  if (trial.answer !== null) return { outcome: "inconclusive", seen: `${trial.ending} first; ${seen}` };
  if (!bench.scratch.used) return { outcome: "inconclusive", seen };
  if (ledgers !== null) return { ...ledgers, kept };
  return { outcome: isKept ? "passed" : isTest ? "inconclusive" : "observed", seen, kept };
}

async function askLedger(bench: Bench, trial: Trial, acted: boolean): Promise<Sighting> {
  const state = await bench.status(trial);
  if (typeof state !== "string") return failed(state.fault);
  if (state === "absent" && !isRefused(trial) && (acted || trial.wasNoticed || trial.active))
    return failed("the ledger kept its id, and forgot a prompt that it had taken");
  const before = trial.effects;
  const again = await bench.follow(await bench.resend(trial, 2));
  // Only a turn that was never taken, or that still runs, may act from here on.
  const allowed = state === "absent" || state === "running" ? 1 : Math.min(before, 1);
  const seen = `the ledger said ${state}; after a repeat, ${effects(again.effects)}`;
  if (again.effects > allowed) return failed(`a repeat ran again: ${seen}`);
  if (again.answer !== null) return { outcome: "passed", seen };
  const isOwed = state !== "absent" && state !== "running";
  return { outcome: isOwed ? "failed" : "inconclusive", seen: `${seen}, and ${again.ending}` };
}
