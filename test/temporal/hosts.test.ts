import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openOutbox } from "../../src/index.js";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { closersOf, kill } from "./stage.js";

/** Two hosts with books of their own. "a1" and "b1" overlap, so they go to different ones. */
async function twoHosts(t) {
  const closers = closersOf(t);
  const turn = [["save", "act", "mark:busy", "await:go", "say"]];
  const rigs = [rig(t, { a1: turn, b1: turn }), rig(t, { a1: turn, b1: turn })];
  const hosts = await Promise.all(rigs.map((r) => serve(r)));
  const connect = hosts.map(({ address }) => address);
  const open = async (options = {}) => {
    const outbox = await openOutbox({ db: rigs[0].db, connect, concurrency: 2, onWarning() {}, ...options });
    closers.push(() => outbox.close());
    return outbox;
  };
  const outbox = await open();
  const first = deliver(outbox, prompts("a1", "b1"));
  await Promise.all(rigs.map((r) => r.marked("busy")));
  for (const r of rigs) r.mark("go");
  await first;
  const [a, b] = ["a1", "b1"].map((key) => {
    const at = rigs.findIndex((r) => r.effects().includes(key));
    return { rig: rigs[at], host: hosts[at] };
  });
  return { a, b, connect, outbox, open, main: rigs[0] };
}

describe("a set of hosts", { concurrency: 3 }, () => {
  test("keeps each conversation on its host, and ties the outbox to the set in any order", async (t) => {
    const { a, b, connect, outbox, open } = await twoHosts(t);
    await outbox.close();
    await assert.rejects(open({ connect: connect[0] }), { code: "wrong-target" });
    await assert.rejects(open({ connect: [] }), { code: "bad-input" });
    await deliver(
      await open({ connect: [connect[1], connect[0], connect[1]], concurrency: 1 }),
      prompts("b2", "b3", "a2", "a3"),
    );
    assert.deepEqual(a.rig.effects(), ["a1", "a2", "a3"]);
    assert.deepEqual(b.rig.effects(), ["b1", "b2", "b3"]);
  });

  test("goes on without a host that is down, and takes its conversations up when it is back", async (t) => {
    const { a, b, outbox } = await twoHosts(t);
    await kill(a.host);
    const records = await deliver(outbox, prompts("a2", "b2", "c1", "d1"));
    assertHas(records.a2, { state: "queued", cause: "start-failed", attempts: 0 });
    assert.deepEqual(b.rig.effects().sort(), ["b1", "b2", "c1", "d1"]);
    await serve(a.rig);
    await until("a2", async () => (await outbox.get("a2")).state === "completed");
    assert.deepEqual(a.rig.effects(), ["a1", "a2"]);
  });

  test("ends the command with 1 when one host is down, and also when all are", async (t) => {
    const { a, b, connect, outbox, main } = await twoHosts(t);
    await outbox.close();
    const flags = ["--format", "json", ...connect.flatMap((address) => ["--connect", address])];
    await kill(a.host);
    const one = await main.cli("run", main.inbox(prompts("a2", "b2")), ...flags);
    assert.deepEqual([one.code, one.records().a2.state, one.records().b2.state], [1, "queued", "completed"]);
    assert.ok(one.stderr.includes(`${a.host.address} is down`), one.stderr);
    await kill(b.host);
    const all = await main.cli("run", main.inbox(prompts("c1")), ...flags);
    assert.equal(all.code, 1);
    assertHas(all.records().c1, { state: "queued", cause: "start-failed" });
  });
});
