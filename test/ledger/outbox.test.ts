import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { describe, it } from "node:test";
import { ALLOW } from "../rig/raw-client.js";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";
import { cutAt, serve } from "../rig/serving.js";

const TURN = ["save", "say:one ", "tool:pending", "ask", "act", "tool:completed", "say:two"];

for (const protocol of [1, 2]) {
  describe(`the outbox with a ledger, v${protocol}`, { concurrency: 3 }, () => {
    it("completes with one effect and the whole text, wherever the link is cut", async (t) => {
      const r = rig(t, { turn: TURN });
      const server = await serve(r);
      const lost = [];
      for (let at = 1; lost.length === at - 1; at++) {
        const counter = { at, count: 0, lost: null };
        const chunks = [];
        const outbox = await r.open({
          ...{ db: ":memory:", protocol, permissions: () => ALLOW },
          agent: async () => cutAt(await server.dial(), counter),
          onUpdate: ({ update }) =>
            update.sessionUpdate === "agent_message_chunk" && chunks.push(update.content.text),
        });
        const key = `a${at}`;
        assertHas((await deliver(outbox, prompts(key)))[key], { state: "completed", text: "one \n\ntwo" });
        await outbox.close();
        assert.deepEqual(chunks, ["one ", "two"], "the caller sees each update once");
        if (counter.lost !== null) lost.push(counter.lost);
      }
      assert.deepEqual(
        r.effects(),
        Array.from({ length: lost.length + 1 }, (_, at) => `a${at + 1}`),
      );
      assert.deepEqual(r.sent(), r.effects());
      assert.equal(r.received("session/new").length, r.effects().length);
      for (const method of [
        "session/new",
        "session/prompt",
        "_acp-retry/accepted",
        "session/request_permission",
      ]) {
        assert.ok(lost.includes(method), method);
      }
      t.diagnostic(`${lost.length} cuts`);
    });

    for (const host of ["withLedger", "serve"]) {
      it(`never ends in doubt, wherever the agent is killed (${host})`, async (t) => {
        const script = Object.fromEntries(TURN.map((_, at) => [`k${at}x`, [[...TURN.slice(0, at), "die"]]]));
        const r = rig(t, { ...script, ...(host === "withLedger" && { ledger: {} }) });
        const target = host === "serve" ? { agent: undefined, connect: (await serve(r)).address } : {};
        const outbox = await r.open({ protocol, permissions: "approve-all", ...target });
        for (const record of Object.values(await deliver(outbox, prompts(...Object.keys(script))))) {
          assertHas(record, { state: "interrupted", verdict: "incorporated", attempts: 1 });
        }
        assert.deepEqual(r.sent(), Object.keys(script));
      });
    }

    it("does not complete a turn whose request the ledger refused after a cancel", async (t) => {
      const r = rig(t, { ledger: {}, a1: [["save", "mark:running", "await-cancel", "ask", "act", "say"]] });
      const outbox = await r.open({ protocol, permissions: "approve-all" });
      await outbox.send(prompts("a1")[0]);
      await r.marked("running");
      await outbox.cancel("a1");
      assertHas(await outbox.settled("a1"), { state: "interrupted", cause: "stopped-early" });
      assert.deepEqual(r.effects(), []);
    });

    it("resends under the same key, with a higher attempt, what the handler refused as safe", async (t) => {
      const r = rig(t, { ledger: {}, a1: [["refuse"]] });
      assertHas((await r.run(prompts("a1"), "--protocol", protocol)).a1, { state: "completed", attempts: 2 });
      const [first, second] = r.received("session/prompt").map(({ params }) => params._meta["acp-retry"]);
      assert.deepEqual(second, { ...first, attempt: 2 });
      assert.notEqual(first.key, "a1");
    });

    it("resends by itself a prompt that the agent died before reading", async (t) => {
      const r = rig(t, { ledger: {} });
      const outbox = await r.open({
        protocol,
        onChange: ({ key, state }) => key === "a2" && state === "sending" && kill(),
      });
      await deliver(outbox, prompts("a1"));
      const [pid] = r.alive();
      let killed = false;
      // Frozen before the write and killed after it, so that the prompt is lost in the pipe.
      function kill() {
        if (killed) return;
        killed = process.kill(pid, "SIGSTOP");
        setImmediate(() => process.kill(pid, "SIGKILL"));
      }
      assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "completed", attempts: 2 });
      assert.match((await r.cli("show", "a2")).stdout, /ledger-absent/);
      assert.deepEqual(r.effects(), ["a1", "a2"]);
    });

    it("holds when the ledger was wiped, and gives a forced resend a new key", async (t) => {
      const r = rig(t, { ledger: {}, a1: [["act", "mark:acted", "hang"]] });
      const run = r.startRun(prompts("a1"), "--protocol", protocol);
      await r.marked("acted");
      for (const pid of [run.child.pid, ...r.alive()]) process.kill(pid, "SIGKILL");
      await run.done;
      for (const suffix of ["", "-wal", "-shm"]) rmSync(r.books.path(`ledger.db${suffix}`));
      const flags = ["--protocol", protocol, "--assume", "records-before-acting"];
      const { a1, code } = await r.run(prompts("a1"), ...flags);
      assert.deepEqual([code, a1.attempts, r.effects()], [6, 1, ["a1"]]);
      assert.match((await r.cli("show", "a1")).stdout, /the ledger that it went to is not there/);

      await r.cli("resolve", "a1", "--resend");
      assertHas((await r.run(prompts("a1"), ...flags)).a1, { state: "completed" });
      assert.equal(
        new Set(r.received("session/prompt").map(({ params }) => params._meta["acp-retry"].key)).size,
        2,
      );
    });
  });
}

