import assert from "node:assert/strict";
import { test } from "node:test";
import { hold } from "../../src/core/attempts.js";
import { cancel, resolve } from "../../src/core/orders.js";
import {
  accepted,
  answered,
  CUT,
  completed,
  end,
  inDoubt,
  interrupted,
  NOT_SENT,
  queued,
  refused,
  rejected,
  send,
  sending,
  TURN,
} from "./subjects.js";

test("resolve records the user's word and unparks the conversation, but leaves the old turn open", () => {
  for (const held of [inDoubt(), interrupted()]) {
    for (const [resolution, state] of [
      ["resend", "queued"],
      ["done", "completed"],
      ["drop", "cancelled"],
    ]) {
      const paused = { ...held, conversation: { ...held.conversation, pausedBy: 7 } };
      const { conversation, events } = resolve(paused, resolution);
      assert.deepEqual(events, [
        { type: "resolved", resolution },
        { type: "state", state },
      ]);
      assert.deepEqual([conversation.pausedBy, conversation.openTurn], [null, TURN]);
    }
  }
});

test("resolve refuses a prompt that is not held, and says what it is", () => {
  for (const current of [queued(), sending(), accepted(), completed(), cancel(queued())]) {
    for (const resolution of ["resend", "done", "drop"]) {
      const message = new RegExp(`it is ${current.prompt.state}, not held`);
      assert.throws(() => resolve(current, resolution), { code: "wrong-state", message });
    }
  }
  assert.throws(() => resolve(rejected(), "done"), { code: "wrong-state" });
});

test("a resend of a rejected prompt is due at once, with a whole new budget", () => {
  const exhaust = (current) =>
    current.prompt.state === "queued" ? exhaust(end(send(current), refused())) : current;
  const again = resolve(exhaust(queued()), "resend");
  assert.deepEqual([again.prompt.attempts.length, again.prompt.dueAt], [3, 0]);
  assert.equal(exhaust(again).prompt.attempts.length, 6);
});

test("a pruned prompt cannot be resent", () => {
  const { prompt, conversation } = rejected();
  const pruned = { prompt: { ...prompt, pruned: true }, conversation };
  assert.throws(() => resolve(pruned, "resend"), { code: "wrong-state", message: /pruned/ });
});

test("cancel ends a prompt that cannot be running", () => {
  for (const current of [queued(), end(sending(), refused()), rejected()]) {
    assert.equal(cancel(current).prompt.state, "cancelled");
  }
});

test("cancel only marks a prompt that may have acted", () => {
  for (const current of [sending(), accepted(), inDoubt(), interrupted()]) {
    assert.deepEqual(cancel(current).prompt, { ...current.prompt, cancelRequested: true });
  }
});

test("cancel does nothing a second time, or to a completed prompt", () => {
  for (const current of [cancel(accepted()), cancel(queued()), completed()]) {
    const { prompt, events } = cancel(current);
    assert.deepEqual([prompt, events], [current.prompt, []]);
  }
});

test("an end_turn that races a cancel wins", () => {
  assert.equal(end(cancel(accepted()), answered("end_turn")).prompt.state, "completed");
});

test("a cancelled attempt that proves safe is not retried", () => {
  for (const ending of [NOT_SENT, refused()]) {
    assert.equal(end(cancel(sending()), ending).prompt.state, "cancelled");
  }
});

test("an unconfirmed cancel stays held and bars a resend, but not done or drop", () => {
  const held = hold(end(cancel(sending()), CUT), null);
  assert.equal(held.prompt.state, "in-doubt");
  assert.throws(() => resolve(held, "resend"), { code: "wrong-state", message: /cancelled/ });
  assert.equal(resolve(held, "done").prompt.state, "completed");
  assert.equal(resolve(held, "drop").prompt.state, "cancelled");
});
