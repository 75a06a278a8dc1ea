// A permission request shows only part of a call. The guard denies a sure repeat, and holds on any doubt.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ToolCalls } from "../../src/acp/tool-calls.js";
import { guardAction, guardRequest, NO_REPEATS } from "../../src/core/guard.js";
import { toolCallsIn } from "../../src/core/journal.js";
import { assertHas, call, prompts, rig } from "../rig/rig.js";

/** A call is what its update shows, and what its request shows. `result` is the raw update that ends the first. */
function ruling([shown, asked], [shownAgain, askedAgain], { result = {}, hidesExitCodes = false } = {}) {
  const request = (tools, update, fields) => {
    tools.update({ toolCallId: "t", ...update }, {});
    return tools.request({ toolCallId: "t", ...fields });
  };
  const tools = new ToolCalls(hidesExitCodes);
  const granted = { ...request(tools, shown, asked), status: "granted" };
  const ended = tools.update({ toolCallId: "t", status: "completed" }, result);
  const earlier = toolCallsIn([granted, ended].map((line) => ({ type: "action", at: 1, ...line })));
  return guardRequest(earlier, request(new ToolCalls(), shownAgain, askedAgain)).type;
}

const refund = (rawInput) => [{ kind: "other", title: "shop_refund", rawInput }, { rawInput: {} }];
const inFolder = (text) => [
  { kind: "execute", title: "./deploy", content: [{ type: "content", content: { text } }] },
];
const shell = (fields) => [{ kind: "execute", title: "bash", rawInput: { command: "./deploy", ...fields } }];

test("an empty input in a request does not replace the known one", () => {
  assert.equal(ruling(refund({ order: 1 }), refund({ order: 1 })), "done");
  assert.equal(ruling(refund({ order: 1 }), refund({ order: 2 })), "free");
});

test("an input that comes between a request and its grant is not lost to the grant", () => {
  const tools = new ToolCalls();
  const asked = tools.request({ toolCallId: "t", kind: "other", title: "shop_refund", rawInput: {} });
  const lines = [
    tools.update({ toolCallId: "t", status: "in_progress", rawInput: { order: 1 } }, {}),
    { ...asked, status: "granted" },
    tools.update({ toolCallId: "t", status: "completed" }, {}),
  ];
  const earlier = toolCallsIn(lines.map((line) => ({ type: "action", at: 1, ...line })));
  const rulingOn = (rawInput) =>
    guardRequest(earlier, new ToolCalls().request({ kind: "other", title: "shop_refund", rawInput })).type;
  assert.deepEqual([{ order: 1 }, { order: 2 }, {}].map(rulingOn), ["done", "free", "unconfirmed"]);
});

test("calls that cannot be told apart mean a hold", () => {
  assert.equal(ruling(refund(), refund()), "unconfirmed");
  assert.equal(ruling(refund({ order: 1 }), refund()), "unconfirmed");
  assert.equal(ruling(inFolder("[in shop]"), inFolder("[in blog]")), "unconfirmed");
  assert.equal(ruling(shell({ timeout: 1 }), shell({ timeout: 2 })), "unconfirmed");
  assert.equal(ruling(shell({ description: "Deploy" }), shell({ description: "Ship it" })), "done");
});

test("a follow-up's call is judged by its input, also if that comes well after its request", async (t) => {
  const toolCall = { toolCallId: "t", kind: "other", title: "shop_refund" };
  const update = (fields) =>
    `update:${JSON.stringify({ sessionUpdate: "tool_call_update", ...toolCall, ...fields })}`;
  const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
  const ask = call("session/request_permission", { toolCall: { ...toolCall, rawInput: {} }, options });
  const ended = update({ status: "completed" });
  const r = rig(t, {
    a1: [
      ["save", update({ rawInput: { order: 1 } }), ask, ended, "die"],
      [`later:${update({ rawInput: { order: 2 } })}`, ask, ended, "say"],
    ],
  });
  const { a1 } = await r.run(
    prompts("a1"),
    "--approve-all",
    "--on-interrupted",
    "continue",
    "--assume",
    "asks-before-acting",
  );
  assertHas(a1, { state: "completed", attempts: 2, denied: 0 });
});

test("a command that is called completed is done only if its exit code can be trusted", () => {
  assert.equal(ruling(shell(), shell(), { hidesExitCodes: true }), "unconfirmed");
  assert.equal(ruling(shell(), shell(), { result: { rawOutput: { metadata: { exit: 1 } } } }), "unconfirmed");
  assert.equal(ruling(shell(), shell(), { result: { rawOutput: { exit_code: 0 } } }), "done");
});

test("at the boundary a failed command may run again, and any other failed call gets its recorded result", () => {
  const after = (kind) =>
    guardAction([{ kind, input: "i", witnessed: "ended", status: "failed" }], NO_REPEATS, { exact: "i" })
      .type;
  assert.deepEqual([after("execute"), after("other")], ["free", "done"]);
});
