import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { describe, it } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { newUrl, skip } from "../postgres/cluster.js";
import { assertHas, CLI, call, prompts, rig, until } from "../rig/rig.js";

const ASK = ["--approve-all", "--ask", "git push*"];
const RULES = { permissions: "approve-all", ask: ["git push*"] };
/** Only util-linux's `script` has these options. */
const HAS_SCRIPT = spawnSync("script", ["-qec", "true", "/dev/null"]).status === 0;
const PUSH = ["action:git push", "result"];
const witnessed = (t, turns) => rig(t, { actions: true, ...turns });
const options = ["allow_always", "allow_once", "reject_once"].map((kind) => ({
  optionId: kind,
  name: kind,
  kind,
}));
const permission = (toolCallId, command) =>
  call("session/request_permission", {
    toolCall: { toolCallId, kind: "execute", title: "Bash", rawInput: { command } },
    options,
  });
const action = (toolCallId, command) =>
  call("_acp-retry/action", { toolCallId, kind: "execute", title: command, input: { command } });
const replies = (r) => r.books.lines("replies").map(({ result }) => result.run ?? result.outcome.optionId);

async function waiting(outbox, count = 1) {
  let approvals = [];
  await until(`${count} calls to wait`, async () => {
    approvals = await outbox.approvals();
    return approvals.length === count;
  });
  return approvals;
}

/** Starts a run of a1, and gives it once a call waits. */
async function runToWait(r, ...flags) {
  const run = r.startRun(prompts("a1"), ...flags);
  await until("the question", () => run.output.stderr.includes("a1 is waiting for approval"));
  return run;
}

async function send(outbox, ...keys) {
  for (const entry of prompts(...keys)) await outbox.send(entry);
}

