// The journal says who denied a call, so a rejoin and recovery judge a denial as the turn that made it did.
import assert from "node:assert/strict";
import { test } from "node:test";
import { isNormal } from "../../src/core/attempts.js";
import { begin, withPrompt } from "../../src/core/change.js";
import { toolCallsIn } from "../../src/core/journal.js";
import { decideRecovery } from "../../src/core/recovery.js";
import { END, liveTurn, say, tool } from "./live-turn.js";
import { answered, end, POLICY, refused, send, sending } from "./subjects.js";

const request = (title, exact) => ({
  id: "t",
  kind: "execute",
  title,
  signature: exact,
  likeness: { exact },
});
const REFUND = request("Refund", "refund");
const FIRST_ATTEMPT = [
  { type: "attempt", number: 1 },
  { type: "action", ...REFUND, status: "granted" },
  { type: "action", ...REFUND, status: "completed" },
  { type: "attempt", number: 2 },
];
const FOLLOW_UP = withPrompt(begin(send(end(sending(), refused()))), { continuing: true });
const callsAfter = (events) =>
  toolCallsIn([...FIRST_ATTEMPT, ...events].map((event, at) => ({ ...event, at })));

const repeat = (title) => [{ type: "ask", request: request(title, "refund") }];
const forbidden = (title) => [
  { type: "ask", request: request(title, "other") },
  { type: "deny", request: request(title, "other"), unwanted: null },
];

/** What a follow-up stores of these inputs. */
function journalOf(...inputs) {
  const turn = liveTurn({}, FOLLOW_UP, callsAfter([]));
  turn.take(say("On it."), ...inputs);
  return turn.stored.events;
}

/** Whether a rejoin completes the follow-up, which ends with no word after its denial. */
function completesInRejoin(journal) {
  const turn = liveTurn({ rejoins: true }, FOLLOW_UP, callsAfter(journal));
  turn.take(say("On it."), tool("failed"), END);
  return isNormal(turn.wait().ending());
}

/** Whether another follow-up goes, when the agent has ended this one as cancelled. */
function goesOn(journal) {
  const toolCalls = callsAfter(journal).filter(({ attempt }) => attempt === 2);
  const facts = { over: true, finding: null, verified: null, toolCalls, assumed: new Set() };
  const policy = { ...POLICY, onInterrupted: "continue" };
  return decideRecovery(end(FOLLOW_UP, answered("cancelled")), facts, policy).prompt.state === "queued";
}

test("a rejoin does not complete a turn that ended at the guard's denial of a call with a new title", () => {
  assert.equal(completesInRejoin(journalOf(...repeat("Refund once more"))), false);
});

test("a rejoin knows the guard's denial of a call that the agent announced only afterwards", () => {
  assert.equal(completesInRejoin(journalOf(...repeat("Refund"), tool("pending"))), false);
});

test("a rejoin completes a turn that ended at the user's denial of a call with an old title", () => {
  assert.equal(completesInRejoin(journalOf(...forbidden("Refund"))), true);
});

test("a follow-up goes after the guard's denial, and not after the user's, even under the same id", () => {
  assert.equal(goesOn(journalOf(...repeat("Refund"))), true);
  assert.equal(goesOn(journalOf(...forbidden("Mail"))), false);
  assert.equal(goesOn(journalOf(...repeat("Refund"), ...forbidden("Mail"))), false);
});

test("a denial of format 1 is the guard's in a rejoin if its title is a guarded call's, and bars a follow-up", () => {
  const denial = (title) => [{ type: "action", id: "t", kind: "execute", title, status: "denied" }];
  assert.deepEqual([completesInRejoin(denial("Refund")), completesInRejoin(denial("Mail"))], [false, true]);
  assert.deepEqual([goesOn(denial("Refund")), goesOn(denial("Mail"))], [false, false]);
});
