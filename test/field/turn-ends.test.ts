// How real agents end their turns, and what they send around them.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { assertHas, call, deliver, prompts, rig, until } from "../rig/rig.js";

const update = (sessionUpdate, fields) => `update:${JSON.stringify({ sessionUpdate, ...fields })}`;
const chunk = (type, text, fields) => update(type, { content: { type: "text", text }, ...fields });
const RETRY = chunk("agent_thought_chunk", "Trying again", { _meta: { retry: true } });
const anew = (text) => chunk("agent_message_chunk", text, { _meta: { retry: true, reset: true } });
const endWith = (_meta) => `respond:${JSON.stringify({ stopReason: "end_turn", _meta })}`;
const option = (kind) => ({ optionId: kind, name: kind, kind });
const askFor = (fields) =>
  call("session/request_permission", {
    toolCall: { toolCallId: "ship", kind: "execute", title: "./ship" },
    options: [option("allow_once"), option("reject_once")],
    ...fields,
  });
const choices = (r) => r.books.lines("replies").map(({ result }) => result?.outcome.optionId);
const ALL = { permissions: "approve-all" };

describe("the end of a turn", { concurrency: 4 }, () => {
  it("holds a turn of thoughts alone, and gives the next prompt a new agent", async (t) => {
    const r = rig(t, { empty: [[chunk("agent_thought_chunk", "Let me see")]] });
    const { empty, next } = await deliver(await r.open(), prompts("empty", "next"));
    assertHas(empty, { state: "interrupted", cause: "agent-error" });
    assert.deepEqual([next.state, r.starts()], ["completed", 2]);
  });

  it("completes a silent slash command only if the agent has listed it", async (t) => {
    const listing = update("available_commands_update", { availableCommands: [{ name: "compact" }] });
    const r = rig(t, { turn: [listing] });
    const records = await deliver(await r.open(), prompts("/compact now", "/other"));
    assert.deepEqual([records["/compact now"].state, records["/other"].state], ["completed", "interrupted"]);
  });

  it("knows a slash command that was listed ahead of the session's id", async (t) => {
    const earlyUpdate = { sessionUpdate: "available_commands_update", availableCommands: [{ name: "init" }] };
    const r = rig(t, { earlyUpdate, turn: [] });
    assertHas((await deliver(await r.open(), prompts("/init")))["/init"], { state: "completed" });
  });

  it("does not take an empty plan for work", async (t) => {
    const plan = (...entries) => [[update("plan", { entries })]];
    const r = rig(t, { empty: plan(), full: plan({ content: "Ship", priority: "high", status: "pending" }) });
    const { empty, full } = await deliver(await r.open(), prompts("empty", "full"));
    assert.deepEqual([empty.state, full.state], ["interrupted", "completed"]);
  });

  it("tells a retry that gave up from one that worked, and a reported error from none", async (t) => {
    const r = rig(t, {
      worked: [["say:12", RETRY, anew("1250"), "usage"]],
      none: [["say", endWith({ error: null, stats: { toolErrors: 2, errorMessage: "" } })]],
      "gave up": [["say:12", RETRY, "usage"]],
      reported: [["say", endWith({ vendor: { lastError: { code: 429 } } })]],
    });
    const records = await deliver(await r.open(), prompts("worked", "none", "gave up", "reported"));
    assert.deepEqual(
      Object.values(records).map(({ state }) => state),
      ["completed", "completed", "interrupted", "interrupted"],
    );
    assert.equal(records.worked.text, "1250");
  });

  it("waits for an open call and for a background command before the next prompt", async (t) => {
    const r = rig(t, {
      a1: [["tool:in_progress", "say", "later:act", "later:tool:completed"]],
      a2: [[`command:sleep 1; echo '"a2"' >> effects`, "tool:completed", "say"]],
    });
    const { a2 } = await deliver(await r.open(), prompts("a1", "a2", "a3"));
    assert.deepEqual(r.effects(), ["a1", "a2", "a3"]);
    assertHas(a2, { state: "completed", stopped: undefined });
  });

  it("waits for what a v2 agent lists in the background", async (t) => {
    const idle = (background) =>
      update("state_update", { state: "idle", stopReason: "end_turn", background });
    const r = rig(t, {
      a1: [["say", idle([{ type: "terminal", terminalId: "t" }]), "delay:500", "act", idle([])]],
    });
    await deliver(await r.open({ protocol: 2 }), prompts("a1", "a2"));
    assert.deepEqual([r.effects(), r.books.lines("overlaps")], [["a1", "a2"], []]);
  });

  it("stops a command that outlasts the bound, and names it in the record", async (t) => {
    const r = rig(t, { a1: [["command:sleep 300", "tool:completed", "say"]] });
    const { a1 } = await deliver(await r.open({ backgroundTimeout: 0.2 }), prompts("a1"));
    assert.equal(a1.state, "completed");
    assert.match(a1.stopped.join(), /sleep 300/);
    assert.equal(r.alive().length, 1);
  });

  it("charges a late request to its own prompt, while another turn runs", async (t) => {
    const r = rig(t, {
      a1: [["say", `after:b1 began:${askFor()}`]],
      b1: [["mark:b1 began", "await:answered", "say"]],
    });
    const outbox = await r.open();
    const settled = deliver(outbox, prompts("a1", "b1"));
    await until("the answer", () => choices(r).length === 1);
    r.mark("answered");
    assertHas((await settled).b1, { state: "completed", denied: 0 });
    assertHas(await outbox.settled("a1"), { state: "completed", denied: 1 });
  });

  for (const [name, rules] of Object.entries({ "no rules": {}, rules: { ask: ["git push*"] } }))
    it(`lets an action run that comes after its turn, with ${name}`, async (t) => {
      const r = rig(t, { actions: true, a1: [["say", "after:completed:action:./ship"]] });
      const outbox = await r.open({ ...ALL, ...rules });
      await outbox.send(prompts("a1")[0]);
      await outbox.settled("a1");
      r.mark("completed");
      await until("the ruling", () => r.books.lines("rulings").length === 1);
      assert.deepEqual(r.books.lines("rulings"), [{ command: "./ship", run: true }]);
      await outbox.close({ timeout: 0 });
    });

  it("grants a sub-agent's request, and an always where nothing else is offered", async (t) => {
    const only = { options: [option("allow_always"), option("reject_once")] };
    const r = rig(t, { a1: [[askFor({ sessionId: "child" }), askFor(only), "say"]] });
    assertHas((await deliver(await r.open(ALL), prompts("a1"))).a1, { state: "completed" });
    assert.deepEqual(choices(r), ["allow_once", "allow_always"]);
  });

  it("sends no follow-up for either turn that an unannounced session may belong to", async (t) => {
    const r = rig(t, {
      a1: [["say", "await:b1 began", askFor({ sessionId: "child" }), "die"]],
      b1: [["say", "mark:b1 began", "hang"]],
    });
    const outbox = await r.open({ ...ALL, concurrency: 2, onInterrupted: "continue" });
    const { a1, b1 } = await deliver(outbox, prompts("a1", "b1"));
    assert.deepEqual([choices(r), a1.state, b1.state], [["allow_once"], "interrupted", "interrupted"]);
  });

  it("names a request that it refused as unknown", async (t) => {
    const r = rig(t, { a1: [[call("vendor/make_plan", {}), "say"]] });
    await deliver(await r.open(), prompts("a1"));
    assert.match((await r.cli("show", "a1")).stdout, /vendor\/make_plan/);
  });

  it("lets a trial run that denied everything be sent again", async (t) => {
    const r = rig(t, { turn: ["ask", "act", "say"] });
    const trial = await r.open({ permissions: "deny-all" });
    await deliver(trial, prompts("a1"));
    await trial.close();
    const outbox = await r.open(ALL);
    await outbox.resolve("a1", "resend");
    assertHas(await outbox.settled("a1"), { state: "completed", denied: 0 });
    assert.deepEqual(r.effects(), ["a1"]);
    await assert.rejects(outbox.resolve("a1", "resend"), { code: "wrong-state" });
  });

  const report = (kind) =>
    `update:${JSON.stringify({ sessionUpdate: "tool_call", toolCallId: "own", title: "own", kind, status: "completed" })}`;
  for (const [name, actions, steps] of [
    ["at the boundary", true, ["action", "result"]],
    ["by its own report", false, ["act", report("execute")]],
  ]) {
    it(`does not resend a turn that was denied, but also acted unasked, as seen ${name}`, async (t) => {
      const r = rig(t, { actions, turn: ["save", ...steps, "ask", "say"] });
      const { code, stderr } = await r.run(prompts("a1"), "--deny-all");
      assert.equal(code, 5);
      assert.match(stderr, /also acted without asking.*resolve a1 --continue$/ms);
      const resend = await r.cli("resolve", "a1", "--resend");
      assert.match(resend.stderr, /a resend would do that again/);
      await r.cli("resolve", "--all", "--state", "completed", "--cause", "all-denied", "--resend");
      await r.run(prompts("a1"), "--approve-all");
      assert.deepEqual([resend.code, r.effects()], [2, ["a1"]]);
      assert.equal((await r.cli("resolve", "a1", "--continue")).code, 0);
    });
  }

  it("counts a read, and the report of the denied call itself, as no effect of a trial", async (t) => {
    const r = rig(t, { turn: [report("read"), "tool:pending", "ask", "tool:completed", "say"] });
    assert.equal((await r.run(prompts("a1"), "--deny-all")).code, 5);
    assert.equal((await r.cli("resolve", "a1", "--resend")).code, 0);
  });

  const announced = update("tool_call_update", { toolCallId: "ship", status: "in_progress" });
  for (const [name, steps, bar] of [
    ["a late call that is called running while it waits for its denial", [askFor(), announced], null],
    ["a late action", ["action:./ship", "result"], /also acted/],
  ]) {
    it(`${bar ? "does not resend" : "resends"} a trial after ${name}`, async (t) => {
      const late = [`after:completed:${steps[0]}`, `after:completed:later:${steps[1]}`];
      const r = rig(t, { actions: true, a1: [["ask", "say", ...late], ["say"]] });
      const permissions = () => delay(600, { outcome: { outcome: "selected", optionId: "reject_once" } });
      const outbox = await r.open({ permissions });
      await deliver(outbox, prompts("a1"));
      r.mark("completed");
      await until("the ruling", () => choices(r).length + r.books.lines("rulings").length === 1);
      const resend = outbox.resolve("a1", "resend");
      await (bar ? assert.rejects(resend, bar) : resend);
    });
  }

  it("frees a turn of a denial that another turn claims, though the call had shown no input", async (t) => {
    const toolCall = { toolCallId: "refund", kind: "other", title: "refund" };
    const ask = askFor({ sessionId: "sub-agent", toolCall });
    const r = rig(t, {
      a1: [["await:b1 began", `later:${update("tool_call", { ...toolCall, status: "failed" })}`, ask, "say"]],
      b1: [["say", "mark:b1 began", "await:over"]],
    });
    const settled = deliver(await r.open({ ask: ["git push*"], concurrency: 2 }), prompts("a1", "b1"));
    await until("the answer", () => choices(r).length === 1);
    await delay(600);
    r.mark("over");
    assertHas((await settled).b1, { state: "completed" });
  });

  it("starts an agent again that takes no more sessions", async (t) => {
    const r = rig(t, { mostSessions: 2 });
    await deliver(await r.open(), prompts("one", "two", "three", "four"));
    assert.deepEqual([r.effects(), r.starts()], [["one", "two", "three", "four"], 2]);
  });

  it("keeps a new session's banner out of the answer", async (t) => {
    const r = rig(t, { banner: "Welcome to the agent" });
    const { one, two } = await deliver(await r.open(), prompts("one", "two"));
    assert.deepEqual([one.text, two.text], ["did one", "did two"]);
  });

  it("closes with a permission request open, and aborts the handler's signal", async (t) => {
    const r = rig(t, { a1: [["ask", "act", "say"]] });
    let signal = null;
    const permissions = (_request, context) => new Promise(() => ({ signal } = context));
    const outbox = await r.open({ permissions });
    await outbox.send(prompts("a1")[0]);
    await until("the request", () => signal !== null);
    await outbox.close();
    assert.deepEqual([signal.aborted, r.effects()], [true, []]);
  });
});
