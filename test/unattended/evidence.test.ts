import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { stdioOf } from "../rig/raw-client.js";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";

const RECORDS = ["--assume", "records-before-acting"];
const ASKS = ["--approve-all", "--assume", "asks-before-acting"];

describe("--assume", { concurrency: 3 }, () => {
  for (const flags of [RECORDS, ASKS]) {
    it(`${flags.at(-1)} resends a prompt that a complete replay lacks, also one that was held`, async (t) => {
      const r = rig(t, { turn: ["save", "ask", "act", "say"], a2: [["die"]] });
      const held = await r.run(prompts("a1", "a2"), "--approve-all");
      assert.match(
        held.stderr,
        /With --assume records-before-acting, or --verify, it would have been resent/,
      );
      assertHas((await r.run(prompts("a2"), "--approve-all", ...flags)).a2, {
        state: "completed",
        attempts: 2,
      });
      assert.match((await r.cli("show", "a2")).stdout, /evidence replay-absent/);
      assert.deepEqual(r.effects(), ["a1", "a2"]);
    });
  }

  for (const [what, script, flags = []] of [
    ["a prompt that is in the replay", { a2: [["save", "act", "die"]] }],
    ["a replay that came after the load's response", { lateReplayMs: 100, a2: [["act", "die"]] }],
    ["a session that will not load", { "session/load": [["always", "error:-32603"]], a2: [["act", "die"]] }],
    [
      "a turn that we cancelled, which can erase it",
      { a2: [["act", "await-cancel", "die"]] },
      ["--timeout", "2"],
    ],
  ]) {
    it(`calls nothing safe on ${what}`, async (t) => {
      const r = rig(t, script);
      const { a2 } = await r.run(prompts("a1", "a2"), ...RECORDS, "--verify", "echo not-done", ...flags);
      assert.notEqual(a2.verdict, "safe-to-resend");
      assert.deepEqual(r.effects(), ["a1", "a2"]);
    });
  }

  for (const [flags, breach] of [
    [RECORDS, ["ask", "act", "tool:completed", "die"]],
    [ASKS, ["save", "tool:in_progress", "act", "tool:completed", "say"]],
  ]) {
    it(`withdraws ${flags.at(-1)} for good when the agent breaks it`, async (t) => {
      const r = rig(t, { a1: [breach], b1: [["act", "die"]] });
      assert.match((await r.run(prompts("a1"), "--approve-all", ...flags)).stderr, /is withdrawn for good/);
      const { b1, stderr } = await r.run(prompts("b1"), ...flags);
      assert.match(stderr, /is not assumed/);
      assertHas(b1, { state: "in-doubt", attempts: 1 });
    });
  }

  it("is not refuted by a call that is announced as running before the agent asks", async (t) => {
    const r = rig(t, { a1: [["save", "tool:in_progress", "ask", "act", "tool:completed", "say"]] });
    assert.doesNotMatch((await r.run(prompts("a1"), ...ASKS)).stderr, /withdrawn/);
  });

  it("takes asks-before-acting as void after a change of mode", async (t) => {
    const r = rig(t, { a1: [["save", "mode:code", "say"]], a2: [["act", "die"]] });
    assertHas((await r.run(prompts("a1", "a2"), ...ASKS)).a2, { state: "in-doubt", attempts: 1 });
  });

  it("takes asks-before-acting as void after an allow_always", async (t) => {
    const r = rig(t, { a1: [["save", "ask", "say"]], b1: [["act", "die"]] });
    const permissions = () => ({ outcome: { outcome: "selected", optionId: "allow_always" } });
    const outbox = await r.open({ permissions, assume: ["asks-before-acting"] });
    assertHas((await deliver(outbox, prompts("a1", "b1"))).b1, { state: "in-doubt", attempts: 1 });
  });

  it("withdraws v2-conformant when an error answer follows the insertion", async (t) => {
    const echo = `update:${JSON.stringify({ sessionUpdate: "user_message", messageId: "m", content: [] })}`;
    const r = rig(t, { a1: [[echo, "act", "error:-32603"]] });
    const { a1, stderr } = await r.run(prompts("a1"), "--protocol", "2", "--assume", "v2-conformant");
    assert.match(stderr, /v2-conformant is withdrawn/);
    assertHas(a1, { state: "interrupted", attempts: 1 });
  });
});

describe("--verify", { concurrency: 3 }, () => {
  it("gets the record on stdin, and done completes the prompt", async (t) => {
    const r = rig(t, { "$(touch pwned)": [["save", "ask", "act", "die"]] });
    const entry = { key: "a1", prompt: "$(touch pwned)" };
    const { a1, code } = await r.run([entry], "--approve-all", "--verify", "cat > asked; echo done");
    assertHas(a1, { state: "completed", attempts: 1 });
    const [asked] = r.books.lines("asked");
    assertHas(asked, { key: "a1", state: "interrupted", prompt: [{ type: "text", text: entry.prompt }] });
    assertHas(asked.actions[0], { granted: true, status: "granted" });
    assert.deepEqual([code, r.books.text("pwned")], [0, ""]);
  });

  it("runs only when a command that outlived its agent has ended", async (t) => {
    const r = rig(t, { a1: [["save", "ask", `command:sleep 2; echo '"a1"' >> effects`, "die"]] });
    const verify = "grep -qs a1 effects && echo done || echo not-done";
    const { a1 } = await r.run(
      prompts("a1"),
      "--approve-all",
      "--on-interrupted",
      "continue",
      "--verify",
      verify,
    );
    assertHas(a1, { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("is not asked about a turn that was not seen to stop", async (t) => {
    const r = rig(t, { a1: [["save", "say", "die"]] });
    const agent = () => stdioOf(r);
    let asked = 0;
    const outbox = await r.open({ agent, onInterrupted: "continue", verify: () => ++asked && "not-done" });
    assertHas((await deliver(outbox, prompts("a1"))).a1, { state: "interrupted", attempts: 1 });
    assert.equal(asked, 0);
  });

  it("with not-done proves safe a prompt that the replay lacks, and no other", async (t) => {
    const r = rig(t, { a1: [["die"]], b1: [["save", "die"]] });
    const { a1, b1 } = await r.run(prompts("a1", "b1"), "--verify", "echo not-done");
    assertHas(a1, { state: "completed", attempts: 2 });
    assertHas(b1, { state: "interrupted", attempts: 1 });
    assert.match((await r.cli("show", "a1")).stdout, /evidence verified/);
  });

  for (const command of ["echo done; exit 1", "echo yes", "no-such-command", "echo checking; echo done"]) {
    it(`takes "${command}" for unknown`, async (t) => {
      const r = rig(t, { a1: [["save", "say", "die"]] });
      const { a1, stderr } = await r.run(prompts("a1"), "--verify", command);
      assert.match(stderr, /verify failed, which counts as unknown/);
      assertHas(a1, { state: "interrupted" });
    });
  }
});