describe("a call that waits for approval", { concurrency: 2 }, () => {
  it("shows in status, fires --on-held, and runs once when another process approves it", async (t) => {
    const r = witnessed(t, { a1: [["save", "action:ls", "result", ...PUSH, "say"]] });
    const run = await runToWait(r, ...ASK, "--on-held", "cat >> told");
    await until("--on-held", () => r.books.lines("told").length === 1);
    const [{ id, input }] = r.books.lines("told")[0].approvals;
    assert.equal(input, "git push");
    assert.match(
      (await r.cli("status")).stdout,
      new RegExp(`\\| git push\n[^]*acp-retry approve a1 --id ${id}`),
    );
    assert.deepEqual(r.effects(), ["ls"]);

    assert.equal((await r.cli("approve", "a1", "--by", "ada")).code, 0);
    assert.equal((await run.done).code, 0);
    assert.deepEqual(r.effects(), ["ls", "git push"]);
    const { actions, timeline } = JSON.parse((await r.cli("show", "a1", "--format", "json")).stdout);
    assert.deepEqual(
      actions.map(({ status }) => status),
      ["completed", "completed"],
    );
    assert.ok(timeline.some(({ text }) => text === "approved by ada: git push"));
    assert.equal(r.books.lines("told").length, 1);
  });

  it("frees its slot and stops the turn's clocks, and goes on only when a slot is free", async (t) => {
    const r = witnessed(t, { a1: [["save", ...PUSH, "say"]], b1: [["save", "act", "say"]] });
    const outbox = await r.open({ ...RULES, timeout: 3, idleTimeout: 3 });
    await send(outbox, "a1", "b1");
    assertHas(await outbox.settled("b1"), { state: "completed" });
    await delay(3200);
    r.script({ actions: true, c1: [["save", "mark:busy", "delay:800", "act", "say"]] });
    await send(outbox, "c1");
    await r.marked("busy");
    await outbox.approve("a1");
    assertHas(await outbox.settled("a1"), { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["b1", "c1", "git push"]);
  });

  it("asks anew for an equal call, refuses an answer to the old one, and goes on after a denial", async (t) => {
    const r = witnessed(t, { a1: [["save", ...PUSH, ...PUSH, "action:rm x", "say"]] });
    const outbox = await r.open({ ...RULES, deny: ["rm"], db: ":memory:" });
    await send(outbox, "a1");
    const [first] = await waiting(outbox);
    await outbox.approve("a1", { id: first.id });
    const [second] = await waiting(outbox);
    await assert.rejects(outbox.approve("a1", { id: first.id }), { code: "wrong-state" });
    await outbox.deny("a1", { id: second.id });
    assertHas(await outbox.settled("a1"), { state: "completed", denied: 2, cause: null });
    await assert.rejects(outbox.resolve("a1", "resend"), { code: "wrong-state" });
    assert.deepEqual(r.effects(), ["git push"]);
    await assert.rejects(outbox.approve("a1"), { code: "wrong-state" });
  });

  it("that is denied in a turn where nothing ran leaves the prompt free to go again", async (t) => {
    const r = witnessed(t, { a1: [["save", ...PUSH, "say"]] });
    const outbox = await r.open(RULES);
    await send(outbox, "a1");
    await waiting(outbox);
    await outbox.deny("a1");
    await outbox.settled("a1");
    assertHas(await outbox.resolve("a1", "resend"), { state: "queued" });
  });

  it("gives each of two equal calls at once its own question", async (t) => {
    const r = witnessed(t, { a1: [["save", "aside:action:git push", "action:git push", "await:go", "say"]] });
    const outbox = await r.open({ ...RULES, backgroundTimeout: 0.1 });
    await send(outbox, "a1");
    const [first, second] = await waiting(outbox, 2);
    await assert.rejects(outbox.approve("a1"), /several calls wait/);
    await outbox.approve("a1", { id: second.id });
    await outbox.deny("a1", { id: first.id });
    await until("both rulings", () => r.books.lines("rulings").length === 2);
    r.mark("go");
    await outbox.settled("a1");
    assert.deepEqual(r.effects(), ["git push"]);
  });

  for (const [order, steps, expected] of [
    ["action", [action("x", "git push"), permission("x", ["bash", "-lc", "git push"])], [true, "allow_once"]],
    ["permission", [permission("x", "git push"), action("x", "git push")], ["allow_once", true]],
  ]) {
    it(`is one question when its ${order} request comes first, and the next call is another`, async (t) => {
      const r = witnessed(t, { a1: [["save", ...steps, action("x", "git push"), "say"]] });
      const outbox = await r.open({ ask: RULES.ask, backgroundTimeout: 0.1 });
      await send(outbox, "a1");
      await waiting(outbox);
      await outbox.approve("a1");
      await waiting(outbox);
      assert.deepEqual(replies(r), expected);
      await outbox.deny("a1");
      await outbox.settled("a1");
      assert.deepEqual(replies(r), [...expected, false]);
    });
  }

  it("is listed and answered through Postgres", { skip }, async (t) => {
    const r = witnessed(t, { a1: [["save", ...PUSH, "say"]] });
    const db = await newUrl();
    const outbox = await r.open({ ...RULES, db });
    const other = await r.open({ db, agent: undefined });
    await send(outbox, "a1");
    const [{ id }] = await waiting(other);
    await other.approve("a1", { id });
    assertHas(await outbox.settled("a1"), { state: "completed" });
    assert.deepEqual([r.effects(), await other.approvals()], [["git push"], []]);
  });

  it("holds its prompt at the deadline, and then takes no answer", async (t) => {
    const r = witnessed(t, { a1: [["save", ...PUSH, "say"]] });
    const outbox = await r.open({ ...RULES, askTimeout: 0.3 });
    await send(outbox, "a1");
    assertHas(await outbox.settled("a1"), { state: "interrupted", cause: "permission-denied", attempts: 1 });
    await assert.rejects(outbox.approve("a1"), { code: "wrong-state" });
    assert.deepEqual(r.effects(), []);
  });

  it("holds its prompt if the agent goes on without the answer", async (t) => {
    const r = rig(t, { a1: [["save", "aside:ask", "await:asked", "tool:failed", "say"]] });
    const outbox = await r.open({ ask: ["run a1"] });
    await send(outbox, "a1");
    await waiting(outbox);
    r.mark("asked");
    assertHas(await outbox.settled("a1"), {
      state: "interrupted",
      cause: "permission-denied",
      approvals: undefined,
    });
  });

  it("outlasts the death of its agent", async (t) => {
    const r = witnessed(t, {
      a1: [
        ["save", "after:asked:die", ...PUSH],
        [...PUSH, "say"],
      ],
    });
    const outbox = await r.open(RULES);
    await send(outbox, "a1");
    const [{ id }] = await waiting(outbox);
    r.mark("asked");
    await until("recovery", async () => (await outbox.get("a1")).state === "queued");
    await outbox.approve("a1", { id });
    assertHas(await outbox.settled("a1"), { state: "completed", attempts: 2 });
    assert.deepEqual(r.effects(), ["git push"]);
  });

  it("is asked in a terminal, where a line that was typed ahead is no answer", {
    skip: !HAS_SCRIPT,
  }, async (t) => {
    const r = witnessed(t, { a1: [["save", ...PUSH, "say"]] });
    const words = [process.execPath, CLI, "run", r.inbox(prompts("a1")), ...ASK, ...r.target];
    const terminal = spawn("script", ["-qec", words.map((word) => `'${word}'`).join(" "), "/dev/null"], {
      cwd: r.folder,
    });
    t.after(() => terminal.kill("SIGKILL"));
    terminal.stdin.on("error", () => {});
    const closed = once(terminal, "close");
    let screen = "";
    terminal.stdout.on("data", (text) => {
      screen += text;
    });
    terminal.stdin.write("y\n");
    await until("the question again", () => screen.includes("Type y or n"));
    assert.deepEqual(r.effects(), []);
    await until("the effect", async () => {
      terminal.stdin.write("y\n");
      await delay(200);
      return r.effects().length > 0;
    });
    assert.deepEqual(await closed, [0, null], screen);
    assert.deepEqual(r.effects(), ["git push"]);
  });

  it("lapses when its prompt is cancelled", async (t) => {
    const r = witnessed(t, { a1: [["save", ...PUSH, "end:cancelled"]] });
    const outbox = await r.open(RULES);
    await send(outbox, "a1");
    await waiting(outbox);
    await outbox.cancel("a1");
    await assert.rejects(outbox.approve("a1"), { code: "wrong-state" });
    assertHas(await outbox.settled("a1"), { state: "cancelled" });
    assert.deepEqual(r.effects(), []);
  });

  it("cannot be approved by a command of the agent's, even with an emptied environment", async (t) => {
    const approve = `'${process.execPath}' '${CLI}' approve a1 2> refusal; echo $? > code`;
    const r = witnessed(t, { a1: [["save", `after:asked:command:${approve}`, ...PUSH, "say"]] });
    const run = await runToWait(r, ...ASK);
    r.mark("asked");
    await until("the command", () => r.books.lines("code").length === 1);
    assert.match(r.books.text("refusal"), /an agent started this process/);
    await r.cli("deny", "a1");
    await run.done;
    assert.deepEqual(r.effects(), []);
  });
});

describe("an approval across a restart", { concurrency: 2 }, () => {
  async function killedWhileWaiting(t, followUp, ...flags) {
    const r = witnessed(t, { a1: [["save", "action:ls", "result", ...PUSH, "say"], followUp] });
    const run = await runToWait(r, ...ASK, ...flags);
    run.child.kill("SIGKILL");
    await run.done;
    return r;
  }

  for (const signal of ["SIGKILL", "SIGTERM"]) {
    it(`after ${signal} keeps the follow-up back until the answer, which then applies once`, async (t) => {
      const r = witnessed(t, { a1: [["always", "save", ...PUSH, "say"]] });
      const run = await runToWait(r, ...ASK);
      run.child.kill(signal);
      await run.done;
      const outbox = await r.open(RULES);
      await until("recovery", async () => (await outbox.get("a1")).state === "queued");
      const [{ id }] = await waiting(outbox);
      assert.match(run.output.stderr, new RegExp(id));
      await outbox.approve("a1", { id });
      assertHas(await outbox.settled("a1"), { state: "completed", attempts: 2 });
      assert.deepEqual(r.effects(), ["git push"]);
      assert.match(
        r.received("session/prompt")[1].params.prompt[0].text,
        /"git push" did not run.*has approved it/,
      );
    });
  }

  it("is not given to another call", async (t) => {
    const r = await killedWhileWaiting(t, ["action:git push --force", "result", "say"]);
    assert.equal((await r.cli("approve", "a1")).code, 0);
    const outbox = await r.open(RULES);
    assertHas((await waiting(outbox))[0], { input: "git push --force" });
    await outbox.deny("a1");
    await outbox.settled("a1");
    assert.deepEqual(r.effects(), ["ls"]);
  });

  it("keeps a denial, even for a run with no rules", async (t) => {
    const r = await killedWhileWaiting(t, [...PUSH, "say"]);
    await r.cli("deny", "a1");
    assertHas((await r.run(prompts("a1"), "--approve-all")).a1, {
      state: "completed",
      denied: 1,
      cause: null,
    });
    assert.deepEqual(r.effects(), ["ls"]);
  });

  it("holds a follow-up that never makes the approved call", async (t) => {
    const r = await killedWhileWaiting(t, ["say"]);
    await r.cli("approve", "a1");
    const { a1, stderr } = await r.run(prompts("a1"), ...ASK);
    assertHas(a1, { state: "interrupted", attempts: 2 });
    assert.match(stderr, /did not make the call "git push"/);
  });

  it("holds the prompt at the first deadline, with no follow-up", async (t) => {
    const r = await killedWhileWaiting(t, [...PUSH, "say"], "--ask-timeout", "4");
    const { a1, code } = await r.run(prompts("a1"), ...ASK);
    assertHas(a1, { state: "interrupted", cause: "permission-denied", attempts: 1 });
    assert.equal(code, 6);
  });

  it("applies in the rejoined turn of an agent that was kept alive", async (t) => {
    const r = rig(t, { a1: [["save", "ask", "act", "say"]] });
    const flags = ["--ask", "run a1", "--keep-alive"];
    const run = await runToWait(r, ...flags);
    run.child.kill("SIGKILL");
    await run.done;
    const again = await runToWait(r, ...flags);
    await r.cli("approve", "a1");
    assertHas((await again.done).records().a1, { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1"]);
  });

  it("is kept for the follow-up of an agent that is not witnessed, whose prompt is held", async (t) => {
    const r = rig(t, { a1: [["always", "save", "ask", "act", "say"]] });
    const run = await runToWait(r, "--ask", "run a1");
    run.child.kill("SIGKILL");
    await run.done;
    const outbox = await r.open({ ask: ["run a1"] });
    assertHas(await outbox.settled("a1"), { state: "interrupted" });
    await outbox.approve("a1");
    await outbox.resolve("a1", "continue");
    assertHas(await outbox.settled("a1"), { state: "completed" });
    assert.deepEqual(r.effects(), ["a1"]);
  });
});
