import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { fence, UNSEEN_KEY } from "../../src/core/ledger.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { until } from "../rig/rig.js";
import { newUrl, query, skip } from "./cluster.js";
import { COMMIT, proxyTo } from "./proxy.js";

const idOf = (key) => ({ caller: "", sessionId: "s", key });

async function open(t, url) {
  const ledger = await openLedgerStore(url);
  t.after(() => ledger.close());
  return ledger;
}

describe("a ledger in Postgres", { skip }, () => {
  it("interrupts a turn whose owner died with the COMMIT of its start on the way", async (t) => {
    const url = await newUrl();
    const proxy = await proxyTo(t, url);
    const [dying, other] = [await open(t, proxy.url), await open(t, url)];
    await dying.saveOwner({ id: "one", process: {}, processRecord: null });
    const loss = { cause: "link-closed", detail: "stopped", mayGoOn: true };
    const dropped = proxy.at(COMMIT, async ({ pass }) => {
      let isDone = false;
      const drop = other.dropOwner("one", loss).then(() => {
        isDone = true;
      });
      const isWaiting = async () => (await query(url, "SELECT FROM pg_locks WHERE NOT granted")).length > 0;
      await until("the drop to wait or end", async () => isDone || (await isWaiting()));
      pass();
      await drop;
    });
    const recording = { log: "log", owner: "one", fingerprint: "f", since: 1, whole: true };
    await Promise.all([
      dropped,
      dying.change(idOf("k"), (entry) => ({ ...entry, state: "running", recording })),
    ]);
    const entry = await other.read(idOf("k"));
    assert.deepEqual([entry.state, entry.loss], ["interrupted", loss]);
  });

  it("lets reads share a query, but never one that began before they were asked for", async (t) => {
    const url = await newUrl();
    const proxy = await proxyTo(t, url);
    const [reader, writer] = [await open(t, proxy.url), await open(t, url)];
    await writer.change(idOf("a"), (entry) => fence(entry, 1));
    const attemptOf = async (key) => (await reader.read(idOf(key))).attempt;
    const first = Promise.all(["a", "b", "a"].map(attemptOf));
    // The first query stays on its way, so only a query of its own can answer the late read.
    await proxy.at(/FROM \S+entries/, async ({ pass }) => {
      assert.equal(await attemptOf("a"), 1);
      await writer.change(idOf("a"), (entry) => fence(entry, 2));
      pass();
    });
    assert.deepEqual(await first, [2, 0, 2]);
  });

  it("fails the reads of a failed query, and no later one", async (t) => {
    const url = await newUrl();
    const ledger = await open(t, url);
    await query(url, "ALTER TABLE entries RENAME TO away");
    await assert.rejects(ledger.read(idOf("a")), { code: "store-failed" });
    await query(url, "ALTER TABLE away RENAME TO entries");
    assert.deepEqual(await ledger.read(idOf("a")), UNSEEN_KEY);
  });
});
