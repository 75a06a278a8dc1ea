import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { cancel } from "../../src/core/orders.js";
import { send } from "../../src/postgres.js";
import { openStore } from "../../src/store/open-store.js";
import { prompts as inbox, rig, until } from "../rig/rig.js";
import { claimNext } from "../store/leases.js";
import { add, change, complete, joinRun, openAt, prompts, QUIET } from "../store/stores.js";
import { connect, newUrl, query, schemaOf, skip } from "./cluster.js";

describe("workers on Postgres", { skip }, () => {
  it("are told of work, orders, workers and results, with no timer", async (t) => {
    const url = await newUrl();
    const { store } = await openAt(t, url);
    const listener = await openStore(url, { ...QUIET, clock: { ...QUIET.clock, after: () => () => {} } });
    t.after(() => listener.close());
    const heard = new Set();
    for (const news of ["results", "work", "orders", "workers"]) listener.watch(news, () => heard.add(news));
    await until("the listener to connect", () => heard.size === 4);
    async function tells(news, act) {
      heard.delete(news);
      const result = await act();
      await until(`news of ${news}`, () => heard.has(news));
      return result;
    }
    await tells("work", () => add(store, prompts("a1", "b1")));
    const worker = await tells("workers", () => joinRun(store));
    await tells("results", async () => (await claimNext(store, worker)).lease.change("a1", complete));
    await tells("orders", () => change(store, "b1", cancel));
    const client = await connect(url);
    t.after(() => client.end());
    await tells("work", () => send(client, { key: "c1", prompt: "c1" }, { schema: schemaOf(url) }));
    await tells("work", () => store.evict(worker));
  });

  it("share one transaction among the appends of many conversations", async (t) => {
    const url = await newUrl();
    const { store } = await openAt(t, url);
    const keys = ["a1", "b1", "c1", "d1"];
    await add(store, prompts(...keys));
    const worker = await joinRun(store);
    const { claims } = await store.claim({ worker, limit: keys.length, except: [] });
    const appends = claims.map(({ conversation, version, prompts: [{ prompt }] }) => {
      return { conversation, version, prompts: [complete({ prompt, conversation })], pausedAt: null };
    });
    await Promise.all(appends.map((append) => store.append(worker, append)));
    const text =
      "SELECT count(DISTINCT xmin::text)::int AS transactions FROM prompts WHERE state = 'completed'";
    assert.deepEqual(
      [await store.count(), await query(url, text)],
      [{ completed: 4 }, [{ transactions: 1 }]],
    );
  });

  it("claim the next conversation in the transaction that completes the last", async (t) => {
    const r = rig(t);
    const url = await newUrl();
    await openAt(t, url);
    await query(
      url,
      `CREATE TABLE seen (what text, transaction xid8 DEFAULT pg_current_xact_id());
       CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
         AS 'BEGIN INSERT INTO seen VALUES (TG_ARGV[0]); RETURN NULL; END';
       CREATE TRIGGER see AFTER UPDATE ON prompts FOR EACH ROW
         WHEN (OLD.state <> NEW.state AND NEW.state = 'completed') EXECUTE FUNCTION see('complete');
       CREATE TRIGGER see AFTER UPDATE ON conversations FOR EACH ROW
         WHEN (OLD.owner IS NULL AND NEW.owner IS NOT NULL) EXECUTE FUNCTION see('claim')`,
    );
    const args = ["run", r.inbox(inbox("a1", "b1", "c1")), "--db", url, "--concurrency", "1", ...r.target];
    const { code, stderr } = await r.start(args).done;
    assert.equal(code, 0, stderr);
    const text =
      "SELECT string_agg(what, ' ' ORDER BY what DESC) AS did FROM seen GROUP BY transaction ORDER BY transaction";
    assert.deepEqual(
      (await query(url, text)).map(({ did }) => did),
      ["claim", "complete claim", "complete claim", "complete"],
    );
  });

  it("write nothing for a claim that names only conversations which they already have", async (t) => {
    const url = await newUrl();
    const { store } = await openAt(t, url);
    await add(store, prompts("a1", "b1"));
    const worker = await joinRun(store);
    const writes = () => query(url, "SELECT sum(number) FROM receipts");
    const before = await writes();
    for (const ids of [[], ["c:a"]])
      assert.deepEqual((await store.claim({ worker, limit: 9, except: ids, among: ids })).claims, []);
    assert.deepEqual(await writes(), before);
    const { claims } = await store.claim({ worker, limit: 9, except: ["c:a"], among: ["c:a", "c:b"] });
    assert.deepEqual(
      claims.map(({ conversation }) => conversation.id),
      ["c:b"],
    );
  });
});
