import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";

// Case 21, a .cmd shim on Windows, is in test/process/platforms.test.ts.
describe("processes and pipes", { concurrency: 3 }, () => {
  it("case 16: stops the whole tree under a killed launcher before any verdict", async (t) => {
    const r = rig(t, { a1: [["save", "ignore-term", "kill-parent", "delay:300", "act", "hang"]] });
    const launcher = {
      command: "sh",
      args: ["-c", 'env -i "$@"; true', "sh", r.agent.command, ...r.agent.args],
    };
    let oldAgentAtVerdict = "not looked at";
    const onChange = ({ state }) => {
      if (state === "interrupted") oldAgentAtVerdict = r.alive().includes(r.books.lines("pids")[0]);
    };
    const { a1 } = await deliver(await r.open({ agent: launcher, onChange }), prompts("a1"));
    assertHas(a1, { state: "interrupted", reason: "replay-present", cause: "agent-exited" });
    assert.equal(oldAgentAtVerdict, false);
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("case 16: does not trust an end_turn or a tool result that follows the closing of stdin", async (t) => {
    const r = rig(t, {
      a1: [["save", "tool:in_progress", "kill-parent", "await-eof", "tool:completed", "say"]],
    });
    const launcher = { command: "sh", args: ["-c", '"$@"; true', "sh", r.agent.command, ...r.agent.args] };
    const { a1 } = await deliver(await r.open({ agent: launcher }), prompts("a1"));
    assertHas(a1, { state: "interrupted", cause: "agent-exited", stopReason: "end_turn" });
    assert.match((await r.cli("show", "a1")).stdout, /It may have run: run a1 .*no result seen/);
  });

  it("case 16: lets a command that outlives its agent finish, and ends one that does not", async (t) => {
    const brief = `command:sleep 1; echo '"command"' >> effects`;
    const r = rig(t, { a1: [["save", brief, "command:exec sleep 60", "delay:400", "die"]] });
    await deliver(await r.open({ db: ":memory:" }), prompts("a1"));
    assert.deepEqual(r.effects(), ["command"]);
    assert.deepEqual(r.alive(), r.books.lines("pids").slice(3), "only the new agent runs");
  });

  it("case 17: stops the orphan of a killed run before it starts another agent", async (t) => {
    const r = rig(t, {
      a1: [["save", "ignore-term", "mark:working", "await:too late", "act", "hang"]],
      initialize: [[], ["mark:too late", "delay:200"]],
    });
    const first = r.startRun(prompts("a1", "a2"));
    await r.marked("working");
    first.child.kill("SIGKILL");
    await first.done;
    assert.equal(r.alive().length, 1);

    const { a1, a2 } = await r.run(prompts("a1", "a2"));
    assertHas(a1, { state: "interrupted", reason: "replay-present", cause: "client-crashed", attempts: 1 });
    assertHas(a2, { blockedBy: "a1" });
    assert.deepEqual(r.effects(), [], "the orphan acts if it lives to see the next agent");
    assert.deepEqual(r.alive(), []);
  });

  it("case 18: skips and logs banners between and in front of frames, and loses no frame", async (t) => {
    const r = rig(t, {
      banner: "\u001b[32mready {1/2}\u001b[0m ",
      initialize: [["print:Welcome to the agent\n"]],
      a1: [["save", 'print:{"level":"info"}\n', "say:one ", "print:\r\n", "act", "say:two"]],
    });
    const { a1, stderr } = await r.run(prompts("a1"));
    assertHas(a1, { state: "completed", text: "one two" });
    assert.match(stderr, /not ACP: Welcome to the agent/);
    assert.ok(!stderr.includes("\u001b"), "the agent's escapes reach no terminal");
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("case 19: carries a 30 MB line each way", async (t) => {
    const r = rig(t, { turn: ["act", "say-megabytes:30"] });
    const { big } = await r.run([{ key: "big", prompt: "y".repeat(30_000_000) }]);
    assert.equal(big.state, "completed");
    assert.equal(big.text.length, 30_000_000);
    assert.ok(r.received("session/prompt")[0].length > 30_000_000);
    assert.equal(r.effects().length, 1);
  });

  it("case 19: holds a prompt whose answer is past the limit, names the limit, and goes on", async (t) => {
    const r = rig(t, { a1: [["save", "act", "say-megabytes:70"]] });
    const { a1, b1, stderr } = await r.run(prompts("a1", "b1"));
    assertHas(a1, { state: "interrupted", cause: "too-large", attempts: 1 });
    assertHas(b1, { state: "completed" });
    assert.match(stderr, /64 MiB/);
    assert.deepEqual(r.effects(), ["a1", "b1"]);
  });

  it("case 20: withdraws a permission request when the link dies, and its late answer grants nothing", async (t) => {
    const r = rig(t, {
      a1: [["save", "aside:ask", "await:asked", "die"]],
      b1: [["save", "ask", "act", "say"]],
    });
    const asked = {};
    const permissions = (_request, { key, signal }) =>
      new Promise((answer) => {
        asked[key] = { signal, select: (optionId) => answer({ outcome: { outcome: "selected", optionId } }) };
        r.mark("asked");
      });
    const outbox = await r.open({ permissions });
    const settled = deliver(outbox, prompts("a1", "b1"));
    await until("the next agent's request, which has the same id", () => asked.b1);
    assert.equal(asked.a1.signal.aborted, true);
    asked.a1.select("allow_once");
    await outbox.send({ key: "a2", conversation: "a", prompt: "a2" });
    asked.b1.select("reject_once");

    const { a1, b1 } = await settled;
    assertHas(a1, { state: "interrupted", reason: "activity-seen" });
    assertHas(b1, { state: "completed", denied: 1 });
    assert.deepEqual(r.books.lines("answers"), [
      { name: "b1", outcome: "selected", optionId: "reject_once" },
    ]);
    assert.deepEqual(r.effects(), []);
    assert.match((await r.cli("show", "a1")).stdout, /withdrawn: run a1/);
  });
});
