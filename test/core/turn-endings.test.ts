// What comes at the very end of a turn, or after it: actions, their results, and text.
import assert from "node:assert/strict";
import { test } from "node:test";
import { textOf } from "../../src/core/answer-text.js";
import { isNormal } from "../../src/core/attempts.js";
import { toolCallsIn } from "../../src/core/journal.js";
import { closureOf } from "../../src/core/turn-over.js";
import { END, liveTurn, say, tool } from "./live-turn.js";

const REQUEST = { id: "t", kind: "execute", title: "run t", likeness: { exact: "t" } };
const ACT = { type: "act", request: REQUEST };
const CANCEL = { type: "cancel" };
const result = (status) => ({ type: "action-result", result: { toolCallId: "t", status } });
const answer = (stopReason) => ({ type: "answered", answer: { type: "answered", stopReason } });

function played(rules, ...inputs) {
  const turn = liveTurn(rules);
  turn.take(...inputs);
  return turn;
}

test("an action that fails after our cancel has no result, even if the agent answered first", () => {
  for (const ends of [[answer("cancelled")], [END], []]) {
    const turn = played({ givesResults: true, turnMs: 1_000 }, ACT).wait(1_001);
    turn.take(...ends);
    turn.wait().take(result("failed"));
    assert.equal(toolCallsIn(turn.stored.events)[0].witnessed, "started");
  }
  assert.equal(toolCallsIn(played({}, ACT, result("failed")).stored.events)[0].witnessed, "ended");
});

test("end_turn in answer to our cancel does not count if an action was open", () => {
  const stopReason = (...inputs) => played({ givesResults: true }, ACT, ...inputs, END).ending().stopReason;
  assert.equal(stopReason(CANCEL), "cancelled");
  assert.equal(stopReason(CANCEL, result("failed")), "cancelled");
  assert.equal(stopReason(result("completed"), CANCEL), "end_turn");
});

test("a turn that stops early is not over while an action of it runs", () => {
  const closure = (...inputs) => {
    const turn = played({ givesResults: true }, ACT, ...inputs, answer("max_tokens"));
    const facts = { rejoining: null, canStop: true, canReopen: true };
    return closureOf({ turn: turn.state, ending: turn.ending(), ...facts });
  };
  assert.deepEqual([closure(), closure(result("completed"))], ["stop-agent", "stopped"]);
});

test("an action that is asked for after the end is waited for, also through hooks", () => {
  for (const before of [[say("started"), END], [{ type: "late-request" }]])
    for (const ends of [result("completed"), tool("completed")]) {
      const turn = played({}, ...before, ACT);
      assert.equal(turn.wait(30_000).state.phase, "settling");
      turn.take(ends);
      assert.ok(isNormal(turn.wait().ending()));
      assert.ok(turn.now <= 31_000);
    }
});

test("work that keeps asking after the end cannot outlast the turn's timeout for ever", () => {
  const turn = played({ turnMs: 100_000 }, say("watching"), END, { type: "background", work: ["loop"] });
  while (turn.state.phase !== "quiet" && turn.now < 1_000_000) {
    turn.take({ type: "grant", request: REQUEST, always: false }, tool("completed"));
    turn.wait(turn.now + 30_000);
  }
  assert.equal(turn.now, 150_000);
});

test("what an agent says while it is being stopped is not added to its answer", () => {
  const turn = played({}, tool("in_progress"), say("It is up."), END).wait();
  turn.inputClosed = true;
  turn.take(say("Error: aborted"));
  assert.equal(textOf(turn.state.text), "It is up.");
});

test("a word that comes too late does not complete a turn that stopped at the guard's denial", () => {
  const earlier = { ...REQUEST, input: "t", witnessed: "ended", status: "completed" };
  const turn = liveTurn();
  turn.state = { ...turn.state, guarded: [earlier] };
  turn.take(ACT, END);
  turn.wait().take(say("Error: aborted"));
  assert.equal(turn.ending().failure?.cause, "stopped-early");
});
