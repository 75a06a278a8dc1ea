import assert from "node:assert/strict";
import { it } from "node:test";
import { call, rig, until } from "../rig/rig.js";
import { editor } from "./editor.js";

/** Answers as a client that grants everything, until the prompt has ended. */
async function grantAll(e, prompt) {
  let [isOver, granted] = [false, 0];
  void prompt.then(() => {
    isOver = true;
  });
  await until("the prompt's end", () => {
    for (const question of e.all("session/request_permission").slice(granted)) {
      e.choose(question, "allow_once");
      granted++;
    }
    return isOver;
  });
}

it("denies a follow-up what the editor had granted to a sub-agent", async (t) => {
  const turn = [
    "save",
    `update:${JSON.stringify({ sessionUpdate: "subagent_update", sessionId: "child" })}`,
    "say",
    call("session/request_permission", {
      sessionId: "child",
      toolCall: { toolCallId: "pay", kind: "execute", title: "pay" },
      options: ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind })),
    }),
  ];
  const r = rig(t, { one: [[...turn, "die"], turn] });
  const e = await editor(r, 1, "--on-interrupted", "continue");
  await grantAll(e, e.type(await e.newSession(), "one"));
  assert.deepEqual(
    r.books.lines("replies").map(({ result }) => result.outcome.optionId),
    ["allow_once", "reject_once"],
  );
});

it("denies a follow-up what the editor had granted just after our timeout", async (t) => {
  const r = rig(t, {
    one: [
      ["save", "say", "await-cancel", "ask", "act", "end:cancelled"],
      ["save", "ask", "act", "say"],
    ],
  });
  const e = await editor(r, 1, "--on-interrupted", "continue", "--timeout", "2");
  await grantAll(e, e.type(await e.newSession(), "one"));
  assert.deepEqual(r.effects(), ["one"]);
});

const pay = (sessionId) =>
  call("session/request_permission", {
    sessionId,
    toolCall: { toolCallId: "pay", kind: "execute", title: "pay Ann" },
    options: ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind })),
  });
const choices = (r) => r.books.lines("replies").map(({ result }) => result.outcome.optionId);

it("denies a follow-up what the editor had granted to a sub-agent that was never announced", async (t) => {
  const r = rig(t, {
    one: [
      ["save", "say", pay("child"), "die"],
      ["save", "say", pay("another child")],
    ],
  });
  const e = await editor(r, 1, "--on-interrupted", "continue");
  await grantAll(e, e.type(await e.newSession(), "one"));
  assert.deepEqual(choices(r), ["allow_once", "reject_once"]);
});

it("guards both sessions when a sub-agent may be of either, and names its action in neither", async (t) => {
  const r = rig(t, {
    one: [["save", "say", "await:other", pay("child"), "die"]],
    other: [["save", "say", "mark:other", "hang"]],
  });
  const e = await editor(r);
  const ends = Promise.all([e.type(await e.newSession(), "one"), e.type(await e.newSession(), "other")]);
  await grantAll(e, ends);
  for (const { error } of await ends)
    assert.match(error.message, /It may have run: a sub-agent's action, [^;]*$/);
});

for (const asker of [
  "its session",
  "its sub-agent",
  "its closed session",
  "its closed session's sub-agent",
]) {
  it(`does not charge a late request from ${asker} to another session's turn`, async (t) => {
    const announces = `update:${JSON.stringify({ sessionUpdate: "subagent_update", sessionId: "child" })}`;
    const start = asker === "its closed session's sub-agent" ? announces : "save";
    const r = rig(t, { one: [[start, "say", call("_hello", { sessionId: "child" })]] });
    const e = await editor(r);
    const sessionId = await e.newSession();
    const first = e.type(sessionId, "one");
    e.write({ id: (await e.first("the greeting", ({ method }) => method === "_hello")).id, result: {} });
    await first;
    if (asker.includes("closed")) await e.request("session/close", { sessionId });
    r.script({ other: [["save", "say", pay(asker.endsWith("sub-agent") ? "child" : sessionId), "die"]] });
    const other = e.type(await e.newSession(), "other");
    await grantAll(e, other);
    assert.equal(e.all("session/request_permission").length, 1);
    assert.match((await other).error.message, /same again\.$/);
  });
}

it("denies a follow-up what the editor granted after the turn had failed", async (t) => {
  const r = rig(t, {
    capabilities: {},
    one: [
      ["save", "say", "aside:ask", "error:-32603"],
      ["save", "ask", "say"],
    ],
  });
  const e = await editor(r, 1, "--on-interrupted", "ask");
  const ended = e.type(await e.newSession(), "one");
  const question = await e.question(2);
  e.choose(await e.question(1), "allow_once");
  e.choose(question, "continue");
  await until(
    "the follow-up's request",
    () => r.books.lines("answers").length === 2 || e.all("session/request_permission").length > 2,
  );
  assert.deepEqual(
    r.books.lines("answers").map(({ optionId }) => optionId),
    ["allow_once", "reject_once"],
  );
  e.choose(await e.question(3), "stop");
  await ended;
});
