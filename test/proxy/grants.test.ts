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
