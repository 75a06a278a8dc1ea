import assert from "node:assert/strict";
import { describe, it } from "node:test";
import pg from "pg";
import { openOutbox } from "../../src/index.js";
import { send } from "../../src/postgres.js";
import { assertHas, deliver, prompts, rig, until } from "../rig/rig.js";
import { connect, newUrl, query, schemaOf, skip } from "./cluster.js";

async function begin(t, url, level = "READ COMMITTED") {
  const client = await connect(url);
  t.after(() => client.end());
  await client.query(`SET search_path = public; BEGIN ISOLATION LEVEL ${level}`);
  return {
    send: (input) => send(client, input, { schema: schemaOf(url) }),
    run: (text) => client.query(text),
  };
}

async function storeOnly(t) {
  const url = await newUrl();
  const outbox = await openOutbox({ db: url });
  t.after(() => outbox.close());
  return { url, outbox, keys: async () => (await outbox.list()).map(({ key }) => key) };
}

const [a1, a2, a3, a4] = prompts("a1", "a2", "a3", "a4");

describe("send in the caller's transaction", { skip }, () => {
  it("commits with the caller's row, and a rolled-back one sends nothing", async (t) => {
    const [r, url] = [rig(t), await newUrl()];
    const outbox = await r.open({ db: url });
    await query(url, "CREATE TABLE public.refunds (key text)");
    for (const [input, end] of [
      [a1, "ROLLBACK"],
      [a2, "COMMIT"],
    ]) {
      const caller = await begin(t, url);
      await caller.run(`INSERT INTO refunds VALUES ('${input.key}')`);
      await caller.send(input);
      await caller.run(end);
    }
    await until("delivery, with nobody asking", () => r.effects().length > 0);
    await deliver(outbox, [a3]);
    assert.deepEqual(r.sent(), ["a2", "a3"]);
    assert.equal(await outbox.get("a1"), null);
    assert.deepEqual(await query(url, "SELECT key FROM public.refunds"), [{ key: "a2" }]);
  });

  it("does not stall its conversation while open, and takes its place when it commits", async (t) => {
    const [r, url] = [rig(t), await newUrl()];
    const outbox = await r.open({ db: url });
    const [slow, quick] = [await begin(t, url, "SERIALIZABLE"), await begin(t, url)];
    await slow.send(a1);
    await quick.send(a2);
    await quick.run("COMMIT");
    await deliver(outbox, [a3]);
    await slow.run("COMMIT");
    await deliver(outbox, [a4]);
    assert.deepEqual(r.effects(), ["a2", "a3", "a1", "a4"]);
  });

  it("keeps the order of its sends, and can be read at once", async (t) => {
    const { url, outbox, keys } = await storeOnly(t);
    const caller = await begin(t, url);
    await Promise.all([{ ...a1, cwd: "/one" }, a2, a2, a3].map(caller.send));
    await caller.run("COMMIT");
    assertHas(await outbox.cancel("a3"), { state: "cancelled" });
    assert.deepEqual(await keys(), ["a1", "a2", "a3"]);
  });

  it("refuses other content under a key, and another folder, and leaves the transaction usable", async (t) => {
    const { url, outbox, keys } = await storeOnly(t);
    await outbox.send({ ...a1, cwd: "/one" });
    const caller = await begin(t, url);
    await assert.rejects(caller.send(a1), { code: "key-conflict" });
    await assert.rejects(caller.send({ ...a2, cwd: "/two" }), {
      code: "bad-input",
      message: /runs in \/one/,
    });
    await assert.rejects(caller.send({ key: "a2" }), { code: "bad-input" });
    await caller.send(a3);
    await caller.run("COMMIT");
    await assert.rejects(outbox.send({ ...a3, prompt: "other" }), { code: "key-conflict" });
    assert.deepEqual(await keys(), ["a1", "a3"]);
  });

  it("makes a rival for its key wait for the outcome", async (t) => {
    const { url, outbox } = await storeOnly(t);
    const [first, second] = [await begin(t, url), await begin(t, url)];
    await first.send(a1);
    const rivals = [outbox, second].map((each) =>
      assert.rejects(each.send({ ...a1, prompt: "other" }), { code: "key-conflict" }),
    );
    await until(
      "both to wait",
      async () => (await query(url, "SELECT FROM pg_locks WHERE NOT granted")).length === 2,
    );
    await Promise.all([first.run("COMMIT"), ...rivals]);
  });

  it("leaves a prompt visible as rejected if its conversation got another folder before the commit", async (t) => {
    const { url, outbox } = await storeOnly(t);
    const caller = await begin(t, url);
    await caller.send({ ...a1, cwd: "/one" });
    await outbox.send({ ...a2, cwd: "/two" });
    await caller.run("COMMIT");
    assertHas(await outbox.get("a1"), { state: "rejected", attempts: 0 });
    assertHas(await outbox.send(a3), { state: "queued", blockedBy: null });
  });

  it("refuses a pool, and a database with no outbox", async (t) => {
    await assert.rejects(send(new pg.Pool({ connectionString: await newUrl() }), a1), {
      code: "bad-input",
      message: /not a pool/,
    });
    const caller = await begin(t, await newUrl());
    await assert.rejects(caller.send(a1), { code: "store-refused", message: /openOutbox/ });
    await caller.run("SELECT 1");
  });
});
