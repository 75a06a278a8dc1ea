import assert from "node:assert/strict";
import { test } from "node:test";
import { textOf } from "../../src/core/answer-text.js";
import { isNormal } from "../../src/core/attempts.js";
import { MAX_TEXT } from "../../src/core/limits.js";
import { step } from "../../src/core/turn.js";
import { isErrorLine, openWork } from "../../src/core/turn-end.js";
import { closureOf } from "../../src/core/turn-over.js";
import { END, liveTurn, say, tool } from "./live-turn.js";
import { end, refused, send, sending, TURN } from "./subjects.js";

const REQUEST = { id: "t", kind: "execute", title: "run t" };

function played(...inputs) {
  const turn = liveTurn();
  turn.take(...inputs);
  return turn.wait();
}
const textAfter = (...inputs) => textOf(played(...inputs, END).state.text);

test("a step leaves the state that it was given as it was", () => {
  const { state } = liveTurn();
  const before = structuredClone(state);
  for (const input of [say("a"), tool("pending"), { type: "ask", request: REQUEST }, { type: "cancel" }, END])
    step(state, input, { now: 1, linkOpen: true, inputClosed: false, isNews: true });
  assert.deepEqual(state, before);
});

test("a grant, an action and a cancel are each saved by the step that lets the agent hear of them", () => {
  for (const input of [
    { type: "grant", request: REQUEST, always: false },
    { type: "act", request: REQUEST },
    { type: "cancel" },
  ]) {
    const turn = liveTurn();
    const { deferred, effects } = turn.take(input);
    assert.deepEqual([deferred, effects.length], [false, 1]);
    const { events, prompt } = turn.stored;
    assert.ok(input.type === "cancel" ? prompt.attempts[0].cancelSent : events.some(({ id }) => id === "t"));
  }
});

test("a blank line goes between messages and around a tool call, and nowhere else", () => {
  assert.equal(textAfter(say("a", "1"), say("b", "1"), say("c"), say("d", "2")), "abc\n\nd");
  assert.equal(textAfter(say("a"), tool("pending"), tool("completed"), say("b")), "a\n\nb");
  assert.equal(textAfter(say("a\n"), tool("completed"), say("b\n\n"), say("c", "2")), "a\n\nb\n\nc");
  assert.equal(textAfter(tool("pending"), say("a", "1"), tool("completed"), say("b", "1")), "ab");
  const many = Array.from({ length: 200 }, (_, i) => String(i));
  assert.equal(textAfter(...many.map((id) => say(id, id))), many.join("\n\n"));
});

test("a reset voids only what was said since the last tool call, and v2 can replace a message", () => {
  const edit = (fields) => ({ type: "text", edit: fields });
  assert.equal(
    textAfter(say("a"), tool("completed"), say("12"), edit({ type: "reset" }), say("1250")),
    "a\n\n1250",
  );
  assert.equal(
    textAfter(say("a", "1"), say("b", "2"), edit({ type: "replace", text: "c", messageId: "1" })),
    "c\n\nb",
  );
});

test("a turn that shows no work fails, unless its first word is only late", () => {
  assert.equal(played(END).ending().type, "failed");
  assert.equal(played(say(" \n"), END).ending().type, "failed");
  assert.ok(isNormal(played({ type: "worked" }, END).ending()));
  const late = liveTurn();
  late.take(END);
  late.wait(900).take(say("done"));
  assert.ok(isNormal(late.wait().ending()));
});

test("only a short line under an error's label is a failure", () => {
  for (const line of [
    "API Error: 529 overloaded",
    "Error: Connection error.",
    "⚠️ Error 429 Too Many Requests",
    "[API Error: quota exceeded]",
    "API call failed after 3 retries: HTTP 500",
  ])
    assert.ok(isErrorLine(line), line);
  for (const line of [
    "Error handling is in place.",
    "The log ends with `Error: 529`.",
    "TypeError: x is not a function",
    "Error: one\nI fixed it by adding the import.",
    `Error: ${"long ".repeat(80)}`,
  ])
    assert.ok(!isErrorLine(line), line);
  assert.equal(played(say("Working"), tool("completed"), say("API Error: 500"), END).ending().type, "failed");
  assert.ok(isNormal(played(say("Error: 500"), tool("completed"), END).ending()));
});

test("the wait for late chunks is nothing for an instant turn, and grows to a second", () => {
  const waits = [10, 650, 60_000].map((length) => {
    const turn = liveTurn();
    turn.wait(length).take(say("done"), END);
    return turn.wait().now - length;
  });
  assert.deepEqual(waits, [0, 200, 1_000]);
});

test("an open call or background work keeps the turn going, up to the bound", () => {
  for (const [begins, ends] of [
    [tool("in_progress"), tool("completed")],
    [
      { type: "background", work: ["terminal 1"] },
      { type: "background", work: [] },
    ],
  ]) {
    const turn = liveTurn();
    turn.take(begins, say("started"), END);
    assert.equal(turn.wait(59_000).state.phase, "settling");
    turn.take(ends);
    assert.ok(isNormal(turn.wait().ending()));
    const endless = played(begins, say("started"), END);
    assert.deepEqual([endless.now, openWork(endless.state).length], [60_000, 1]);
  }
  assert.equal(played(tool("pending"), say("On second thought, no."), END).now, 0);
});

