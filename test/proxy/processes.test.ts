import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { describe, it } from "node:test";
import { stopReasonOf, verdictIn } from "../rig/raw-client.js";
import { assertHas, call, rig, until } from "../rig/rig.js";
import { editor } from "./editor.js";

describe("the proxy's processes", { concurrency: 3 }, () => {
  const quits = {
    "closes the pipe": (child) => child.stdin.end(),
    "sends TERM": (child) => child.kill("SIGTERM"),
    "sends KILL": (child) => child.kill("SIGKILL"),
  };
  for (const [how, quit] of Object.entries(quits)) {
    it(`are all gone when the editor ${how} in mid-turn`, async (t) => {
      const r = rig(t);
      r.script({
        one: [["ignore-term", `command:sleep 600; echo ${r.folder}`, "delay:300", "mark:running", "hang"]],
      });
      const e = await editor(r);
      void e.type(await e.newSession(), "one");
      await r.marked("running");
      assert.equal(r.alive().length, 2);
      quit(e.child);
      await e.done;
      await until("the agent and its command to end", () => r.alive().length === 0);
      assert.deepEqual(r.sent(), ["one"]);
    });
  }

  it("send nothing for an editor that left during a backoff", async (t) => {
    const r = rig(t, { one: [['refuse:{"retryAfterMs":60000}']] });
    const e = await editor(r);
    void e.type(await e.newSession(), "one");
    await until("the backoff", () => e.output.stderr.includes("goes again"));
    e.child.stdin.end();
    assert.equal((await e.done).code, 0);
    assert.deepEqual([r.sent(), r.alive()], [["one"], []]);
  });

  it("run for several windows at once, write no file, and put only protocol on stdout", async (t) => {
    const r = rig(t, { banner: "Welcome!\n" });
    const windows = await Promise.all([editor(r), editor(r)]);
    for (const e of windows)
      assert.equal(stopReasonOf(await e.type(await e.newSession(), "one")), "end_turn");
    for (const e of windows) {
      e.child.stdin.end();
      assert.deepEqual(new Set((await e.done).lines().map(({ jsonrpc }) => jsonrpc)), new Set(["2.0"]));
    }
    assert.deepEqual(
      readdirSync(r.folder).filter((name) => /acp-retry|\.db/.test(name)),
      [],
    );
  });

  it("have the editor end a dead agent's terminal before the next prompt", async (t) => {
    const r = rig(t, { one: [["save", call("terminal/create", { command: "deploy" }), "die"]] });
    const e = await editor(r);
    const session = await e.newSession();
    const first = e.type(session, "one");
    for (const method of ["terminal/create", "terminal/wait_for_exit", "terminal/release"]) {
      const { id } = await e.first(method, (message) => message.method === method);
      e.write({ id, result: method === "terminal/create" ? { terminalId: "t1" } : {} });
    }
    assert.match((await first).error.message, /It may have run: .*deploy/);
  });

  it("tell the editor why the agent cannot start", async (t) => {
    const r = rig(t);
    r.target.splice(1, 3, r.books.path("no-such-agent"));
    const { refusal } = await editor(r);
    assertHas(verdictIn({ error: refusal }), { reason: "not-sent", cause: "start-failed" });
    assert.match(refusal.message, /no-such-agent/);
  });
});