describe("what a rejoin must not forget", { concurrency: 3 }, () => {
  const runOn = (r, server, entries, ...flags) =>
    r.start(["run", r.inbox(entries), "--format", "json", "--connect", server.address, ...flags]);

  it("a denial by the default policy, which leaves the work undone", async (t) => {
    const r = rig(t, { a1: [["save", "ask", "mark:denied", "await:go", "say"]] });
    const server = await serve(r);
    const first = runOn(r, server, prompts("a1"));
    await r.marked("denied");
    first.child.kill("SIGKILL");
    r.mark("go");
    const { a1 } = (await runOn(r, server, prompts("a1"), "--approve-all").done).records();
    assertHas(a1, { state: "interrupted", cause: "permission-denied", denied: 1 });
  });

  it("a cancel that was recorded while nobody was connected", async (t) => {
    const r = rig(t, { a1: [["save", "mark:running", "await-cancel", "end:cancelled"]] });
    const server = await serve(r);
    const first = runOn(r, server, prompts("a1"));
    await r.marked("running");
    first.child.kill("SIGKILL");
    await r.cli("cancel", "a1");
    assertHas((await runOn(r, server, prompts("a1")).done).records().a1, { state: "cancelled" });
  });

  it("a turn that was held because its server was away", async (t) => {
    const r = rig(t, { a1: [["save", "say", "ask", "act", "mark:running", "hang"]] });
    const server = await serve(r);
    const first = runOn(r, server, prompts("a1"), "--approve-all");
    await r.marked("running");
    server.child.kill("SIGKILL");
    assert.match((await first.done).stderr, /Its ledger can settle it: run again/);
    const { records, stderr } = await runOn(r, await serve(r), prompts("a1")).done;
    assertHas(records().a1, { state: "interrupted", text: "did a1" });
    assert.match(stderr, /the server ended during the turn/);
    assert.deepEqual(r.alive(), r.books.lines("pids").slice(1));
  });

  it("that the old turn still runs, when the user has resolved its prompt", async (t) => {
    const r = rig(t, { a1: [["save", "say", "mark:running", "await:go", "act"]] });
    const server = await serve(r);
    const first = runOn(r, server, prompts("a1"));
    await r.marked("running");
    const pressing = setInterval(() => first.child.kill("SIGINT"), 200);
    await first.done.finally(() => clearInterval(pressing));
    await r.cli("resolve", "a1", "--done");
    const second = runOn(r, server, prompts("a2", "b1"), "--concurrency", "2");
    await until("the other conversation", () => r.effects().includes("b1"));
    r.mark("go");
    assertHas((await second.done).records().a2, { state: "completed", attempts: 1 });
    assert.deepEqual(r.effects(), ["b1", "a1", "a2"]);
  });
});