test("an action with no result keeps the turn going, if its agent promises one and it was not denied", () => {
  const waited = (rules, ...more) => {
    const turn = liveTurn(rules);
    turn.take({ type: "act", request: REQUEST }, ...more, say("started"), END);
    return turn.wait().now;
  };
  const denial = { type: "deny", request: REQUEST, unwanted: null };
  assert.deepEqual(
    [waited({ givesResults: true }), waited({}), waited({ givesResults: true }, denial)],
    [60_000, 0, 0],
  );
  const endless = liveTurn({ givesResults: true });
  endless.take({ type: "act", request: REQUEST }, say("started"), END);
  assert.equal(endless.wait().ending().failure.cause, "timeout");
});

test("in a rejoin, what was said before the guard's denial is no word after it", () => {
  const earlier = {
    attempt: 1,
    id: "t",
    kind: "execute",
    title: "refund",
    witnessed: "ended",
    grantedAt: null,
  };
  const denied = {
    ...earlier,
    attempt: 2,
    status: "denied",
    witnessed: "refused",
    deniedBy: "guard",
    answerLength: "Begun.".length,
  };
  const second = send(end(sending(), refused()));
  const ending = (...words) => {
    const turn = liveTurn({ rejoins: true }, { ...second, prompt: { ...second.prompt, continuing: true } }, [
      earlier,
      denied,
    ]);
    turn.take(...words.map((text) => say(text)), END);
    return turn.wait().ending();
  };
  assert.equal(ending("Begun.").failure.cause, "stopped-early");
  assert.ok(isNormal(ending("Begun.", " Done.")));
});

test("a call that is announced after we refused it is not waited for", () => {
  const turn = played({ type: "deny", request: REQUEST, unwanted: null }, tool("pending"), END);
  assert.deepEqual([turn.now, turn.ending().failure], [0, null]);
});

test("a call that the agent never got past, or that dies with it, is no normal end", () => {
  assert.equal(played(say("Shipping"), tool("in_progress"), END).ending().failure.cause, "timeout");
  const died = { type: "cut", failure: { cause: "agent-exited", detail: "" } };
  assert.equal(played(tool("in_progress"), say("started"), END, died).ending().failure.cause, "agent-exited");
  assert.ok(isNormal(played(say("done"), END, died).ending()));
});

test("end_turn in answer to our cancel counts only if no call was open", () => {
  const cancel = { type: "cancel" };
  assert.equal(played(tool("in_progress"), cancel, END).ending().stopReason, "cancelled");
  assert.equal(played(tool("in_progress"), cancel, tool("completed"), END).ending().stopReason, "cancelled");
  assert.equal(played(tool("completed"), cancel, END).ending().stopReason, "end_turn");
});

test("an answer past the limit cancels the turn, but not an editor's", () => {
  const flood = [say("x".repeat(MAX_TEXT)), say("y"), END];
  const turn = played(...flood);
  assert.deepEqual([turn.ending().failure.cause, turn.state.text.length], ["too-large", MAX_TEXT]);
  const editors = liveTurn({ interactive: true, backgroundMs: null });
  editors.take(...flood);
  assert.ok(isNormal(editors.ending()));
});

test("a request waits for its answer without end, until the worker closes", () => {
  const turn = liveTurn();
  turn.take({ type: "ask", request: REQUEST }, { type: "debt", change: 1 });
  assert.equal(turn.wait(1e9).state.phase, "open");
  turn.take({ type: "leaving" });
  assert.equal(turn.wait(1e9 + 5_001).state.phase, "cancelling");
});

test("a denial that may be another turn's spoils this one until the other claims it", () => {
  const denial = { type: "deny", request: { ...REQUEST, unattributed: true }, unwanted: "denied" };
  assert.equal(played(denial, say("done"), END).ending().failure.cause, "permission-denied");
  const freed = played(denial, { type: "disowned", id: "t" }, say("done"), END);
  assert.ok(isNormal(freed.ending()));
  assert.deepEqual([freed.stored.prompt.denied, freed.stored.prompt.attempts[0].spoiled], [0, null]);
});

test("a rejoined turn that runs elsewhere is not over when its relay stops, or when it ends spoiled", () => {
  const closure = (turn) =>
    closureOf({
      turn: turn.state,
      ending: turn.ending(),
      rejoining: "unknown",
      canStop: true,
      canReopen: true,
    });
  assert.equal(
    closure(played({ type: "cut", failure: { cause: "link-closed", detail: "" } })),
    "only-a-relay",
  );
  assert.equal(closure(played({ type: "deny", request: REQUEST, unwanted: "denied" }, END)), "unknown");
  assert.equal(closure(played(say("done"), END)), "stopped");
});

test("a turn that its ledger calls running is stored with the next attempt, and outlasts its refusal", () => {
  const queued = end(sending(), refused());
  const next = send(queued, { stillRunning: TURN });
  assert.equal(next.conversation.stillRunning, TURN);
  assert.equal(end(next, refused()).conversation.stillRunning, TURN);
  assert.equal(send(end(next, refused())).conversation.stillRunning, undefined);
});
