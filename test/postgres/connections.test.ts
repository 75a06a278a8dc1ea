import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { begin, note } from "../../src/core/change.js";
import { openLedgerStore, openStore } from "../../src/store/open-store.js";
import { prompts as inbox, rig, until } from "../rig/rig.js";
import { serve } from "../rig/serving.js";
import { claimNext } from "../store/leases.js";
import {
  add,
  allKeys,
  change,
  joinRun,
  LEASE_MS,
  openAt,
  prompts,
  QUIET,
  timeline,
} from "../store/stores.js";
import { cluster, newUrl, query, skip } from "./cluster.js";
import { COMMIT, cutAfter, cutBefore, proxyTo } from "./proxy.js";

async function behindProxy(t, parameters = "") {
  const url = await newUrl();
  const proxy = await proxyTo(t, url);
  const warnings = [];
  const store = await openStore(proxy.url + parameters, {
    ...QUIET,
    warn: (message) => warnings.push(message),
  });
  t.after(() => store.close());
  await add(store, prompts("a1"));
  const decided = [];
  /** A change that would show if it were applied twice. */
  const mark = (number) =>
    change(store, "a1", (current) => {
      decided.push(number);
      return note(begin(current), { type: "attempt", number, sessionId: "s" });
    });
  const marks = async () => (await timeline(store, "a1")).slice(1).map(({ number }) => number);
  return { url, proxy, store, warnings, decided, mark, marks };
}

describe("a lost connection to Postgres", { skip }, () => {
  for (const [when, pattern, cut, decisions] of [
    ["at BEGIN", /BEGIN/, cutAfter, [1, 2, 3]],
    ["within the transaction", /timeline/, cutAfter, [1, 1, 2, 3]],
    ["just before COMMIT", COMMIT, cutBefore, [1, 1, 2, 3]],
    ["just after COMMIT", COMMIT, cutAfter, [1, 2, 3]],
  ]) {
    it(`${when} leaves each change applied once, in the order made`, async (t) => {
      const { proxy, decided, mark, marks } = await behindProxy(t);
      await Promise.all([proxy.at(pattern, cut), mark(1), mark(2), mark(3)]);
      assert.deepEqual([await marks(), decided], [[1, 2, 3], decisions]);
    });
  }

  it("with COMMIT still on its way waits for the result, and does not decide again", async (t) => {
    const { url, proxy, decided, mark, marks } = await behindProxy(t);
    const delayed = proxy.at(COMMIT, async ({ client, pass, detach }) => {
      detach();
      client.destroy();
      await until(
        "the read-back to wait",
        async () => (await query(url, "SELECT FROM pg_locks WHERE NOT granted")).length,
      );
      pass();
    });
    await Promise.all([delayed, mark(1)]);
    assert.deepEqual([await marks(), decided], [[1], [1]]);
  });

  it("just after COMMIT still gives the first answer: the new keys, the run, the lease", async (t) => {
    const { proxy, store } = await behindProxy(t);
    const cut = async (work) => (await Promise.all([proxy.at(COMMIT, cutAfter), work()]))[1];
    assert.deepEqual(await cut(() => add(store, prompts("a1", "a2"))), ["a2"]);
    const run = await cut(() => joinRun(store));
    assert.deepEqual(
      (await store.workers()).map(({ id }) => id),
      [run],
    );
    const { lease, version } = await cut(() => claimNext(store, run));
    assert.equal(version, (await store.list({ keys: ["a1"] }, 1))[0].version);
    await cut(() => lease.change("a1", (current) => note(begin(current), { type: "cancel-requested" })));
    assert.equal((await timeline(store, "a1")).length, 2);
  });

  it("just after a ledger's COMMIT does not make a prompt its own repeat", async (t) => {
    const proxy = await proxyTo(t, await newUrl());
    const ledger = await openLedgerStore(proxy.url);
    t.after(() => ledger.close());
    const id = { caller: "", sessionId: "s", key: "k" };
    await Promise.all([
      proxy.at(COMMIT, cutAfter),
      ledger.change(id, (e) => ({ ...e, attempt: e.attempt + 1 })),
    ]);
    assert.equal((await ledger.read(id)).attempt, 1);
  });

  it("is reported and ridden out", async (t) => {
    const { proxy, store, warnings } = await behindProxy(t);
    proxy.refuse(true);
    const added = Promise.all(["a2", "a3"].map((key) => add(store, prompts(key))));
    await until("a warning", () => warnings.length > 0);
    proxy.refuse(false);
    await added;
    assert.deepEqual(await allKeys(store), ["a1", "a2", "a3"]);
    assert.match(warnings.join("\n"), /^lost postgres:\/\/acp@127.*up to 60 s\.$/);
  });

  it("fails at its deadline, and says when a COMMIT's result is unknown", async (t) => {
    const { proxy, mark, marks } = await behindProxy(t, "&outage_timeout=1");
    void proxy.at(COMMIT, (link) => cutAfter(link).then(() => proxy.refuse(true)));
    await Promise.all([
      assert.rejects(mark(1), {
        code: "store-failed",
        message: /acp@127.*tried for 1 s.*may have been committed/,
      }),
      assert.rejects(mark(2), { code: "store-failed", message: /tried for 1 s\)$/ }),
    ]);
    proxy.refuse(false);
    await mark(3);
    assert.deepEqual(await marks(), [1, 3]);
  });
});

describe("a crash of Postgres", { skip }, () => {
  it("under a running outbox and its ledger leaves every prompt done once, in order", async (t) => {
    const keys = ["a1", "b1", "a2", "b2", "a3", "b3"];
    const steps = (key) => ["save", `mark:${key} began`, `await:${key} may go on`, "ask", "act", "say"];
    const r = rig(t, { a1: [steps("a1")], b2: [steps("b2")] });
    const { address } = await serve(r, { flags: ["--db", await newUrl()] });
    const options = { agent: undefined, connect: address, permissions: "approve-all", concurrency: 2 };
    const outbox = await r.open({ db: await newUrl(), ...options });
    await Promise.all(inbox(...keys).map((entry) => outbox.send(entry)));
    const postgres = await cluster();
    for (const key of ["a1", "b2"]) {
      await r.marked(`${key} began`);
      await postgres.crash();
      r.mark(`${key} may go on`);
      await postgres.start();
    }
    for (const key of keys) assert.equal((await outbox.settled(key)).state, "completed");
    await outbox.close();
    assert.deepEqual(
      r.effects().toSorted((a, b) => a[0].localeCompare(b[0])),
      keys.toSorted(),
    );
    assert.deepEqual(r.sent().sort(), keys.toSorted());
  });

  it("gives each lease a new term, since nobody could renew meanwhile", async (t) => {
    const url = await newUrl();
    const { store } = await openAt(t, url);
    await store.renew(await joinRun(store), 20 * LEASE_MS);
    await query(url, "UPDATE workers SET renewed_at = now() - interval '1 hour'");
    assert.equal((await store.workers())[0].expired, false);
  });
});
