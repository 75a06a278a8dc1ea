import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { ALLOW, meta, rawClient, stdioOf, stopReasonOf, verdictIn } from "../rig/raw-client.js";
import { assertHas, rig } from "../rig/rig.js";
import { serve } from "../rig/serving.js";

/** Each starts a process with the ledger in it, and gives a client of that process. */
const HOSTS = {
  async withLedger(r, protocol, script, retain) {
    r.script({ ...script, ledger: { retain } });
    const stdio = stdioOf(r);
    return { client: await rawClient(stdio, protocol), child: stdio.child };
  },
  async serve(r, protocol, script, retain) {
    r.script(script);
    const listen = `unix:${r.books.path(`${r.starts()}.sock`)}`;
    const server = await serve(r, { listen, flags: retain ? ["--retain", retain] : [] });
    return { client: await rawClient(await server.dial(), protocol), child: server.child };
  },
};

for (const [name, host] of Object.entries(HOSTS)) {
  for (const protocol of [1, 2]) {
    describe(`the drill: ${name}, v${protocol}`, { concurrency: 2 }, () => {
      const begin = async (t, script = {}) => {
        const r = rig(t);
        const start = (retain) => host(r, protocol, script, retain);
        const first = await start();
        const restart = async (retain) => {
          first.child.kill("SIGKILL");
          await first.client.closed();
          return (await start(retain)).client;
        };
        return { r, start, restart, client: first.client, session: await first.client.newSession() };
      };

      it("one key sent three times, and again after a SIGKILL, is one effect and equal answers", async (t) => {
        const { r, client, session, restart } = await begin(t, { a: [["await:go", "save", "act", "say"]] });
        const both = Promise.all([client.prompt(session, "a"), client.prompt(session, "a")]);
        assert.equal(await client.status(session, "a"), "running");
        r.mark("go");
        const answers = await both;
        assert.equal(client.text(), "did a", "two at once share one stream of updates");
        answers.push(await client.prompt(session, "a"));
        const later = await restart();
        answers.push(await later.prompt(session, "a"));
        assert.equal(stopReasonOf(answers[0]), "end_turn");
        for (const answer of answers) assert.deepEqual(answer, answers[0]);
        assert.equal(later.text(), "did a");
        assert.equal(await later.status(session, "a"), "completed");
        assert.deepEqual([r.effects(), r.sent()], [["a"], ["a"]]);
      });

      it("two cancels are one effect, and one after pruning is routine", async (t) => {
        const script = { a: [["save", "mark:running", "await-cancel", "await:go", "end:cancelled"]] };
        const { r, client, session, restart } = await begin(t, script);
        const answer = client.prompt(session, "a");
        await r.marked("running");
        client.cancel(session, "a");
        client.cancel(session, "a");
        assert.equal(await client.status(session, "a"), "running");
        r.mark("go");
        assert.equal(stopReasonOf(await answer), "cancelled");

        const later = await restart("0");
        const routine = await later.request("session/cancel", { sessionId: session, ...meta({ key: "a" }) });
        assertHas(routine.result, { state: "pruned" });
        assertHas(verdictIn(await later.prompt(session, "a")), { verdict: "incorporated" });
        assert.equal(r.received("session/cancel").length, 1);
        assert.deepEqual(r.sent(), ["a"]);
      });

      it("a turn whose process was killed is interrupted, and never runs again", async (t) => {
        const script = { a: [["save", "act", "say", "ask", "hang"]] };
        const { r, client, session, restart } = await begin(t, script);
        void client.prompt(session, "a");
        await client.asked();
        assert.equal(await client.status(session, "b"), "absent");
        const later = await restart();
        assert.equal(await later.status(session, "a"), "interrupted");
        assertHas(verdictIn(await later.prompt(session, "a")), {
          verdict: "incorporated",
          reason: "acknowledged",
        });
        assert.equal(later.text(), "did a");
        assert.deepEqual(r.effects(), ["a"]);
        assert.ok(!r.alive().includes(r.books.lines("pids")[0]), "the old agent is gone by then");
      });

      it("another process on the same ledger joins the turn, and answers its open request", async (t) => {
        const { r, client, session, start } = await begin(t, {
          a: [["save", "say:one ", "ask", "act", "say:two"]],
        });
        const first = client.prompt(session, "a");
        await client.asked();
        const { client: other } = await start();
        assertHas(verdictIn(await other.prompt(session, "b")), {
          verdict: "safe-to-resend",
          transient: true,
        });
        const second = other.prompt(session, "a");
        other.write({ id: (await other.asked()).id, result: ALLOW });
        assert.deepEqual(await second, await first);
        assert.deepEqual([client.text(), other.text()], ["one two", "one two"]);
        assert.deepEqual(r.effects(), ["a"]);
      });
    });
  }
}
