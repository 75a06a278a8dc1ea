// One command, in the forms that a shell which keeps its folder gives it before and after a restart.
import assert from "node:assert/strict";
import { test } from "node:test";
import { actionAtBoundary } from "../../src/acp/tool-calls.js";
import { toolCallsIn } from "../../src/core/journal.js";
import { liveTurn } from "./live-turn.js";

function act(command, cwd, cwdIsImplied = false) {
  const input = { command, cwd };
  const request = actionAtBoundary({ toolCallId: "t", kind: "execute", title: command, input, cwdIsImplied });
  return { type: "act", request };
}

/** The answer to a call in a follow-up, whose earlier attempt has completed another. */
function answerAfter(earlier, call) {
  const first = liveTurn();
  first.take(earlier, { type: "action-result", result: { toolCallId: "t", status: "completed" } });
  const followUp = liveTurn();
  followUp.state = { ...followUp.state, guarded: toolCallsIn(first.stored.events) };
  return followUp.take(call).effects[0].answer;
}

test("a leading cd does not hide a repeat", () => {
  for (const earlier of [act("./refund", "/p/my shop"), act("cd '/p/my shop' && ./refund", "/p/my shop")])
    for (const call of [act('cd "my shop" && ./refund', "/p"), act("cd '/p/my shop/' && ./refund", "/p")])
      assert.match(answerAfter(earlier, call).message, /^Not run again/);
});

test("a command whose folder is only implied is not run, and the model is told how to name one", () => {
  const { run, message } = answerAfter(act("./refund", "/p/shop"), act("./refund", "/p", true));
  assert.equal(run, false);
  assert.match(message, /in another folder \(completed\).*cd FOLDER/);
});

test("the same command runs in another folder that the model has named", () => {
  for (const call of [
    act("git push", "/p"),
    act("cd b && git push", "/p", true),
    act("cd . && git push", "/p", true),
  ])
    assert.equal(answerAfter(act("git push", "/p/a"), call).run, true);
});

test("a cd by itself runs again, and nothing else does with it", () => {
  const repeats = (command) => answerAfter(act(command, "/p"), act(command, "/p")).run;
  assert.deepEqual(["cd shop", "cd shop; ./refund", "cd $(./refund)"].map(repeats), [true, false, false]);
});
