// Agents that report each action, under default settings.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertHas, call, deliver, prompts, rig, until } from "../rig/rig.js";

const run = (command, exitCode = 0) => [`action:${command}`, `result:${exitCode}`];
const followUp = (r) => r.received("session/prompt").at(-1).params.prompt[0].text;
const live = (fields) => call("_acp-retry/witness", fields);

async function play(t, attempts, { script, ...options } = {}) {
  const r = rig(t, { actions: true, a1: attempts, ...script });
  const { a1 } = await deliver(await r.open(options), prompts("a1"));
  return { r, record: a1, shown: async () => (await r.cli("show", "a1")).stdout };
}

describe("a witnessed turn", { concurrency: 4 }, () => {
  for (const protocol of [1, 2]) {
    it(`goes on by itself on v${protocol}, and a model that insists gets the recorded result`, async (t) => {
      const again = [...run("refund"), ...run("refund"), ...run("mail"), "say"];
      const { r, record } = await play(t, [["save", ...run("refund"), "die"], again], { protocol });
      assertHas(record, { state: "completed", attempts: 2 });
      assert.deepEqual(r.effects(), ["refund", "mail"]);
      assert.match(
        followUp(r),
        /refund \(completed, exit code 0\), output: "output of refund"\nThis record overrides/,
      );
      assert.match(r.books.lines("rulings")[1].message, /already ran.*output of refund/);
    });
  }

  it("goes on after a model's error, and after a death before any sign of life", async (t) => {
    const { r, record } = await play(t, [
      ["die"],
      [...run("refund"), "error:429"],
      [...run("refund"), "say"],
    ]);
    assert.deepEqual([record.state, r.effects()], ["completed", ["refund"]]);
  });

  it("goes on after our own death", async (t) => {
    const r = rig(t, {
      actions: true,
      a1: [
        [...run("refund"), "say", "hang"],
        [...run("refund"), "say"],
      ],
    });
    const first = r.startRun(prompts("a1"));
    await until("the stored result", async () => /exit code 0/.test((await r.cli("show", "a1")).stdout));
    first.child.kill("SIGKILL");
    await first.done;
    const { code, a1 } = await r.run(prompts("a1"));
    assert.deepEqual([code, a1.state, r.effects()], [0, "completed", ["refund"]]);
  });

  it("runs a failed command again, and a completed one only when it is asked for anew after new work", async (t) => {
    const replayed = [...run("test"), ...run("lint", 1)];
    const again = [...replayed, ...run("test"), ...run("fix"), ...run("test"), "say"];
    const { r } = await play(t, [[...replayed, "die"], again]);
    assert.deepEqual(r.effects(), ["test", "lint", "lint", "fix", "test"]);
  });

  it("is held with the one action in doubt, which a follow-up that the user orders does not repeat", async (t) => {
    const { r, record, shown } = await play(t, [
      [...run("build"), "action:deploy", "die"],
      [...run("deploy"), "say"],
    ]);
    assertHas(record, { state: "interrupted", attempts: 1 });
    assert.match(await shown(), /the result of "deploy" is not known/);
    const outbox = await r.open();
    await outbox.resolve("a1", "continue");
    assertHas(await outbox.settled("a1"), { state: "interrupted", cause: "action-unconfirmed" });
    assert.deepEqual(r.effects(), ["build", "deploy"]);
  });

  for (const [what, steps, script, why] of [
    ["a command was killed by a signal", run("deploy", 137), {}, /result of "deploy"/],
    ["a tool call has no record", ["tool:completed"], {}, /"run a1" has no record/],
    ["its hooks never showed themselves", ["say"], { provesActions: true }, /never showed themselves/],
    [
      "its hooks went off",
      ["say", live({ live: false, reason: "hooks are disabled" }), live({ live: true })],
      { provesActions: true },
      /hooks are disabled/,
    ],
  ]) {
    it(`is held if ${what}`, async (t) => {
      const { record, shown } = await play(t, [[...steps, "die"]], { script });
      assertHas(record, { state: "interrupted", attempts: 1 });
      assert.match(await shown(), why);
    });
  }

  it("is trusted once its hooks are live and its other calls are covered", async (t) => {
    const steps = [live({ live: true }), live({ covered: "call-a1" }), "tool:pending", "die"];
    const { record } = await play(t, [steps], { script: { provesActions: true } });
    assertHas(record, { state: "completed", attempts: 2 });
  });

  it("stops a follow-up whose hooks turn out to be off", async (t) => {
    const first = [live({ live: true }), ...run("refund"), "die"];
    const second = [live({ live: false }), "await-cancel", "end:cancelled"];
    const { record } = await play(t, [first, second], { script: { provesActions: true } });
    assertHas(record, { state: "interrupted", cause: "action-unconfirmed", attempts: 2 });
  });

  it("sends no follow-up to an agent that no longer reports its actions", async (t) => {
    const r = rig(t, { actions: true, a1: [[...run("refund"), "mark:ran", "await:changed", "die"]] });
    const settled = deliver(await r.open(), prompts("a1"));
    await r.marked("ran");
    r.script({});
    r.mark("changed");
    assertHas((await settled).a1, { state: "interrupted", attempts: 1 });
    assert.deepEqual(r.effects(), ["refund"]);
  });

  it("stays held under hold", async (t) => {
    const { record } = await play(t, [[...run("refund"), "die"]], { onInterrupted: "hold" });
    assertHas(record, { state: "interrupted", attempts: 1 });
  });

  it("passes on what verify says of a partial result, and gives it the folder", async (t) => {
    const verify = ({ cwd }) => `partial: the refund is made in ${cwd}, the mail is not`;
    const { r, record } = await play(t, [["action:refund", "die"], ["say"]], {
      verify,
      onInterrupted: "continue",
    });
    assert.equal(record.state, "completed");
    assert.ok(followUp(r).includes(`the refund is made in ${r.folder}, the mail is not`));
  });
});
