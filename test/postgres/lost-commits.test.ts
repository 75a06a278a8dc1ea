import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { fence } from "../../src/core/ledger.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { OUTBOX_SCHEMA } from "../../src/store/postgres/migrations.js";
import { openSchema } from "../../src/store/postgres/open-schema.js";
import { until } from "../rig/rig.js";
import { cluster, newUrl, query, skip } from "./cluster.js";

const LOST = { code: "store-refused", message: /has lost commits/ };
const idOf = (key) => ({ caller: "", sessionId: "s", key });

async function openOutbox(t, url) {
  const db = await openSchema(url, OUTBOX_SCHEMA, () => {});
  t.after(() => db.close());
  const note = (name) => db.write((sql) => sql("INSERT INTO @.settings VALUES ($1, '')", name));
  return { db, note };
}

describe("a failover of Postgres", { skip }, () => {
  it("to a standby that lagged stops all who use a store that lost commits, and nobody else", async (t) => {
    const postgres = await cluster();
    const [writing, reading, whole, ledgerUrl] = [
      await newUrl(),
      await newUrl(),
      await newUrl(),
      await newUrl(),
    ];
    const [writer, bystander, reader, unharmed] = await Promise.all(
      [writing, writing, reading, whole].map((url) => openOutbox(t, url)),
    );
    const ledger = await openLedgerStore(ledgerUrl);
    t.after(() => ledger.close());
    await Promise.all([writer.note("early"), bystander.note("also early"), unharmed.note("early")]);
    const failOver = await postgres.standBy();
    await Promise.all([
      writer.note("late"),
      reader.note("late"),
      ledger.change(idOf("k"), (entry) => fence(entry, 1)),
    ]);
    await failOver();

    await assert.rejects(writer.note("after"), LOST);
    await assert.rejects(bystander.note("after"), { code: "store-refused" });
    await assert.rejects(reader.db.read("SELECT FROM @.settings"), LOST);
    await assert.rejects(ledger.read(idOf("k")), LOST);
    assert.match((await ledger.refused).message, LOST.message);
    await unharmed.note("after");

    const isMarked = async (url) =>
      (await (await openOutbox(t, url)).db.currentIdentity()).restoredAt !== null;
    assert.deepEqual(await Promise.all([writing, reading, whole].map(isMarked)), [true, true, false]);
    const again = await openLedgerStore(ledgerUrl);
    await again.close();
    assert.notEqual(again.id, ledger.id);
  });
});

it("a listener is told that it may have missed news in an outage, and then hears again", {
  skip,
}, async (t) => {
  const [postgres, url] = [await cluster(), await newUrl()];
  const { db } = await openOutbox(t, url);
  const heard = [];
  db.listen((payload) => heard.push(payload));
  await until("the listener", () => heard.length === 1);
  await postgres.crash();
  await postgres.start();
  await until("the listener's return", () => heard.length === 2);
  await query(url, "SELECT pg_notify($1, 'work')", [db.channel]);
  await until("the news", () => heard.length === 3);
  assert.deepEqual(heard, [null, null, "work"]);
});
