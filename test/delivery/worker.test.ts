import assert from "node:assert/strict";
import { mkdirSync, rmdirSync } from "node:fs";
import { test } from "node:test";
import { systemClock } from "../../src/base/clock.js";
import { HEARTBEAT_MS, LEASE_MS } from "../../src/core/limits.js";
import { Rivals } from "../../src/delivery/rivals.js";
import { MemoryStore } from "../../src/store/memory-store.js";
import { assertHas, prompts, rig } from "../rig/rig.js";

/** One worker that is out of sight, and another that watches it. */
async function watched() {
  const time = { elapsed: 0, jump: 0 };
  const clock = { ...systemClock, now: () => 1e12 + time.elapsed + time.jump, monotonic: () => time.elapsed };
  const store = new MemoryStore(clock);
  const id = await store.join({ host: "far", pid: 1, start: "1" }, "agent", false, LEASE_MS);
  const rivals = new Rivals(store, clock, { stateOf: async () => "unknown" });
  /** Gives whether the worker is still there after that long. */
  async function survives(ms, { renews }) {
    for (const end = time.elapsed + ms; time.elapsed < end; time.elapsed += 250) {
      await rivals.evictTheDead(null);
      if (renews && time.elapsed % HEARTBEAT_MS === HEARTBEAT_MS - 250) await store.renew(id, LEASE_MS);
    }
    return (await store.workers()).length === 1;
  }
  return { time, survives };
}

test("a clock that jumps ahead evicts no worker that renews its lease", async () => {
  const { time, survives } = await watched();
  for (const round of [1, 2, 3]) {
    time.jump = round * 3_600_000;
    assert.equal(await survives(LEASE_MS, { renews: true }), true);
  }
});

for (const jump of [0, -3_600_000]) {
  test(`a silent worker is evicted after its lease, with a clock that jumps by ${jump} ms`, async () => {
    const { time, survives } = await watched();
    time.jump = jump;
    assert.equal(await survives(LEASE_MS - 1_000, { renews: false }), true);
    assert.equal(await survives(HEARTBEAT_MS, { renews: false }), false);
  });
}

test("a held prompt whose folder is gone stays held, and says why", async (t) => {
  const r = rig(t, { solo: [["save", "say", "die"]] });
  mkdirSync(r.books.path("repo"));
  const inbox = [{ key: "solo", cwd: "repo", prompt: "solo" }];
  await r.run(inbox);
  rmdirSync(r.books.path("repo"));
  const { code, stderr, solo } = await r.run(
    inbox,
    "--on-interrupted",
    "continue",
    "--verify",
    "echo not-done",
  );
  assert.deepEqual([code, solo.state, r.sent()], [6, "interrupted", ["solo"]]);
  assert.match(stderr, /repo does not exist/);
});

test("close with a timeout holds a turn whose permission request is never answered", async (t) => {
  const r = rig(t, { a1: [["save", "ask", "act", "say"]] });
  const permissions = () => new Promise(() => r.mark("asked"));
  const outbox = await r.open({ permissions });
  await outbox.send(prompts("a1")[0]);
  await r.marked("asked");
  await outbox.close({ timeout: 0.1 });
  assertHas(await (await r.open({ agent: undefined })).get("a1"), { state: "interrupted" });
  assert.deepEqual(r.effects(), []);
});
