import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { isRunning } from "../process/shell-agent.js";
import { meta, rawClient, stopReasonOf, verdictIn } from "../rig/raw-client.js";
import { assertHas, prompts, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

const LONG = ["save", "say", "mark:long", "await:go", "act"];
/** A turn that shows no work, once the long one is under way. */
const EMPTY = ["save", "await:long"];
const bounded = (key) => meta({ key, attempt: 1, backgroundMs: 60_000 });

describe("behind serve, an agent that must be replaced drains", { concurrency: 3 }, () => {
  it("starts new work on a new agent, and moves a session only once the old one has stopped", async (t) => {
    const r = rig(t, { a1: [LONG], b1: [EMPTY], c1: [["save", "act", "say", "mark:go"]] });
    const { address } = await serve(r);
    const flags = ["--format", "json", "--concurrency", "2", "--connect", address];
    const { records } = await r.start(["run", r.inbox(prompts("a1", "b1", "c1", "a2")), ...flags]).done;
    const { a1, b1, c1, a2 } = records();
    for (const record of [a1, c1, a2]) assertHas(record, { state: "completed", attempts: 1 });
    assert.deepEqual([b1.state, a2.sessionId], ["interrupted", a1.sessionId]);
    assert.deepEqual([r.effects(), r.starts(), r.alive().length], [["c1", "a1", "a2"], 2, 1]);
  });

  it("keeps its sessions from the new agent, where a client can still join its turns", async (t) => {
    const r = rig(t, { long: [LONG], stuck: [["save", "say", "mark:stuck", "hang"]] });
    const server = await serve(r);
    const [first, idle] = [await rawClient(await server.dial()), await rawClient(await server.dial())];
    const [busy, stuck, spare] = [
      await first.newSession(),
      await first.newSession(),
      await idle.newSession(),
    ];
    const long = first.prompt(busy, "long");
    void first.prompt(stuck, "stuck");
    await Promise.all([r.marked("long"), r.marked("stuck")]);
    first.cancel(stuck, "stuck");
    await idle.closed();

    const second = await rawClient(await server.dial());
    const where = { sessionId: spare, cwd: "/", mcpServers: [] };
    const refusals = [
      await first.prompt(spare, "too-late"),
      await second.prompt(spare, "too-soon"),
      await second.request("session/load", { ...where, ...meta({ attach: true }) }),
    ];
    for (const refusal of refusals)
      assertHas(verdictIn(refusal), { verdict: "safe-to-resend", transient: true });
    const joined = second.prompt(busy, "long");
    const loaded = second.request("session/load", where);
    assert.equal(stopReasonOf(await second.prompt(await second.newSession(), "new")), "end_turn");
    assert.deepEqual([r.received("session/load"), await second.status(stuck, "stuck")], [[], "running"]);

    r.mark("go");
    assert.deepEqual([stopReasonOf(await long), stopReasonOf(await joined)], ["end_turn", "end_turn"]);
    assert.equal((await loaded).error, undefined);
    assert.equal(isRunning(r.books.lines("pids")[0]), false);
    assert.deepEqual([await second.status(stuck, "stuck"), r.effects()], ["interrupted", ["new", "long"]]);
  });

  it("lets a turn without a key end, while a run waits for its session and does not call it lost", async (t) => {
    const r = rig(t, { long: [LONG], empty: [EMPTY] });
    const server = await serve(r);
    const run = (...keys) =>
      r.start([
        "run",
        r.inbox(prompts(...keys)),
        "--format",
        "json",
        "--connect",
        server.address,
        "--concurrency",
        "2",
      ]).done;
    await run("a1");
    const [editor, other] = [await rawClient(await server.dial()), await rawClient(await server.dial())];
    const long = editor.prompt(await editor.newSession(), "long", {});
    await other.prompt(await other.newSession(), "empty", bounded("empty"));
    await other.closed();
    const later = run("a2", "b1");
    await until("new work", () => r.effects().includes("b1"));
    r.mark("go");
    assert.equal(stopReasonOf(await long), "end_turn");
    assertHas((await later).records().a2, { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["a1", "b1", "long", "a2"]);
  });
});
