import assert from "node:assert/strict";
import { test } from "node:test";
import { resolve } from "../../src/core/orders.js";
import { isSettled, recordOf } from "../../src/core/record.js";
import {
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
  view,
} from "./subjects.js";

const record = (current, fields = {}) => recordOf(view(current, fields));
const having = (current, fields) => ({ ...current, conversation: { ...current.conversation, ...fields } });

test("a prompt that waits its turn has every field of the JSON line, and no verdict", () => {
  assert.deepEqual(record(queued()), {
    key: "a",
    conversation: "ada",
    sessionId: null,
    state: "queued",
    verdict: null,
    reason: null,
    cause: null,
    blockedBy: null,
    stopReason: null,
    text: null,
    attempts: 0,
    denied: 0,
    priority: 0,
    runAt: null,
    cwd: null,
    createdAt: new Date(queued().prompt.updatedAt).toISOString(),
    settledAt: null,
    settledBy: null,
    usage: null,
    cost: null,
    meta: null,
  });
});

test("a clean refusal of attempt 2 says nothing about attempt 1", () => {
  for (const [held, verdict] of [
    [inDoubt(), "possibly-incorporated"],
    [interrupted(), "incorporated"],
  ]) {
    const line = record(end(send(resolve(held, "resend")), refused()));
    assert.deepEqual([line.verdict, line.attempts], [verdict, 2]);
  }
});

test("an attempt that never left is not counted as a send", () => {
  const line = record(end(sending(), NOT_SENT));
  assert.deepEqual([line.attempts, line.verdict, line.reason], [0, "safe-to-resend", "not-sent"]);
});

test("a queued prompt reports its conversation's obstacle before the run's halt", () => {
  const halt = { cause: "auth-required", detail: "" };
  const pauseReason = { cause: "session-lost", detail: "" };
  const halted = record(queued(), { halt });
  assert.deepEqual([halted.cause, halted.verdict], ["auth-required", "safe-to-resend"]);
  assert.equal(record(having(queued(), { pauseReason }), { halt }).cause, "session-lost");
  assert.equal(record(having(inDoubt(), { pauseReason }), { halt }).cause, "agent-exited");
});

test("a prompt that the user calls done loses its cause and keeps its verdict", () => {
  const line = record(resolve(inDoubt(), "done"));
  assert.deepEqual([line.state, line.cause, line.verdict], ["completed", null, "possibly-incorporated"]);
});

test("only a queued prompt is blocked by a held one", () => {
  assert.equal(record(queued(), { heldKey: "z" }).blockedBy, "z");
  assert.equal(record(inDoubt(), { heldKey: "a" }).blockedBy, null);
  assert.equal(record(completed(), { heldKey: "z" }).blockedBy, null);
});

test("a final prompt is settled for everyone, and one that is under way for no one", () => {
  for (const run of [null, 1]) {
    for (const current of [completed(), rejected()]) assert.ok(isSettled(view(current), run));
    for (const current of [queued(), sending()]) assert.ok(!isSettled(view(current), run));
  }
});

test("a caller that delivers nothing takes a held, blocked or parked prompt as settled", () => {
  assert.ok(isSettled(view(inDoubt(), { heldKey: "a" }), null));
  assert.ok(isSettled(view(queued(), { heldKey: "z" }), null));
  assert.ok(isSettled(view(having(queued(), { pausedBy: 1 })), null));
});

test("a run looks at a held prompt itself, unless a later run has or another owns it", () => {
  const forRun2 = (pausedBy, owner) =>
    isSettled(view(having(inDoubt(), { pausedBy }), { heldKey: "a", owner }), 2);
  assert.deepEqual([forRun2(null, 1), forRun2(1, null), forRun2(1, 2)], [false, false, false]);
  assert.deepEqual([forRun2(2, 2), forRun2(3, null), forRun2(1, 1)], [true, true, true]);
});
