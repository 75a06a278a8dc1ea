import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stopReasonOf } from "../rig/raw-client.js";
import { call, rig, until } from "../rig/rig.js";
import { editor, errorIn } from "./editor.js";

const questions = (e) => e.all("session/request_permission");
const statuses = (e, id) => e.updates().flatMap((u) => (u.toolCallId === id ? u.status : []));

describe("a turn whose agent dies under an editor", { concurrency: 2 }, () => {
  it("is reported in the thread before recovery has ended, and its tool call gets a final status", async (t) => {
    const terminal = call("terminal/create", { command: "deploy" });
    const r = rig(t, { one: [["save", "tool:in_progress", terminal, "die"]] });
    const e = await editor(r);
    const ended = e.type(await e.newSession(), "one");
    for (const method of ["terminal/create", "terminal/wait_for_exit", "terminal/release"]) {
      const { id } = await e.first(method, (message) => message.method === method);
      if (method === "terminal/wait_for_exit") assert.match(e.text(), /The agent exited \(SIGKILL\)/);
      e.write({ id, result: method === "terminal/create" ? { terminalId: "t1" } : {} });
    }
    await ended;
    assert.deepEqual(statuses(e, "call-one"), ["in_progress", "failed"]);
  });

  for (const [protocol, flags] of [
    [1, []],
    [2, []],
    [1, ["--on-interrupted", "ask"]],
  ]) {
    it(`goes on by itself if it was witnessed, v${protocol} ${flags.join(" ")}`, async (t) => {
      const turn = ["save", "action", "result"];
      const r = rig(t, {
        actions: true,
        one: [
          [...turn, "die"],
          [...turn, "say"],
        ],
      });
      const e = await editor(r, protocol, ...flags);
      assert.equal(stopReasonOf(await e.type(await e.newSession(), "one")), "end_turn");
      assert.deepEqual([r.effects(), questions(e)], [["one"], []]);
      assert.match(e.text(), /goes on from where it stopped\.\s+did one$/);
      assert.doesNotMatch(JSON.stringify(e.seen), /_acp-retry\/action|"actions"/);
    });
  }

  it("fails by default if a result is not known", async (t) => {
    const r = rig(t, { actions: true, one: [["save", "action", "die"]] });
    const e = await editor(r);
    assert.match(errorIn(await e.type(await e.newSession(), "one")).message, /It may have run: .*one/);
    assert.deepEqual([r.effects(), r.sent()], [["one"], ["one"]]);
  });

  const outcomes = {
    again: { effects: ["build", "deploy", "deploy"], stopReason: "end_turn" },
    done: { effects: ["build", "deploy"], stopReason: "end_turn" },
    continue: { effects: ["build", "deploy"], stopReason: undefined },
  };
  for (const [choice, expected] of Object.entries(outcomes)) {
    it(`asks once about a command in doubt, and follows the answer "${choice}"`, async (t) => {
      const turn = ["save", "action:build", "result", "action:deploy"];
      const r = rig(t, {
        actions: true,
        one: [
          [...turn, "die"],
          [...turn, "result", "say"],
        ],
      });
      const e = await editor(r, 1, "--on-interrupted", "ask");
      const ended = e.type(await e.newSession(), "one");
      const question = await e.question();
      assert.match(question.params.toolCall.title, /The result of "[^"]*deploy" is not known\.$/);
      assert.deepEqual(
        question.params.options.map(({ name }) => name),
        ["Continue", "It took effect, go on", "Run it again", "Stop"],
      );
      e.choose(question, choice);
      const stopReason = stopReasonOf(await ended);
      assert.deepEqual({ effects: r.effects(), stopReason }, expected);
      assert.equal(questions(e).length, 1);
    });
  }

  it("does not ask permission for a command that the user has just chosen to run again", async (t) => {
    const ask = call("session/request_permission", {
      toolCall: { toolCallId: "pay", kind: "execute", title: "pay", rawInput: { command: "pay Ann" } },
      options: ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind })),
    });
    const r = rig(t, {
      one: [
        ["save", ask, "die"],
        ["save", ask, ask, "say"],
      ],
    });
    const e = await editor(r, 1, "--on-interrupted", "ask");
    const ended = e.type(await e.newSession(), "one");
    e.choose(await e.question(1), "allow_once");
    e.choose(await e.question(2), "again");
    e.choose(await e.question(3), "reject_once");
    assert.equal(stopReasonOf(await ended), "end_turn");
    assert.deepEqual(
      r.books.lines("replies").map(({ result }) => result.outcome.optionId),
      ["allow_once", "allow_once", "reject_once"],
    );
    assert.match(r.received("session/prompt")[1].params.prompt[0].text, /wants this run again: "pay/);
  });
});

it("lets a witnessed agent act after its turn, and on a prompt that is only passed on", async (t) => {
  const r = rig(t, {
    actions: true,
    one: [["say", "later:action:late"]],
    two: [["action", "result", "say"]],
  });
  const e = await editor(r);
  const sessionId = await e.newSession();
  await e.type(sessionId, "one");
  await until("the late action", () => r.books.lines("rulings").length === 1);
  await e.prompt(sessionId, "two", { idempotencyKey: "the editor's own" });
  assert.deepEqual(r.effects(), ["late", "two"]);
});
