// Requests of the agent's, and answers of the editor's, that come outside the attempt that they belong to.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stopReasonOf } from "../rig/raw-client.js";
import { call, rig, until } from "../rig/rig.js";
import { editor } from "./editor.js";

const start = (command) => call("terminal/create", { command });

/** Runs each terminal under the name of its command, until the prompt has ended. Gives the prompt's reply. */
async function serveTerminals(e, prompt, from = 0) {
  let [isOver, read] = [false, from];
  void prompt.then(() => {
    isOver = true;
  });
  await until("the prompt's end", () => {
    for (const { id, method, params } of e.seen.slice(read)) {
      if (method === "terminal/create") e.write({ id, result: { terminalId: params.command } });
      else if (method?.startsWith("terminal/")) e.write({ id, result: { exitCode: 0 } });
    }
    read = e.seen.length;
    return isOver;
  });
  return prompt;
}

describe("an editor's agent", { concurrency: 2 }, () => {
  it("may act between two prompts, but not between two attempts of one", async (t) => {
    const r = rig(t, {
      actions: true,
      capabilities: {},
      one: [
        ["save", "say", "after:failed:action", "error:-32603"],
        ["save", "action", "result", "say", "after:answered:action:tidy"],
      ],
    });
    const waits = `echo '"failed"' >> marks; while [ -e marks -a ! -s rulings ]; do sleep 0.01; done; echo unknown`;
    const e = await editor(r, 1, "--verify", waits);
    assert.equal(stopReasonOf(await e.type(await e.newSession({ cwd: r.folder }), "one")), "end_turn");
    r.mark("answered");
    await until("the last ruling", () => r.books.lines("rulings").length === 3);
    assert.deepEqual(
      r.books.lines("rulings").map(({ command, run }) => [command, run]),
      [
        ["one", false],
        ["one", true],
        ["tidy", true],
      ],
    );
  });

  it("cannot start a command again because a terminal of an earlier prompt has ended", async (t) => {
    const r = rig(t, {
      one: [["save", start("serve"), "say"]],
      two: [
        ["save", start("deploy"), call("terminal/wait_for_exit", { terminalId: "serve" }), "die"],
        ["save", start("deploy"), "say"],
      ],
    });
    const e = await editor(r, 1, "--on-interrupted", "continue");
    const sessionId = await e.newSession();
    await serveTerminals(e, e.type(sessionId, "one"));
    await serveTerminals(e, e.type(sessionId, "two"), e.seen.length);
    assert.deepEqual(r.sent(), ["one", "two", "two"]);
    assert.deepEqual(
      e.all("terminal/create").map(({ params }) => params.command),
      ["serve", "deploy"],
    );
  });

  it("has a terminal ended that the editor was still starting when it died", async (t) => {
    const r = rig(t, { one: [["save", `aside:${start("deploy")}`, "die"]] });
    const e = await editor(r);
    const ended = e.type(await e.newSession(), "one");
    await e.first("the withdrawal", ({ method }) => method === "$/cancel_request");
    await serveTerminals(e, ended);
    assert.equal(e.all("terminal/release").length, 1);
  });

  it("is not charged with a grant that came after its death", async (t) => {
    const r = rig(t, {
      one: [
        ["save", "say", "aside:ask", "die"],
        ["save", "ask", "act", "say"],
      ],
    });
    const e = await editor(r, 1, "--on-interrupted", "ask");
    const ended = e.type(await e.newSession(), "one");
    const question = await e.question(2);
    e.choose(await e.question(1), "allow_once");
    e.choose(question, "continue");
    const next = await e.question(3);
    assert.equal(next.params.toolCall.title, "run one");
    e.choose(next, "allow_once");
    assert.deepEqual([stopReasonOf(await ended), r.effects()], ["end_turn", ["one"]]);
  });

  it("can take back a request in a follow-up, where the guard looks at it first", async (t) => {
    const lines = [
      { id: "w", method: "fs/write_text_file", params: { sessionId: "child", path: "/a", content: "" } },
      { method: "$/cancel_request", params: { requestId: "w" } },
    ].map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
    const r = rig(t, {
      one: [
        ["save", "say", "die"],
        ["save", `print:${lines.join("")}`, "hang"],
      ],
    });
    const e = await editor(r, 1, "--on-interrupted", "continue");
    void e.type(await e.newSession(), "one");
    const both = () => e.seen.filter(({ id, params }) => id === "w" || params?.requestId === "w");
    await until("the request and its withdrawal", () => both().length === 2);
    assert.deepEqual(
      both().map(({ method }) => method),
      ["fs/write_text_file", "$/cancel_request"],
    );
  });
});
