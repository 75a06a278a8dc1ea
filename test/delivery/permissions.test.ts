import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { assertHas, call, deliver, prompts, rig } from "../rig/rig.js";

const ASKING = { read: [["save", "ask:read", "act", "say"]], write: [["save", "ask:edit", "act", "say"]] };
const option = (kind) => ({ optionId: kind, name: kind, kind });
const ask = (title, params) =>
  call("session/request_permission", { toolCall: { toolCallId: "x", kind: "execute", title }, ...params });

describe("permissions", { concurrency: 3 }, () => {
  for (const [flag, effects, write] of [
    ["--approve-all", ["read", "write"], { state: "completed", denied: 0 }],
    ["--approve-reads", ["read"], { state: "completed", denied: 1 }],
    ["--deny-all", [], { state: "completed", denied: 1 }],
    [null, ["read"], { state: "interrupted", cause: "permission-denied", denied: 1 }],
  ]) {
    it(`under ${flag ?? "the default policy"}, ends a turn that asks to write as ${write.state}`, async (t) => {
      const r = rig(t, ASKING);
      assertHas((await r.run(prompts("read", "write"), ...(flag ? [flag] : []))).write, write);
      assert.deepEqual(r.effects(), effects);
      for (const { optionId } of r.books.lines("answers")) assert.match(optionId, /_once$/);
    });
  }

  for (const [what, params, flags = ["--approve-all"]] of [
    ["offers no way to allow", { options: [option("reject_once")] }],
    ["has unreadable options", { options: [{ name: "Yes" }] }],
    ["of a sub-agent meets the default policy", { sessionId: "sub", options: [option("allow_once")] }, []],
  ]) {
    it(`holds the turn when a request ${what}, since the user did not choose the denial`, async (t) => {
      const r = rig(t, { a1: [["save", ask("refund", params), "say"]] });
      const { a1 } = await r.run(prompts("a1"), ...flags);
      assertHas(a1, { state: "interrupted", cause: "permission-denied", denied: 1 });
    });
  }

  it("shows each of two grants under one tool call id", async (t) => {
    const options = [option("allow_once")];
    const r = rig(t, { a1: [["save", ask("refund", { options }), ask("mail", { options }), "die"]] });
    const { stderr } = await r.run(prompts("a1"), "--approve-all");
    assert.match(stderr, /may have run: refund.*\n.*may have run: mail/);
  });

  it("does not grant a request that the agent withdraws while we wait for the call's input", async (t) => {
    const r = rig(t, { a1: [["save", "ask-and-withdraw", "say"]] });
    const flags = ["--approve-all", "--deny", "git push*", "--background-timeout", "1"];
    const { a1 } = await r.run(prompts("a1"), ...flags);
    const [{ actions }] = (await r.cli("show", "a1", "--format", "json")).lines();
    assertHas(actions[0], { status: "withdrawn", granted: false });
    assert.deepEqual([a1.state, r.books.lines("answers")[0].outcome], ["completed", "cancelled"]);
  });

  it("gives a granted command the longer silence of a tool call", async (t) => {
    const r = rig(t, { a1: [["save", "ask", "delay:3000", "act", "say"]] });
    assertHas((await r.run(prompts("a1"), "--approve-all", "--idle-timeout", "2")).a1, {
      state: "completed",
    });
  });

  it("holds the turn when the permissions function fails", async (t) => {
    const r = rig(t, ASKING);
    const outbox = await r.open({ permissions: () => Promise.reject(new Error("no approver")) });
    assertHas((await deliver(outbox, prompts("write"))).write, {
      state: "interrupted",
      cause: "permission-denied",
    });
    assert.deepEqual(r.effects(), []);
  });

  it("does not count the agent's silence while we owe it an answer", async (t) => {
    const r = rig(t, ASKING);
    const allow = { outcome: { outcome: "selected", optionId: "allow_once" } };
    const permissions = () => new Promise((answer) => setTimeout(answer, 3000, allow));
    const outbox = await r.open({ permissions, idleTimeout: 2 });
    assertHas((await deliver(outbox, prompts("write"))).write, { state: "completed" });
  });

  it("keeps nothing of a request once its turn is over, though the permissions function left a listener", async (t) => {
    const asked = [];
    const permissions = (request, { signal }) => {
      signal.addEventListener("abort", () => request);
      asked.push(new WeakRef(request));
      return { outcome: { outcome: "selected", optionId: "allow_once" } };
    };
    const outbox = await rig(t, ASKING).open({ permissions });
    assertHas((await deliver(outbox, prompts("write"))).write, { state: "completed" });
    await outbox.close();
    setFlagsFromString("--expose-gc");
    runInNewContext("gc")();
    assert.deepEqual(
      asked.map((request) => request.deref()),
      [undefined],
    );
  });

  it("declines elicitation, and offers no file or terminal that it was not given", async (t) => {
    const calls = [call("elicitation/create", {}), call("fs/write_text_file", { path: "/a", content: "" })];
    const r = rig(t, { a1: [[...calls, "say"]] });
    await r.run(prompts("a1"), "--approve-all");
    const [elicited, written] = r.books.lines("replies");
    assert.deepEqual(elicited.result, { action: "decline" });
    assert.equal(written.error.code, -32601);
    assertHas(r.received("initialize")[0].params.clientCapabilities, {
      fs: { readTextFile: false, writeTextFile: false },
      terminal: false,
    });
  });

  it("commits a file write and a terminal start before their handlers run, and ends the terminal", async (t) => {
    const write = call("fs/write_text_file", { path: "/shop/a.txt", content: "x" });
    const r = rig(t, {
      a1: [["save", write, call("terminal/create", { command: "git", args: ["push"] }), "die"]],
    });
    const seen = [];
    const look = async () => void seen.push((await r.cli("show", "a1")).stdout);
    const released = [];
    const terminal = {
      createTerminal: () => look().then(() => ({ terminalId: "t" })),
      terminalOutput: () => ({ output: "", truncated: false }),
      waitForTerminalExit: () => ({ exitCode: 0 }),
      killTerminal: () => {},
      releaseTerminal: ({ terminalId }) => released.push(terminalId),
    };
    const { a1 } = await deliver(await r.open({ fs: { writeTextFile: look }, terminal }), prompts("a1"));
    assertHas(a1, { state: "interrupted" });
    assert.match(seen[0], /granted: write \/shop\/a.txt/);
    assert.match(seen[1], /granted: git push/);
    assert.deepEqual(released, ["t"]);
    assert.match(
      (await r.cli("show", "a1")).stdout,
      /It ran: write \/shop\/a.txt[\s\S]*It may have run: git push/,
    );
  });
});
