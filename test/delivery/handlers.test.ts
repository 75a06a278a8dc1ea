// File and terminal handlers, and requests that may be the work of any of several turns.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, call, deliver, prompts, rig, until } from "../rig/rig.js";

const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
const pay = (params) =>
  call("session/request_permission", {
    toolCall: { toolCallId: "pay", kind: "execute", title: "pay Ann" },
    options,
    ...params,
  });

function handlers(done) {
  const terminal = {
    createTerminal: ({ command }) => done.push(command) && { terminalId: "t" },
    terminalOutput: () => ({ output: "", truncated: false }),
    waitForTerminalExit: () => ({ exitCode: 0 }),
    killTerminal: () => {},
    releaseTerminal: () => {},
  };
  return { fs: { writeTextFile: ({ path }) => void done.push(path) }, terminal };
}

describe("a sub-agent that may be of either of two turns", { concurrency: 2 }, () => {
  for (const [method, params] of [
    ["fs/write_text_file", { path: "/a", content: "" }],
    ["terminal/create", { command: "deploy" }],
    ["_acp-retry/action", { toolCallId: "x", kind: "execute", title: "deploy", input: "deploy" }],
  ]) {
    it(`does not let its turn complete once ${method} has been refused`, async (t) => {
      const r = rig(t, {
        a1: [["save", "await:b1", call(method, { sessionId: "child", ...params }), "mark:asked", "say"]],
        b1: [["save", "mark:b1", "await:asked", "say"]],
      });
      const done = [];
      const outbox = await r.open({ ...handlers(done), permissions: "approve-all", concurrency: 2 });
      const { a1 } = await deliver(outbox, prompts("a1", "b1"));
      assert.deepEqual(done, []);
      assertHas(a1, { state: "interrupted", cause: "permission-denied" });
    });
  }

  it("does not let its turn complete once the other turn's guard has denied it", async (t) => {
    const r = rig(t, {
      a1: [
        ["save", pay(), "tool:pending", "error:-32603"],
        ["save", "mark:a1", "await:asked", "say"],
      ],
      b1: [["save", pay({ sessionId: "child" }), "mark:asked", "say"]],
    });
    const outbox = await r.open({ permissions: "approve-all", concurrency: 2 });
    await deliver(outbox, prompts("a1"));
    await outbox.resolve("a1", "continue");
    await r.marked("a1");
    const { b1 } = await deliver(outbox, prompts("b1"));
    assert.equal(r.books.lines("replies")[1].result.outcome.optionId, "reject_once");
    assertHas(b1, { state: "interrupted", cause: "permission-denied" });
  });
});

it("does not start a terminal that the agent took back while it waited for approval", async (t) => {
  const withdrawal = { jsonrpc: "2.0", method: "$/cancel_request", params: { requestId: 0 } };
  const r = rig(t, {
    a1: [
      [
        "save",
        `aside:${call("terminal/create", { command: "deploy" })}`,
        "await:waits",
        `print:${JSON.stringify(withdrawal)}\n`,
        "say",
      ],
    ],
  });
  const done = [];
  let hasSpoken = false;
  const onUpdate = () => {
    hasSpoken = true;
  };
  const outbox = await r.open({ ...handlers(done), ask: ["deploy*"], backgroundTimeout: 1, onUpdate });
  await outbox.send(prompts("a1")[0]);
  await until("the question", async () => (await outbox.get("a1")).approvals?.length > 0);
  r.mark("waits");
  await until("the agent to go on", () => hasSpoken);
  await outbox.approve("a1").catch(() => {});
  assert.deepEqual([(await outbox.settled("a1")).state, done], ["interrupted", []]);
});

it("sees the end of a terminal that was still starting when its turn ended", async (t) => {
  const start = `aside:${call("terminal/create", { command: "deploy" })}`;
  const r = rig(t, { a1: [["save", start, "await:starting", "later:say"]] });
  const { terminal } = handlers([]);
  let hasSpoken = false;
  const onUpdate = () => {
    hasSpoken = true;
  };
  // The agent speaks only after its turn's end.
  const createTerminal = async (request) => {
    r.mark("starting");
    await until("the turn's end", () => hasSpoken);
    return terminal.createTerminal(request);
  };
  const outbox = await r.open({ terminal: { ...terminal, createTerminal }, onUpdate });
  assertHas((await deliver(outbox, prompts("a1"))).a1, { state: "completed" });
});

it("does not tell a follow-up that a command was done when its environment differs", async (t) => {
  const deploy = (value) => call("terminal/create", { command: "deploy", env: [{ name: "STAGE", value }] });
  const r = rig(t, {
    a1: [
      ["save", deploy("test"), call("terminal/wait_for_exit", { terminalId: "t" }), "die"],
      ["save", deploy("live"), "say"],
    ],
  });
  const outbox = await r.open({ ...handlers([]), onInterrupted: "continue" });
  assertHas((await deliver(outbox, prompts("a1"))).a1, { state: "interrupted", cause: "action-unconfirmed" });
});
