// A pid namespace stands for a container: its processes end with its first one, and nobody outside knows them.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { describe, it } from "node:test";
import { wireOutbox } from "../../src/api/wiring.js";
import { systemClock } from "../../src/base/clock.js";
import { EVICTED_MS, LEASE_MS } from "../../src/core/limits.js";
import { recordOf } from "../../src/core/record.js";
import { parseEntry } from "../../src/inbox/entry.js";
import { MemoryStore } from "../../src/store/memory-store.js";
import { newUrl, skip as noPostgres } from "../postgres/cluster.js";
import { assertHas, CLI, prompts, rig, until } from "../rig/rig.js";

const UNSHARE = ["--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"];
const noNamespaces =
  spawnSync("unshare", [...UNSHARE, "true"]).status !== 0 && "this user cannot make a pid namespace";
const assume = ["stops-with-run"];

async function killedInContainer(r, db) {
  const run = [CLI, "run", r.inbox(prompts("a1", "a2")), "--db", db, ...r.target];
  const container = spawn("unshare", [...UNSHARE, process.execPath, ...run], {
    cwd: r.folder,
    stdio: "ignore",
  });
  const closed = once(container, "close");
  await r.marked("acted").finally(() => container.kill("SIGKILL"));
  await closed;
}

/** Starts a worker, and spares the test the wait for the old worker's lease to run out. */
async function successor(t, r, options) {
  let skipped = 0;
  const clock = { ...systemClock, monotonic: () => performance.now() + skipped };
  const outbox = await wireOutbox({ agent: r.agent, cwd: r.folder, onWarning() {}, ...options }, { clock });
  t.after(() => outbox.close());
  await outbox.start();
  skipped = LEASE_MS;
  return outbox;
}

describe("stops-with-run", { concurrency: 3 }, () => {
  for (const [name, skip] of [
    ["SQLite", noNamespaces],
    ["Postgres", noNamespaces || noPostgres],
  ]) {
    it(`finishes a run that was killed in another pid namespace, on ${name}`, { skip }, async (t) => {
      const r = rig(t, { a1: [["save", "act", "say", "mark:acted", "hang"]] });
      const db = name === "SQLite" ? r.db : await newUrl();
      await killedInContainer(r, db);
      const askedAt = [];
      const verify = () => askedAt.push(performance.now()) && "done";

      const doubting = await successor(t, r, { db, verify });
      await doubting.settled("a1");
      await doubting.close();
      assert.deepEqual(askedAt, []);
      assert.match((await r.cli("status", "--db", db)).stdout, /a1 is held[\s\S]*--assume stops-with-run/);

      const began = performance.now();
      const trusting = await wireOutbox({ db, agent: r.agent, cwd: r.folder, verify, assume });
      t.after(() => trusting.close());
      await trusting.start();
      assertHas(recordOf(await trusting.settled("a2")), { state: "completed" });
      await trusting.close();
      assert.deepEqual(r.effects(), ["a1", "a2"]);
      assert.ok(askedAt[0] - began >= EVICTED_MS - 100, "the old run had no time to stop its agent");
    });
  }

  it("kills the agent of a run whose store has stopped answering", async (t) => {
    const r = rig(t, { solo: [["save", "say", "mark:working", "hang"]] });
    const store = new MemoryStore(systemClock);
    const outbox = await wireOutbox({ agent: r.agent, cwd: r.folder, assume, onWarning() {} }, { store });
    await outbox.start([{ entry: parseEntry(prompts("solo")[0], () => {}), origin: "" }]);
    await r.marked("working");
    let answerAgain = () => {};
    const silence = new Promise((resolve) => {
      answerAgain = resolve;
    });
    for (const method of ["renew", "claim", "append", "workers", "removeAgent", "saveAgent"]) {
      const real = store[method].bind(store);
      store[method] = (...args) => silence.then(() => real(...args));
    }
    await until("the agent's end", () => r.alive().length === 0).finally(answerAgain);
    await outbox.close();
  });
});
