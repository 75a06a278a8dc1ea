// Drives a prompt through random sequences of decisions, and checks each step against an account of what
// happened that is kept apart from the core.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { hold, refuse } from "../../src/core/attempts.js";
import { hasCode } from "../../src/core/errors.js";
import { cancel, resolve } from "../../src/core/orders.js";
import { recordOf } from "../../src/core/record.js";
import { STATE_NAMES } from "../../src/core/states.js";
import { verdictFor } from "../../src/core/verdicts.js";
import {
  act,
  answered,
  CUT,
  EXITED,
  end,
  failed,
  NOT_SENT,
  queued,
  refused,
  send,
  view,
} from "./subjects.js";

const [SAFE, UNKNOWN, TAKEN] = ["safe-to-resend", "possibly-incorporated", "incorporated"];

const ending = (how, shows = null) => ({
  decide: (current) => end(current, how),
  inTurn: true,
  ends: true,
  shows,
});
const holding = (finding) => ({ decide: (current) => hold(current, finding), ends: true });
const order = (resolution) => ({ decide: (current) => resolve(current, resolution), mayRefuse: true });

/** `inTurn` steps need an open turn. The others can come at any time, from a user or from another run. */
const STEPS = {
  send: { decide: send },
  activity: { decide: act, inTurn: true, shows: TAKEN },
  "not sent": ending(NOT_SENT, SAFE),
  "safe refusal": ending(refused(), SAFE),
  "lasting refusal": ending(refused({ transient: false }), SAFE),
  "login refusal": ending(refused({ cause: "auth-required", transient: false }), SAFE),
  "bare error": ending(failed()),
  "error after taking": ending(failed({ verdict: TAKEN, reason: "acknowledged" }), TAKEN),
  cut: ending(CUT),
  end_turn: ending(answered("end_turn"), TAKEN),
  "spoiled end_turn": ending(answered("end_turn", EXITED), TAKEN),
  max_tokens: ending(answered("max_tokens"), TAKEN),
  "stop cancelled": ending(answered("cancelled"), TAKEN),
  "no replay": holding(null),
  absent: holding("absent"),
  unclear: holding("unclear"),
  present: holding("present"),
  refuse: { decide: (current) => refuse(current, EXITED) },
  cancel: { decide: cancel },
  resend: order("resend"),
  done: order("done"),
  drop: order("drop"),
};

function decide(step, current) {
  try {
    return step.decide(current);
  } catch (error) {
    if (step.mayRefuse && hasCode(error, "wrong-state")) return current;
    throw error;
  }
}

function play(names, reached) {
  let current = queued();
  let turnOpen = false;
  let withdrawn = false;
  /** What the steps have shown about each attempt. */
  const truth = [];
  for (const name of names) {
    const step = STEPS[name];
    if (step.inTurn && !turnOpen) continue;
    const before = current.prompt;
    current = decide(step, current);
    const { state, attempts } = current.prompt;
    const became = state === before.state ? null : state;
    reached.add(state);

    if (attempts.length > before.attempts.length) {
      assert.ok(!withdrawn, "sent after a cancel");
      assert.equal(before.state, "queued");
      truth.push(UNKNOWN);
      turnOpen = true;
    }
    if (step.ends) turnOpen = false;
    withdrawn ||= name === "cancel" || (name === "drop" && became !== null);
    const shows = name === "present" && ["sending", "in-doubt"].includes(before.state) ? TAKEN : step.shows;
    if (shows && truth.at(-1) !== TAKEN) truth[truth.length - 1] = shows;

    assert.deepEqual(
      attempts.map(({ evidence }) => verdictFor(evidence)),
      truth,
    );
    if (truth.length > 0) {
      const leastSafe = [TAKEN, UNKNOWN, SAFE].find((verdict) => truth.includes(verdict));
      assert.equal(recordOf(view(current)).verdict, leastSafe);
    }
    if (became === "queued") assert.ok(name === "resend" || truth.at(-1) === SAFE, "queued on a guess");
    if (became === "completed") assert.ok(name === "end_turn" || name === "done", "completed on a guess");
    if (became === "cancelled") assert.ok(withdrawn, "cancelled unasked");
    if (became !== null) assert.ok(!["completed", "cancelled"].includes(before.state), "an outcome changed");
  }
  if (truth.length > 3) reached.add("many attempts");
}

test("no sequence of decisions resends on a guess, completes falsely or sends after a cancel", () => {
  const names = fc.oneof(
    { arbitrary: fc.constantFrom(...Object.keys(STEPS)), weight: 2 },
    // Without this bias, most prompts would be final within a few steps.
    { arbitrary: fc.constantFrom("send", "send", "resend", "safe refusal", "cut", "absent"), weight: 3 },
  );
  const reached = new Set();
  fc.assert(
    fc.property(fc.array(names, { maxLength: 50, size: "max" }), (steps) => play(steps, reached)),
    { seed: 1, numRuns: 2_000 },
  );
  assert.deepEqual(reached, new Set([...STATE_NAMES, "many attempts"]));
});
