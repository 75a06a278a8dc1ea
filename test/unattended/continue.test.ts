import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, call, deliver, prompts, rig, until } from "../rig/rig.js";

/** An agent that asks first, and does again whatever it is told. */
const TURN = ["save", "tool:pending", "ask", "act", "tool:completed", "say"];
const CONTINUE = ["--approve-all", "--on-interrupted", "continue"];
const cutAfter = (steps, fault = "die") => [[...TURN.slice(0, steps), fault]];

describe("40 prompts under 20 faults, at every stage of a turn", { concurrency: 2 }, () => {
  const keys = Array.from({ length: 40 }, (_, at) => `key-${at}`);
  const faults = Array.from({ length: 20 }, (_, at) => ({
    key: keys[at * 2],
    steps: at % 7,
    fault: at % 2 ? "error:-32603" : "die",
  }));

  async function play(t, entries, verify) {
    const r = rig(t, {
      turn: TURN,
      ...Object.fromEntries(faults.map(({ key, steps, fault }) => [key, cutAfter(steps, fault)])),
    });
    const options = { permissions: "approve-all", onInterrupted: "continue", assume: ["asks-before-acting"] };
    const outbox = await r.open({
      ...options,
      verify: verify && (({ key }) => (r.effects().includes(key) ? "done" : "not-done")),
    });
    return { r, records: Object.values(await deliver(outbox, entries)) };
  }

  it("all complete, in order and each effect once, with verify", async (t) => {
    const { r, records } = await play(
      t,
      keys.map((key, at) => ({ key, conversation: `c${at % 4}`, prompt: key })),
      true,
    );
    assert.deepEqual(
      records.map(({ state }) => state),
      keys.map(() => "completed"),
    );
    for (const at of [0, 1, 2, 3]) {
      const own = (key) => keys.indexOf(key) % 4 === at;
      assert.deepEqual(r.effects().filter(own), keys.filter(own));
    }
  });

  it("without verify nothing acts twice, and only those cut between a grant and its result are held", async (t) => {
    const { r, records } = await play(
      t,
      keys.map((key) => ({ key, prompt: key })),
    );
    const held = records.filter(({ state }) => state !== "completed");
    assert.deepEqual(
      held.map(({ key }) => key),
      faults.filter(({ steps }) => steps === 3 || steps === 4).map(({ key }) => key),
    );
    for (const record of held) assertHas(record, { state: "interrupted", cause: "action-unconfirmed" });
    const neverActed = faults.filter(({ steps }) => steps === 3).map(({ key }) => key);
    assert.deepEqual(r.effects().sort(), keys.filter((key) => !neverActed.includes(key)).sort());
    t.diagnostic(`${held.length} held`);
  });
});

