import assert from "node:assert/strict";
import { mkdirSync, rmdirSync } from "node:fs";
import { test } from "node:test";
import { wireOutbox } from "../../src/api/wiring.js";
import { systemClock } from "../../src/base/clock.js";
import { begin, withEvidence, withPrompt } from "../../src/core/change.js";
import { HEARTBEAT_MS, LEASE_MS } from "../../src/core/limits.js";
import { Rivals } from "../../src/delivery/rivals.js";
import { parseEntry } from "../../src/inbox/entry.js";
import { MemoryStore } from "../../src/store/memory-store.js";
import { assertHas, prompts, rig, until } from "../rig/rig.js";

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

test("a turn is not taken for a broken one when an order delays its completion behind the next claim", async (t) => {
  const r = rig(t);
  const claimed = [];
  class OrderComesFirst extends MemoryStore {
    async append(worker, append) {
      const { key, state } = append.prompts.at(-1).prompt;
      if (key !== "a1" || state !== "completed" || this.hasOrdered) return super.append(worker, append);
      this.hasOrdered = true;
      await this.change(key, (current) => withPrompt(begin(current), { cancelRequested: true }));
      const isAppended = await super.append(worker, append);
      await until("a claim that shows the turn", () => claimed.includes("a1 accepted"));
      return isAppended;
    }

    async claim(request) {
      if (this.hasOrdered) await this.change("a1", (current) => withEvidence(begin(current), "acknowledged"));
      const found = await super.claim(request);
      claimed.push(...found.claims.map(({ prompts: [{ prompt }] }) => `${prompt.key} ${prompt.state}`));
      return found;
    }
  }
  const outbox = await wireOutbox(
    { agent: r.agent, concurrency: 1 },
    { store: new OrderComesFirst(systemClock) },
  );
  t.after(() => outbox.close());
  await outbox.start(
    prompts("a1", "b1").map((entry) => ({ entry: parseEntry(entry, assert.fail), origin: "" })),
  );
  for (const key of ["a1", "b1"]) assert.equal((await outbox.settled(key)).prompt.state, "completed");
  await outbox.idle();
  assert.deepEqual([r.sent(), r.starts(), r.received("session/load")], [["a1", "b1"], 1, []]);
});
