import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stopReasonOf, verdictIn } from "../rig/raw-client.js";
import { assertHas, rig, until } from "../rig/rig.js";
import { editor, errorIn } from "./editor.js";

for (const protocol of [1, 2]) {
  describe(`the proxy, v${protocol}`, { concurrency: 2 }, () => {
    it("22: restarts an agent that died under an editor, whose session goes on", async (t) => {
      const r = rig(t, { two: [["save", "act", "die"]] });
      const e = await editor(r, protocol);
      const session = await e.newSession();
      await e.type(session, "one");
      const failed = await e.type(session, "two");
      assert.equal(errorIn(failed).code, -32090);
      assertHas(verdictIn(failed), { verdict: "incorporated", cause: "agent-exited" });
      assert.match(errorIn(failed).message, /^The agent exited \(SIGKILL\).*ask it to continue/);
      assert.equal(stopReasonOf(await e.type(session, "three")), "end_turn");
      assert.deepEqual(r.effects(), ["one", "two", "three"]);
      assert.match(
        e.text(),
        /^did one\s+\[acp-retry\] The agent exited [^\n]*\s+did three$/,
        "the replay is not shown",
      );
      assert.deepEqual(
        new Set(r.received("session/prompt").map(({ params }) => params.sessionId)),
        new Set([session]),
      );
    });

    it("sends the same text twice when it is typed twice, also after a failure", async (t) => {
      const r = rig(t, {
        yes: [
          ["save", "act", "say"],
          ["act", "error:-32603"],
        ],
      });
      const e = await editor(r, protocol);
      const session = await e.newSession();
      await e.type(session, "yes");
      const failed = await e.type(session, "yes");
      assert.equal(errorIn(failed).code, -32090);
      assert.equal(verdictIn(failed).verdict, "possibly-incorporated");
      assert.equal(stopReasonOf(await e.type(session, "yes")), "end_turn");
      assert.deepEqual(r.effects(), ["yes", "yes", "yes"]);
    });

    it("resends what is proven safe, unseen by the editor", async (t) => {
      const r = rig(t, { one: [["refuse"]], two: [["die"]] });
      const e = await editor(r, protocol, "--assume", "records-before-acting");
      const session = await e.newSession();
      for (const text of ["one", "two"]) assert.equal(stopReasonOf(await e.type(session, text)), "end_turn");
      assert.deepEqual(
        [r.sent(), r.effects()],
        [
          ["one", "one", "two", "two"],
          ["one", "two"],
        ],
      );
    });

    it("lets no prompt overtake one that is backing off", async (t) => {
      const r = rig(t, { one: [['refuse:{"retryAfterMs":500}']] });
      const e = await editor(r, protocol);
      const session = await e.newSession();
      void e.type(session, "one");
      await until("the backoff", () => e.output.stderr.includes("goes again"));
      await e.type(session, "two");
      assert.deepEqual(r.sent(), ["one", "one", "two"]);
    });

    it("logs in again, and restores the options, for an agent that died while idle", async (t) => {
      const r = rig(t, { needsLogin: true });
      const e = await editor(r, protocol);
      await e.request(protocol === 1 ? "authenticate" : "auth/login", { methodId: "api-key" });
      const sessionId = await e.newSession();
      if (protocol === 1) await e.request("session/set_mode", { sessionId, modeId: "plan" });
      await e.request("session/set_config_option", { sessionId, configId: "model", value: "large" });
      await e.type(sessionId, "one");
      process.kill(r.alive()[0], "SIGKILL");
      await until("the proxy to notice", () => e.output.stderr.includes("SIGKILL"));
      assert.equal(stopReasonOf(await e.type(sessionId, "two")), "end_turn");
      assertHas(r.books.lines("settings")[1], {
        name: "two",
        model: "large",
        mode: protocol === 1 ? "plan" : "ask",
      });
    });

    it("withdraws a dead agent's request, and gives a late answer to no other", async (t) => {
      const r = rig(t, { one: [["save", "aside:ask", "await:go", "die"]], two: [["save", "ask", "act"]] });
      const e = await editor(r, protocol);
      const session = await e.newSession();
      const first = e.type(session, "one");
      const old = await e.question(1);
      r.mark("go");
      await first;
      assert.deepEqual(
        e.all("$/cancel_request").map(({ params }) => params),
        [{ requestId: old.id }],
      );
      const second = e.type(session, "two");
      const fresh = await e.question(2);
      e.choose(old, "allow_once");
      e.choose(fresh, "reject_once");
      await second;
      assert.deepEqual(
        r.books.lines("answers").map(({ optionId }) => optionId),
        ["reject_once"],
      );
      assert.deepEqual(r.effects(), []);
    });

    it("asks whether to continue, and denies the follow-up what was already done", async (t) => {
      const turn = ["save", "tool:pending", "ask", "act", "tool:completed"];
      const r = rig(t, {
        one: [
          [...turn, "die"],
          [...turn, "say"],
        ],
        two: [["save", "act", "die"]],
      });
      const e = await editor(r, protocol, "--on-interrupted", "ask");
      const session = await e.newSession();
      const first = e.type(session, "one");
      e.choose(await e.question(1), "allow_once");
      const question = await e.question(2);
      assert.match((question.params.toolCall ?? question.params).title, /It may have run: run one/);
      e.choose(question, "continue");
      assert.equal(stopReasonOf(await first), "end_turn");
      const second = e.type(session, "two");
      e.choose(await e.question(3), "stop");
      assert.equal(errorIn(await second).code, -32090);
      assert.deepEqual(
        [r.sent(), r.effects()],
        [
          ["one", "one", "two"],
          ["one", "two"],
        ],
      );
    });

    it("passes a cancel on, and sends nothing after it", async (t) => {
      const r = rig(t, {
        one: [["save", "mark:running", "await-cancel", "end:cancelled"]],
        two: [["mark:refused", 'refuse:{"retryAfterMs":60000}']],
      });
      const e = await editor(r, protocol);
      const sessionId = await e.newSession();
      const first = e.type(sessionId, "one");
      await r.marked("running");
      e.write({ method: "session/cancel", params: { sessionId } });
      assert.equal(stopReasonOf(await first), "cancelled");
      const second = e.type(sessionId, "two");
      await until("the backoff", () => e.output.stderr.includes("goes again"));
      e.write({ method: "session/cancel", params: { sessionId } });
      const ended = await second;
      assert.equal(stopReasonOf(ended) ?? ended.error.code, protocol === 1 ? "cancelled" : -32800);
      assert.deepEqual([r.sent(), r.received("session/cancel").length], [["one", "two"], 2]);
    });
  });
}

