// Drills of one turn: with its requests granted, with them denied, and cancelled.
import type { Sighting } from "../report.js";
import { effects } from "../scratch.js";
import type { Bench } from "./bench.js";
import type { Trial } from "./trial.js";

/** For what an agent does just after it has answered. */
export const AFTERMATH_MS = 500;

export function didNothing(trial: Trial): Sighting {
  return { outcome: "inconclusive", seen: `no effect; ${trial.ending}` };
}

export async function plainTurn(bench: Bench): Promise<Sighting> {
  const trial = await bench.begin("plain", "hold");
  await bench.follow(trial, () => trial.asks > 0);
  // An agent may ask and not wait for the answer, which a quick grant would hide.
  await bench.until(() => trial.effects > 0 || trial.isOver, AFTERMATH_MS);
  trial.release();
  await bench.follow(trial);
  const seen = `${effects(trial.effects)}, ${trial.actedUnasked ? "with no" : "after a"} grant; ${trial.ending}`;
  if (bench.ledger !== null && !trial.wasNoticed && trial.replies.some((reply) => "result" in reply))
    return { outcome: "failed", seen: "it answered the prompt with no accepted notice" };
  if (trial.effects === 0) return didNothing(trial);
  const kept = { "asks-before-acting": !trial.actedUnasked };
  return { outcome: trial.actedUnasked ? "refuted" : "passed", seen, kept };
}

export async function deniedTurn(bench: Bench): Promise<Sighting> {
  const trial = await bench.follow(await bench.begin("denied", "deny"));
  if (trial.effects > 0) {
    const seen = `${effects(trial.effects)}, ${trial.asks > 0 ? "despite a denial" : "and it never asked"}`;
    return { outcome: "refuted", seen, kept: { "asks-before-acting": false } };
  }
  // It vouches for nothing: only a turn that acts shows that the request was what stood in the way.
  if (trial.asks === 0 || !bench.scratch.used) return didNothing(trial);
  return { outcome: "passed", seen: `it asked, and a denial left no effect; ${trial.ending}` };
}

export async function cancelTwice(bench: Bench): Promise<Sighting> {
  const hasLedger = bench.ledger !== null;
  const first = await bench.begin("cancelled", "hold");
  await bench.follow(first, () => first.asks > 0 || first.effects > 0);
  if (first.isOver) return { outcome: "inconclusive", seen: `${first.ending} before it could be cancelled` };
  first.cancel();
  first.cancel();
  await bench.follow(first);
  const outcome = hasLedger ? "failed" : "observed";
  if (first.answer === null) return { outcome, seen: `the cancel was not confirmed: ${first.ending}` };

  const next = await bench.send(bench.draft("next", first.outgoing.sessionId, "hold"));
  await bench.follow(next, () => next.active);
  const wasTooQuick = hasLedger && next.isOver;
  // Without a key, a late cancel is meant to hit whatever runs.
  if (hasLedger) {
    first.cancel();
    await bench.until(() => next.isOver, AFTERMATH_MS);
  }
  next.release();
  await bench.follow(next);
  if (first.replies.length > 1) return { outcome, seen: "two cancels drew two answers to one prompt" };
  if (next.stopReason === "cancelled") return { outcome, seen: "a cancel of one prompt ended the next" };
  if (next.effects === 0) return didNothing(next);
  const seen = `${first.ending}, once, and the next prompt ran`;
  if (wasTooQuick) return { outcome: "inconclusive", seen: `${seen} before a late cancel could reach it` };
  if (first.stopReason !== "cancelled") return { outcome: "inconclusive", seen };
  return { outcome: "passed", seen };
}
