import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { cancel } from "../../src/core/orders.js";
import { SLOW_WRITE_MS } from "../../src/delivery/lease.js";
import { submission } from "../core/subjects.js";
import { prompts as inbox, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { claimNext } from "../store/leases.js";
import {
  add,
  change,
  complete,
  joinRun,
  LEASE_MS,
  nextKey,
  openAt,
  prompts,
  read,
  timeline,
} from "../store/stores.js";
import { newUrl, query, skip } from "./cluster.js";
import { proxyTo } from "./proxy.js";

const WORKER = fileURLToPath(new URL("worker.ts", import.meta.url));

async function worker(t, name) {
  const child = spawn(process.execPath, ["--import", "tsx", WORKER, name], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  t.after(() => child.kill("SIGKILL"));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const next = async () => JSON.parse((await lines.next()).value);
  await next();
  const order = (...words) => {
    child.stdin.write(`${JSON.stringify(words)}\n`);
    return next();
  };
  return { child, order };
}

const freezeAt = (proxy, pattern, child) =>
  proxy.at(pattern, ({ pass }) => {
    child().kill("SIGSTOP");
    pass();
  });

// Side by side, since several wait out the time after which a frozen transaction is ended.
describe("many workers on Postgres", { skip, concurrency: true }, () => {
  for (const [what, pattern] of [
    ["send", /timeline.*attempt/s],
    ["grant", /timeline.*granted/s],
  ]) {
    it(`an owner frozen inside the transaction of a ${what} is replaced, and does nothing when it wakes`, async (t) => {
      const r = rig(t, { a1: [["save", "ask", "act", "say"]] });
      const url = await newUrl();
      const proxy = await proxyTo(t, url);
      const { address } = await serve(r, { flags: ["--db", await newUrl()] });
      const file = r.inbox(inbox("a1", "a2"));
      const run = (db) => r.start(["run", file, "--db", db, "--connect", address, "--approve-all"]);
      const frozen = freezeAt(proxy, pattern, () => old.child);
      const old = run(proxy.url);
      await frozen;
      await query(url, "UPDATE workers SET lease_ms = 0");
      const heir = await run(url).done;
      assert.equal(heir.code, 0, heir.stderr);
      old.child.kill("SIGCONT");
      const woken = await old.done;
      assert.match(woken.stderr, /another run took over/);
      assert.equal(woken.code, 0);
      assert.deepEqual(
        [r.sent(), r.effects()],
        [
          ["a1", "a2"],
          ["a1", "a2"],
        ],
      );
      const events = await timeline((await openAt(t, url)).store, "a1");
      assert.equal(events.filter(({ type }) => type === "attempt").length, 1);
      assert.equal(events.filter(({ status }) => status === "granted").length, 1);
    });
  }

  it("an owner frozen with its COMMIT on the way is not told to go ahead once it has been replaced", async (t) => {
    const url = await newUrl();
    const { store } = await openAt(t, url);
    await add(store, prompts("a1"));
    const [proxy, old] = await Promise.all([proxyTo(t, url), worker(t, "old")]);
    const frozen = freezeAt(proxy, /timeline.*COMMIT\0/s, () => old.child);
    const answer = old.order("send", proxy.url);
    await frozen;
    // The shortest freeze that counts as one. A real lease is thirty times as long.
    const end = performance.now() + SLOW_WRITE_MS;
    await store.evict((await store.workers())[0].id);
    await until("the freeze to have lasted", () => performance.now() > end);
    old.child.kill("SIGCONT");
    assert.equal(await answer, "lease-lost");
    assert.equal((await read(store, "a1")).prompt.state, "sending");
  });

  it("a worker that stops halfway through a message holds up one conversation, and only for a time", async (t) => {
    const url = await newUrl();
    const proxy = await proxyTo(t, url);
    const [{ store }, { store: stuck }] = await Promise.all([openAt(t, url), openAt(t, proxy.url)]);
    await add(store, prompts("a1", "b1"));
    const stopped = proxy.at(/UPDATE \S+prompts/, ({ client, pass, detach }) => {
      detach();
      pass(20);
      return client;
    });
    const late = change(stuck, "a1", cancel);
    const client = await stopped;
    let blocked = true;
    const waiting = change(store, "a1", complete).finally(() => {
      blocked = false;
    });
    assert.equal(await nextKey(store, await joinRun(store)), "b1");
    assert.ok(blocked);
    assert.equal((await waiting).prompt.state, "completed");
    client.destroy();
    assert.equal((await late).prompt.state, "completed");
  });

  it("processes that start at once make one schema, and each stores its prompt", async (t) => {
    const names = ["a", "b", "c", "d", "e"];
    const workers = await Promise.all(names.map((name) => worker(t, name)));
    for (let round = 0; round < 3; round++) {
      const url = await newUrl();
      const fresh = await Promise.all(workers.map(({ order }) => order("add", url)));
      assert.deepEqual(fresh.flat().sort(), [...names, "shared"]);
      assert.deepEqual(await query(url, "SELECT kind, format FROM acp_retry"), [
        { kind: "outbox", format: 2 },
      ]);
    }
  });

  it("workers that race take each prompt once, and each conversation in order", async (t) => {
    const url = await newUrl();
    const stores = await Promise.all([1, 2, 3].map(async () => (await openAt(t, url)).store));
    const keys = Array.from({ length: 90 }, (_, index) => index);
    await add(
      stores[0],
      keys.map((key) => submission(`${key}`, { conversation: `${key % 9}` })),
    );
    const done = [];
    const work = async (store) => {
      const run = await joinRun(store);
      while (done.length < keys.length) {
        const claim = await claimNext(store, run);
        if (claim === null) continue;
        done.push(Number(claim.view.prompt.key));
        await Promise.all([claim.lease.change(claim.view.prompt.key, complete), claim.lease.save()]);
        await store.release(run, claim.view.conversation.id);
      }
    };
    await Promise.all(stores.map(work));
    const byConversation = (list) => list.toSorted((a, b) => (a % 9) - (b % 9));
    assert.deepEqual(byConversation(done), byConversation(keys));
  });

  it("a lease goes by the database's clock, whatever a worker's says", async (t) => {
    const url = await newUrl();
    const [slow, fast] = await Promise.all([openAt(t, url), openAt(t, url)]);
    const run = await slow.store.join({ host: "far", pid: 1, start: "1" }, "agent", false, 20 * LEASE_MS);
    fast.clock.now = Date.now() * 2;
    assert.deepEqual(
      (await fast.store.workers()).map(({ expired }) => expired),
      [false],
    );
    await slow.store.renew(run, 1);
    await until("the lease to run out", async () => (await slow.store.workers())[0].expired);
  });
});
