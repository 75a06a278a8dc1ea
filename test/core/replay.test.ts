import assert from "node:assert/strict";
import { test } from "node:test";
import { findInReplay, isReset } from "../../src/core/replay.js";

const LONG = "Refund order 4711 and tell the customer";
const IMAGE = { type: "image" };
const SUMMARY = { role: "summary", text: "", messageId: null };
const PRUNED = { content: null, finished: true, answer: null };

const user = (text, messageId = null) => ({ role: "user", text, messageId });
const agent = (text = "Done.") => ({ role: "agent", text, messageId: null });
const blocks = (...texts) => texts.map((text) => ({ type: "text", text }));
const finished = (...texts) => ({ content: blocks(...texts), finished: true, answer: "Done." });
const unfinished = (...texts) => ({ ...finished(...texts), finished: false });
const find = (history, earlier, ...texts) => findInReplay(history, earlier, blocks(...texts));

test("a prompt is present after the earlier turns, and absent when the replay ends with them", () => {
  const history = [user("hello"), agent()];
  assert.equal(find([...history, user(LONG)], [finished("hello")], LONG), "present");
  assert.equal(find(history, [finished("hello")], LONG), "absent");
  assert.equal(find([], [], LONG), "absent");
});

test("a prompt is found in other chunks and other white space, with ids or none", () => {
  for (const id of [null, "m1"]) {
    const history = ["Ref", "und order\r\n47", "11  and tell the customer\n"].map((text) => user(text, id));
    assert.equal(find(history, [], LONG), "present");
  }
});

test("a long prompt is found inside added context", () => {
  assert.equal(find([user(`<cwd>/app</cwd>${LONG}<hint>be brief</hint>`)], [], LONG), "present");
});

test("a short prompt counts only as a line or chunk of its own", () => {
  assert.equal(find([user("<cwd>/app</cwd>\nyes\n")], [], "yes"), "present");
  assert.equal(find([user("<cwd>/app</cwd>"), user("yes")], [], "yes"), "present");
  assert.equal(find([user("yesterday's log")], [], "yes"), "unclear");
});

test("blocks are found joined or apart, but all of them and in order", () => {
  assert.equal(find([user("one two")], [], "one", "two"), "present");
  assert.equal(find([user("one"), user("[image]"), user("two")], [], "one", "two"), "present");
  assert.equal(find([user("two"), user("one")], [], "one", "two"), "unclear");
  assert.equal(find([user("one")], [], "one", "two"), "unclear");
});

test("the agent's own words are not the prompt", () => {
  assert.equal(find([user("hello"), agent(LONG)], [finished("hello")], LONG), "absent");
});

test("a user message that nobody sent hides no prompt, and leaves absence in doubt", () => {
  const history = [user("<rules/>"), agent(), user("hello"), agent(), user("[interrupted]", "m9")];
  assert.equal(find([...history, user("yes")], [finished("hello")], "yes"), "present");
  assert.equal(find(history, [finished("hello")], "yes"), "unclear");
});

test('"yes" twice in a row is two prompts', () => {
  const [hello, yes] = [
    [user("hello"), agent()],
    [user("yes"), agent()],
  ];
  assert.equal(find([...hello, ...yes], [finished("hello"), finished("yes")], "yes"), "absent");
  // A session that was reset between the two would look the same.
  assert.equal(find(yes, [finished("yes")], "yes"), "unclear");
  assert.equal(find([user("yes"), agent(), user("yes")], [finished("yes")], "yes"), "present");
  assert.equal(find([user("yes", "m1"), user("yes", "m2")], [finished("yes")], "yes"), "present");
});

test("one copy of two attempts could be either, and two copies are both, even in one message", () => {
  assert.equal(find([user(LONG)], [unfinished(LONG)], LONG), "unclear");
  assert.equal(find([user(`${LONG}\n${LONG}`)], [unfinished(LONG)], LONG), "present");
});

test("context that follows a finished prompt in its message is not the next prompt", () => {
  assert.equal(
    find([user("Proceed? Options:\nyes"), agent()], [finished("Proceed? Options:")], "yes"),
    "unclear",
  );
});

test("a replay may lack an unfinished turn, but without a finished one it shows nothing", () => {
  assert.equal(find([user(LONG)], [unfinished("hello")], LONG), "present");
  assert.equal(find([user(LONG)], [finished("hello")], LONG), "unclear");
  assert.equal(find([], [finished("hello")], LONG), "unclear");
});

test("a pruned turn takes up a message, and rules out absence", () => {
  assert.equal(find([user("yes"), agent()], [PRUNED], "yes"), "unclear");
  assert.equal(find([user("yes"), agent(), user("yes")], [PRUNED], "yes"), "present");
  assert.equal(find([user("a"), agent(), user("b"), agent()], [PRUNED, finished("b")], "yes"), "unclear");
});

test("a compacted history never shows absence", () => {
  assert.equal(find([SUMMARY], [], LONG), "unclear");
  assert.equal(find([SUMMARY, user("yes"), agent()], [finished("yes")], "yes"), "unclear");
  assert.equal(find([SUMMARY, user("a"), agent(), user(LONG)], [finished("a")], LONG), "present");
});

test("a prompt with no text cannot be looked for", () => {
  assert.equal(findInReplay([], [], [IMAGE]), "unclear");
  assert.equal(findInReplay([user(LONG)], [], [IMAGE, ...blocks(LONG)]), "present");
});

test("a session with finished turns that comes back empty, or with a greeting only, was reset", () => {
  for (const history of [[], [agent("Welcome")], [agent("Welcome"), user("<rules/>")]]) {
    assert.ok(isReset(history, [finished(LONG)]));
  }
  assert.ok(isReset([], [PRUNED]));
});

test("a session with no finished turn has nothing to lose in a reset", () => {
  assert.ok(!isReset([], []));
  assert.ok(!isReset([], [unfinished(LONG)]));
});

test("a summary, an exchange, or a trace of a prompt or its answer shows that history survived", () => {
  for (const history of [
    [SUMMARY],
    [user("reworded"), agent("ok")],
    [user(LONG)],
    [agent("Do"), agent("ne.")],
  ]) {
    assert.ok(!isReset(history, [finished(LONG)]));
  }
});

test("a short prompt that occurs by chance in added context is no trace of history", () => {
  assert.ok(isReset([user("<context>This is the agent.</context>")], [finished("hi")]));
});

test("does not take a prompt for its twin in a session that was reset between the two", () => {
  const yes = [{ type: "text", text: "yes" }];
  const earlier = [{ content: yes, finished: true, answer: "Refunded." }];
  const answeredWith = (text) => [
    { role: "user", text: "yes", messageId: null },
    { role: "agent", text, messageId: null },
  ];
  assert.equal(findInReplay(answeredWith("Refunded."), earlier, yes), "unclear");
  assert.equal(findInReplay(answeredWith("Deployed."), earlier, yes), "unclear");
});

test("does not take a follow-up for the silent turn that it quotes, in a session that lost that turn", () => {
  const earlier = [{ ...finished(LONG), answer: null }];
  assert.equal(find([user("[Attempt 2]"), user(LONG)], earlier, "[Attempt 2]", LONG), "unclear");
  assert.equal(find([user(LONG)], earlier, "[Attempt 2]", LONG), "absent");
});