describe("an agent that cannot reload a session", { concurrency: 2 }, () => {
  const script = { capabilities: {}, two: [["act", "die"]] };

  it("fails the next prompt unsent, and says to start a new thread", async (t) => {
    const r = rig(t, script);
    const e = await editor(r);
    const session = await e.newSession();
    for (const text of ["one", "two"]) await e.type(session, text);
    const failed = await e.type(session, "three");
    assertHas(verdictIn(failed), { reason: "not-sent", cause: "session-lost" });
    assert.match(failed.error.message, /Start a new thread/);
    assert.equal(stopReasonOf(await e.type(await e.newSession(), "four")), "end_turn");
    assert.deepEqual(r.sent(), ["one", "two", "four"]);
  });

  it("goes on under the same id with --on-session-lost new, and tells the user", async (t) => {
    const r = rig(t, script);
    const e = await editor(r, 1, "--on-session-lost", "new");
    const session = await e.newSession();
    for (const text of ["one", "two", "three"]) await e.type(session, text);
    assert.match(
      e.text(),
      /^did one\s+\[acp-retry\] The agent exited .*\s+\[acp-retry\] .*forgotten what came before\.\s+did three$/,
    );
    assert.deepEqual(
      new Set(e.all("session/update").map(({ params }) => params.sessionId)),
      new Set([session]),
    );
    assert.notEqual(r.received("session/prompt").at(-1).params.sessionId, session);
  });
});
