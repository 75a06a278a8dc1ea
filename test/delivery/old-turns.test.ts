import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, call, deliver, prompts, rig, until } from "../rig/rig.js";

const SLOW = `command:sleep 2; echo '"old command"' >> effects`;

describe("a turn is over only when its work is", { concurrency: 3 }, () => {
  for (const [what, script] of [
    ["a running tool", { a1: [["save", "tool:in_progress", SLOW, "error:-32603"]] }],
    ["a tool that was only granted", { a1: [["save", "ask", SLOW, "error:-32603"]] }],
    ["an agent that cannot load", { capabilities: {}, a1: [["tool:in_progress", SLOW, "error:-32603"]] }],
  ]) {
    it(`after an error with ${what}, a resend waits for the old command`, async (t) => {
      const r = rig(t, script);
      const outbox = await r.open({ permissions: "approve-all" });
      await deliver(outbox, prompts("a1"));
      await outbox.resolve("a1", "resend");
      await outbox.settled("a1");
      assert.deepEqual(r.effects(), ["old command", "a1"]);
    });
  }

  it("after a cancel with a tool open, the next prompt waits for the old command", async (t) => {
    const r = rig(t, {
      a1: [["save", "tool:in_progress", SLOW, "mark:running", "await-cancel", "end:cancelled"]],
    });
    const outbox = await r.open();
    const settled = deliver(outbox, prompts("a1", "a2"));
    await r.marked("running");
    await outbox.cancel("a1");
    assertHas((await settled).a1, { state: "cancelled" });
    assert.deepEqual(r.effects(), ["old command", "a2"]);
  });

  it("an agent that works on after its error is gone by the verdict", async (t) => {
    const r = rig(t, { a1: [["save", "say", "later:hang", "error:-32603"]] });
    await deliver(await r.open(), prompts("a1"));
    assert.deepEqual(r.alive(), []);
  });

  it("a write that our own handler has not finished is not taken for over", async (t) => {
    const write = call("fs/write_text_file", { path: "/a", content: "" });
    const r = rig(t, { a1: [["save", `aside:${write}`, "await:writing", "die"]] });
    const writeTextFile = () => new Promise(() => r.mark("writing"));
    await deliver(await r.open({ fs: { writeTextFile } }), prompts("a1"));
    assert.match((await r.cli("show", "a1")).stdout, /was not seen to stop/);
  });

  it("a terminal that ends after its turn is waited for, and leaves other turns alone", async (t) => {
    const waitForExit = call("terminal/wait_for_exit", { terminalId: "t" });
    const r = rig(t, {
      solo: [[call("terminal/create", { command: "make" }), `aside:${waitForExit}`, "say"]],
      b1: [["mark:b1 began", "await:exited", "delay:200", "act", "say"]],
    });
    const terminal = {
      createTerminal: () => ({ terminalId: "t" }),
      waitForTerminalExit: () => r.marked("b1 began").then(() => ({ exitCode: 0 })),
      terminalOutput() {},
      killTerminal() {},
      releaseTerminal() {},
    };
    const settled = deliver(await r.open({ terminal, concurrency: 2 }), prompts("solo", "b1"));
    await until("the exit", () => r.books.lines("replies").length === 2);
    r.mark("exited");
    for (const record of Object.values(await settled)) assertHas(record, { state: "completed" });
  });
});