describe("a follow-up", { concurrency: 3 }, () => {
  it("quotes the prompt and the journal, goes first, is denied what is done, and settles the original key", async (t) => {
    const r = rig(t, { turn: TURN, freshToolIds: true, a1: cutAfter(5) });
    const { a1, code } = await r.run(prompts("a1", "a2"), ...CONTINUE);
    assertHas(a1, { state: "completed", verdict: "incorporated", attempts: 2, denied: 1 });
    const [preface, prompt] = r.received("session/prompt")[1].params.prompt;
    assert.match(preface.text, /cut short[\s\S]*- run a1 \(completed\)/);
    assert.deepEqual([prompt.text, code, r.effects()], ["a1", 0, ["a1", "a2"]]);
  });

  it("finishes a turn that hit a rate limit, after a backoff", async (t) => {
    const r = rig(t, { turn: TURN, a1: [["save", "say", 'refuse:{"retryAfterMs":1000}']] });
    const { a1, stderr } = await r.run(prompts("a1"), ...CONTINUE);
    assertHas(a1, { state: "completed", attempts: 2 });
    assert.match(stderr, /A follow-up goes in (1|0\.\d) s/);
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("finishes a turn whose failure Codex reported as end_turn", async (t) => {
    const status = (type) =>
      `update:${JSON.stringify({ sessionUpdate: "session_info_update", _meta: { codex: { threadStatus: { type } } } })}`;
    const failed = ["save", status("systemError"), "say:429"];
    const r = rig(t, { a1: [failed], b1: [[status("systemError"), status("idle"), "say"]] });
    const { a1, b1, stderr } = await r.run(prompts("a1", "b1"));
    assertHas(a1, { state: "interrupted", cause: "agent-error" });
    assertHas(b1, { state: "completed" });
    assert.match(stderr, /With --on-interrupted continue, a follow-up would have gone/);
    assertHas((await r.run(prompts("a1"), ...CONTINUE)).a1, { state: "completed" });
  });

  it("tells equal actions by their input, less the description, and lets others and reads through", async (t) => {
    const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
    const ask = (kind, command, description) =>
      call("session/request_permission", {
        toolCall: { toolCallId: "call-a1", kind, title: "run", rawInput: { command, description } },
        options,
      });
    const first = [ask("read", "cat"), ask("execute", "pay 1", "Pay"), "tool:completed", "die"];
    const second = [
      ask("read", "cat"),
      ask("execute", "pay 1", "Pay again"),
      ask("execute", "pay 2", "Pay"),
      "say",
    ];
    const r = rig(t, { a1: [first, second] });
    assertHas((await r.run(prompts("a1"), ...CONTINUE)).a1, { state: "completed", denied: 1 });
    const answers = r.books.lines("replies").map(({ result }) => result.outcome.optionId);
    assert.deepEqual(answers.slice(2), ["allow_once", "reject_once", "allow_once"]);
  });

  for (const [what, steps, flags = []] of [
    ["a prompt in doubt", ["act", "die"]],
    ["a write that was not granted", ["save", "tool:in_progress", "act", "die"]],
    ["a refusal by the model", ["save", "say", "end:refusal"], ["--verify", "echo not-done"]],
  ]) {
    it(`is not sent after ${what}`, async (t) => {
      const r = rig(t, { a1: [steps] });
      assert.equal((await r.run(prompts("a1"), ...CONTINUE, ...flags)).code, 6);
      assert.deepEqual(r.sent(), ["a1"]);
    });
  }

  it("is not sent after our own crash, when the agent may have acted unheard", async (t) => {
    const r = rig(t, { a1: [["save", "say", "await:orphaned", "tool:in_progress", "act", "hang"]] });
    const first = r.startRun(prompts("a1"), ...CONTINUE);
    await until("the activity", async () => (await r.cli("status")).stdout.includes("accepted"));
    first.child.kill("SIGKILL");
    r.mark("orphaned");
    const { a1, stderr } = await r.run(prompts("a1"), ...CONTINUE);
    assertHas(a1, { state: "interrupted", cause: "client-crashed", attempts: 1 });
    assert.match(stderr, /With --verify COMMAND and --on-interrupted continue/);
  });

  it("counts as an attempt, and the prompt is held when they run out", async (t) => {
    const r = rig(t, { a1: [["always", "save", "say", "end:max_tokens"]] });
    const { a1, a2, stderr } = await r.run(prompts("a1", "a2"), ...CONTINUE, "--max-attempts", "3");
    assertHas(a1, { state: "interrupted", attempts: 3 });
    assertHas(a2, { blockedBy: "a1" });
    assert.match(stderr, /out of attempts/);
  });

  it("that is refused for good leaves the prompt held, and not rejected", async (t) => {
    const r = rig(t, { a1: [["save", "say", "die"], ['refuse:{"transient":false}']] });
    await r.run(prompts("a1"));
    await r.cli("resolve", "a1", "--continue");
    const { a1, a2, code } = await r.run(prompts("a1", "a2"));
    assertHas(a1, { state: "interrupted", verdict: "incorporated", attempts: 2 });
    assertHas(a2, { blockedBy: "a1" });
    assert.equal(code, 6);
  });

  it("is barred by a cancel", async (t) => {
    const r = rig(t, { a1: [["save", "say", "die"]] });
    await r.run(prompts("a1"));
    await r.cli("cancel", "a1");
    assert.equal((await r.cli("resolve", "a1", "--continue")).code, 2);
    assertHas((await r.run(prompts("a1"), ...CONTINUE)).a1, { state: "interrupted", attempts: 1 });
  });

  it("goes to a ledger under a new key that names the old one", async (t) => {
    const r = rig(t, { turn: TURN, ledger: {}, a1: [["save", "say", "error:-32603"]] });
    assertHas((await r.run(prompts("a1"), ...CONTINUE)).a1, { state: "completed", attempts: 2 });
    const [first, second] = r.received("session/prompt").map(({ params }) => params._meta["acp-retry"]);
    assert.deepEqual([second.follows, second.key === first.key], [first.key, false]);
  });
});
