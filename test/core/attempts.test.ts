import assert from "node:assert/strict";
import { test } from "node:test";
import { hold, refuse } from "../../src/core/attempts.js";
import { begin, withLastAttempt } from "../../src/core/change.js";
import { cancel, resolve } from "../../src/core/orders.js";
import {
  accepted,
  answered,
  CUT,
  completed,
  EXITED,
  end,
  failed,
  inDoubt,
  interrupted,
  NOT_SENT,
  POLICY,
  queued,
  refused,
  rejected,
  SESSION,
  send,
  sending,
  TURN,
} from "./subjects.js";

const evidenceOf = ({ prompt }) => prompt.attempts.map((attempt) => attempt.evidence);

test("an attempt starts as possibly incorporated, with its session and open turn on record", () => {
  const change = sending();
  assert.equal(change.prompt.state, "sending");
  assert.deepEqual(evidenceOf(change), ["no-evidence"]);
  assert.deepEqual([change.conversation.session, change.conversation.openTurn], [SESSION, TURN]);
  assert.deepEqual(change.events, [{ type: "attempt", number: 1, sessionId: "s1" }]);
});

test("a prompt that was cancelled while its session was set up gets no attempt", () => {
  const { prompt, conversation } = send(cancel(queued()));
  assert.deepEqual([prompt.state, prompt.attempts, conversation.openTurn], ["cancelled", [], null]);
});

test("a new attempt shows nothing of the last one's outcome", () => {
  const old = resolve(hold(end(accepted(), answered("max_tokens")), null), "resend");
  const { prompt, text } = send({ ...old, prompt: { ...old.prompt, denied: 2 } });
  assert.deepEqual([prompt.failure, prompt.stopReason, prompt.denied, text], [null, null, 0, null]);
});

test("end_turn completes a prompt, even with no output before it", () => {
  const change = end(sending(), answered("end_turn"));
  assert.equal(change.prompt.state, "completed");
  assert.deepEqual(evidenceOf(change), ["acknowledged"]);
  assert.ok(change.conversation.session.finished && change.prompt.attempts[0].finished);
});

for (const stopReason of ["max_tokens", "refusal", "cancelled", "some_future_reason"]) {
  test(`an unasked stop with ${stopReason} interrupts the prompt`, () => {
    const { prompt } = hold(end(sending(), answered(stopReason)), null);
    assert.deepEqual(
      [prompt.state, prompt.failure.cause, prompt.stopReason],
      ["interrupted", "stopped-early", stopReason],
    );
  });
}

test("an end_turn does not complete a turn that we cut short", () => {
  const denial = { cause: "permission-denied", detail: "rm was denied" };
  const { prompt } = hold(end(accepted(), answered("end_turn", denial)), null);
  assert.deepEqual([prompt.state, prompt.failure], ["interrupted", denial]);
});

test("a cancelled turn is not expected in the session's history", () => {
  const { prompt, conversation } = end(cancel(accepted()), answered("cancelled"));
  assert.equal(prompt.state, "cancelled");
  assert.ok(!prompt.attempts[0].finished && !conversation.session.finished);
});

test("an attempt that never left is queued again at once, however often that happens", () => {
  let current = queued();
  for (let tries = 0; tries < 2 * POLICY.maxAttempts; tries++) current = end(send(current), NOT_SENT);
  assert.deepEqual([current.prompt.state, current.prompt.dueAt], ["queued", 0]);
  assert.equal(end(send(current), refused()).prompt.state, "queued");
});

test("a safe refusal backs off for longer each time, until the attempts run out", () => {
  const first = end(sending(), refused());
  const second = end(send(first), refused());
  const third = end(send(second), refused());
  assert.deepEqual([first.prompt.state, first.prompt.dueAt - POLICY.now], ["queued", 500]);
  assert.deepEqual([second.prompt.state, second.prompt.dueAt - POLICY.now], ["queued", 1_000]);
  assert.equal(third.prompt.state, "rejected");
});

test("a safe refusal waits as long as the agent asks", () => {
  assert.equal(end(sending(), refused({ retryAfterMs: 90_000 })).prompt.dueAt, POLICY.now + 90_000);
});

test("a safe refusal that will not pass is rejected at once", () => {
  assert.equal(rejected().prompt.state, "rejected");
});

test("a safe refusal for want of a login leaves the prompt queued, even on its last attempt", () => {
  const ending = refused({ cause: "auth-required", transient: false });
  assert.equal(end(sending(), ending, { ...POLICY, maxAttempts: 1 }).prompt.state, "queued");
});

test("a bare error leaves the prompt in flight until recovery holds it", () => {
  const change = end(sending(), failed());
  assert.equal(change.prompt.state, "sending");
  const { prompt } = hold(change, null);
  assert.deepEqual([prompt.state, prompt.failure.cause], ["in-doubt", "agent-error"]);
});

test("an agent that acted and then claims a safe refusal is not believed", () => {
  const change = hold(end(accepted(), refused()), null);
  assert.deepEqual([change.prompt.state, evidenceOf(change)], ["interrupted", ["activity-seen"]]);
});

test("an error that says the prompt was taken interrupts it", () => {
  const ending = failed({ verdict: "incorporated", reason: "acknowledged" });
  assert.equal(hold(end(sending(), ending), null).prompt.state, "interrupted");
});

test("a prompt found in flight with no ending is held, and blamed on our own crash", () => {
  for (const [current, state] of [
    [sending(), "in-doubt"],
    [accepted(), "interrupted"],
  ]) {
    const { prompt } = hold(current, null);
    assert.deepEqual([prompt.state, prompt.failure.cause], [state, "client-crashed"]);
  }
});

test("absence from a replay is noted, and is no reason to resend", () => {
  const change = hold(end(sending(), CUT), "absent");
  assert.deepEqual([change.prompt.state, evidenceOf(change)], ["in-doubt", ["no-evidence"]]);
  assert.deepEqual(change.events[0], { type: "replay", finding: "absent" });
});

test("presence in a replay ends the doubt, now or in a later run, and never completes", () => {
  for (const current of [end(sending(), CUT), inDoubt()]) {
    const change = hold(current, "present");
    assert.deepEqual([change.prompt.state, evidenceOf(change)], ["interrupted", ["replay-present"]]);
  }
});

test("recovery leaves alone a prompt that the user resolved while it looked", () => {
  for (const resolution of ["resend", "done", "drop"]) {
    const resolved = resolve(inDoubt(), resolution);
    const { prompt, events } = hold(resolved, "present");
    assert.deepEqual([prompt, events], [resolved.prompt, []]);
  }
});

test("only a queued prompt can be refused unsent", () => {
  assert.equal(refuse(queued(), EXITED).prompt.state, "rejected");
  for (const current of [cancel(queued()), sending(), interrupted(), completed()]) {
    assert.deepEqual(refuse(current, EXITED).prompt, current.prompt);
  }
});

test("a safe attempt's key is used again, unless a cancel of it may still be on its way", () => {
  const keyAfter = (attempt) => send(end(attempt, refused())).prompt.attempts.at(-1).key;
  const timedOut = withLastAttempt(begin(sending()), { cancelSent: true });
  assert.deepEqual([keyAfter(sending()), keyAfter(timedOut)], ["key 1", "key 2"]);
});
