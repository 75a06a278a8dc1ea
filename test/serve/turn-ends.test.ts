import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { isRunning } from "../process/shell-agent.js";
import { meta, rawClient, stopReasonOf } from "../rig/raw-client.js";
import { assertHas, prompts, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const leaves = (command) => ["save", "tool:in_progress", `command:${command}`, "tool:completed", "say"];
const background = (...ids) =>
  `update:${JSON.stringify({ sessionUpdate: "state_update", state: "running", background: ids.map((terminalId) => ({ type: "terminal", terminalId })) })}`;

async function served(t, script) {
  const r = rig(t, script);
  const server = await serve(r);
  const run = async (keys, ...flags) => {
    const args = ["run", r.inbox(prompts(...keys)), "--approve-all", "--format", "json", ...flags];
    return (await r.start([...args, "--connect", server.address]).done).records();
  };
  return { r, server, run };
}

describe("behind serve, a turn is over when its work is", { concurrency: 3 }, () => {
  it("records a chunk that follows the response, so that a repeat gets it too", async (t) => {
    const { server } = await served(t, { a: [["delay:3000", "say:one ", "later:say:two"]] });
    const keyed = meta({ key: "a", attempt: 1, backgroundMs: 60_000 });
    const [first, second] = [await rawClient(await server.dial()), await rawClient(await server.dial())];
    const sessionId = await first.newSession();
    for (const client of [first, second]) {
      assert.equal(stopReasonOf(await client.prompt(sessionId, "a", keyed)), "end_turn");
      assert.equal(client.text(), "one two");
    }
  });

  it("lets a background command finish before the next prompt goes", async (t) => {
    const { r, run } = await served(t, { a1: [leaves(`sleep 2; echo '"late"' >> effects`)] });
    const { a1 } = await run(["a1", "a2"]);
    assertHas(a1, { state: "completed", stopped: undefined });
    assert.deepEqual(r.effects(), ["late", "a2"]);
  });

  it("lets it finish also when the agent exits after its answer", async (t) => {
    const { r, run } = await served(t, {
      a1: [[...leaves(`sleep 7; echo '"late"' >> effects`), "later:exit:0"]],
    });
    assertHas((await run(["a1"])).a1, { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["late"]);
  });

  it("stops a command at the client's bound, and names it in the record", async (t) => {
    const { r, run } = await served(t, { a1: [leaves("exec sleep 600")] });
    const { a1 } = await run(["a1"], "--background-timeout", "0.5");
    assert.deepEqual([a1.state, a1.stopped], ["completed", ["sleep 600"]]);
    assert.equal(isRunning(r.books.lines("pids").at(-1)), false);
  });

  it("leaves a command alone for a client that names no bound, such as an editor", async (t) => {
    const { r, server } = await served(t, { a: [leaves("exec sleep 600")] });
    const client = await rawClient(await server.dial());
    assert.equal(stopReasonOf(await client.prompt(await client.newSession(), "a")), "end_turn");
    assert.equal(isRunning(r.books.lines("pids").at(-1)), true);
  });

  it("holds a turn whose tool call never ends, and stops the agent", async (t) => {
    const { run } = await served(t, { a1: [["save", "say", "tool:in_progress"]] });
    const { a1 } = await run(["a1"], "--background-timeout", "0.5");
    assertHas(a1, { state: "interrupted", cause: "timeout" });
  });

  it("does not call a turn completed that is cancelled while its command runs", async (t) => {
    const { r, server } = await served(t, {
      a: [[...leaves("exec sleep 600"), "later:later:later:mark:ended"]],
    });
    const client = await rawClient(await server.dial());
    const sessionId = await client.newSession();
    const answer = client.prompt(sessionId, "a", meta({ key: "a", attempt: 1, backgroundMs: 60_000 }));
    await r.marked("ended");
    client.cancel(sessionId, "a");
    assert.equal(stopReasonOf(await answer), "cancelled");
    assert.equal(isRunning(r.books.lines("pids").at(-1)), false);
  });

  it("waits for v2's background list to empty", async (t) => {
    const idle = (step) => step.replace('"running"', '"idle"');
    const ends = idle(background("build")).replace('"idle"', '"idle","stopReason":"end_turn"');
    const { r, run } = await served(t, {
      a1: [["save", "say", "delay:100", ends, "delay:1500", "act", idle(background()), "hang"]],
    });
    const { a1 } = await run(["a1"], "--protocol", "2");
    assert.deepEqual([a1.state, r.effects()], ["completed", ["a1"]]);
  });

  it("keeps back a v2 turn that ends before its own response", async (t) => {
    const { r, run } = await served(t, {
      a1: [["respond-last", ...leaves(`sleep 2; echo '"late"' >> effects`)]],
      a2: [["respond-last", "save", "act", "say"]],
    });
    const { a1, a2 } = await run(["a1", "a2"], "--protocol", "2");
    assertHas(a1, { state: "completed", text: "did a1" });
    assert.deepEqual([a2.state, r.effects()], ["completed", ["late", "a2"]]);
  });

  it("restarts the agent after a turn that shows no work", async (t) => {
    const { r, run } = await served(t, { a1: [["save"]] });
    const { a1, b1 } = await run(["a1", "b1"], "--concurrency", "1");
    assert.deepEqual([a1.state, b1.state, r.starts()], ["interrupted", "completed", 2]);
  });
});
