import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { inspect } from "node:util";
import { fence } from "../../src/core/ledger.js";
import { openOutbox } from "../../src/index.js";
import { openLedgerStore, openStore } from "../../src/store/open-store.js";
import { hidePasswords } from "../../src/store/postgres/address.js";
import { OUTBOX_SCHEMA } from "../../src/store/postgres/migrations.js";
import { openSchema } from "../../src/store/postgres/open-schema.js";
import { prompts as inbox, rig } from "../rig/rig.js";
import { add, allKeys, openAt, prompts, QUIET } from "../store/stores.js";
import { cluster, newUrl, query, schemaOf, skip } from "./cluster.js";

const tablesIn = async (url) =>
  (await query(url, "SELECT tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1", [schemaOf(url)])).map(
    (row) => row.tablename,
  );
/** A socket in the test's own folder, on which nothing listens. */
const nowhere = (r) => `postgres:///d?host=${r.folder}`;
const refused = (message) => ({ code: "store-refused", message });

describe("a schema", { skip }, () => {
  it("that is somebody else's, a ledger's or a newer version's is refused untouched", async () => {
    const [foreign, ledger, newer] = [await newUrl(), await newUrl(), await newUrl()];
    await query(foreign, `CREATE SCHEMA ${schemaOf(foreign)} CREATE TABLE prompts (id integer)`);
    await (await openLedgerStore(ledger)).close();
    await (await openStore(newer, QUIET)).close();
    await query(newer, "UPDATE acp_retry SET format = 99");
    for (const [url, message] of [
      [foreign, /not an acp-retry outbox/],
      [ledger, /holds an acp-retry ledger/],
      [newer, /format 99/],
    ]) {
      const before = await tablesIn(url);
      await assert.rejects(openStore(url, QUIET), refused(message));
      assert.deepEqual(await tablesIn(url), before);
    }
    assert.deepEqual(await query(newer, "SELECT format FROM acp_retry"), [{ format: 99 }]);
  });

  it("is migrated once, whole or not at all, and a worker of the older version then stops writing", async (t) => {
    const url = await newUrl();
    const { store } = await openAt(t, url);
    const open = (...more) =>
      openSchema(url, { ...OUTBOX_SCHEMA, migrations: [...OUTBOX_SCHEMA.migrations, ...more] }, () => {});
    const second = "CREATE TABLE @.later AS SELECT 1 AS one";
    await assert.rejects(open(second, "SELECT 1 / 0"), { code: "store-failed" });
    await add(store, prompts("a1"));
    await Promise.all([1, 2, 3].map(async () => (await open(second)).close()));
    assert.deepEqual(await query(url, "SELECT format, one FROM acp_retry, later"), [{ format: 3, one: 1 }]);
    await assert.rejects(add(store, prompts("a2")), refused(/replaced or migrated/));
    assert.deepEqual(await allKeys(store), ["a1"]);
  });

  it("can be made ahead for a role that may create none", async (t) => {
    const url = await newUrl();
    await query(
      url,
      `CREATE ROLE plain LOGIN PASSWORD 'a/b@c'; CREATE SCHEMA ${schemaOf(url)} AUTHORIZATION plain`,
    );
    const { store } = await openAt(t, url.replace(/acp:.*@/, "plain:a%2Fb%40c@"));
    assert.deepEqual(await add(store, prompts("a1")), ["a1"]);
  });

  it("is one ledger for all who open it, beside the outbox, and a restored one is not written under its old id", async (t) => {
    const { url } = await cluster();
    await openAt(t, url);
    const ledgers = await Promise.all([url, url, await newUrl()].map((each) => openLedgerStore(each)));
    t.after(() => Promise.all(ledgers.map((ledger) => ledger.close())));
    assert.deepEqual(
      ledgers.map(({ id }) => id === ledgers[0].id),
      [true, true, false],
    );
    await query(url, "UPDATE acp_retry_ledger.acp_retry SET id = replace(gen_random_uuid()::text, '-', '')");
    const id = { caller: "", sessionId: "s", key: "k" };
    await assert.rejects(
      ledgers[0].change(id, (entry) => fence(entry, 1)),
      refused(/Start it again/),
    );
  });
});

describe("the command on Postgres", { skip, concurrency: 2 }, () => {
  it("creates nothing when it only looks", async (t) => {
    const [r, url] = [rig(t), await newUrl()];
    const [status, show] = await Promise.all([
      r.cli("status", "--db", url),
      r.cli("show", "a1", "--db", url),
    ]);
    assert.deepEqual([status.code, show.code], [0, 2]);
    assert.match(status.stdout, /No prompts in postgres:\/\/acp@127/);
    assert.match(show.stderr, /no outbox at postgres:\/\/acp@127/);
    assert.deepEqual(await query(url, "SELECT FROM pg_namespace WHERE nspname = $1", [schemaOf(url)]), []);
  });

  it("prints a next step that works with PGPASSWORD, and neither prints nor stores the password", async (t) => {
    const [r, url] = [rig(t, { a1: [["save", "act", "die"]] }), await newUrl()];
    const { password } = await cluster();
    const run = await r.cli("run", r.inbox(inbox("a1")), "--db", url, ...r.target, url);
    assert.equal(run.code, 6);
    const [, shown] = /Next: acp-retry resolve a1 --db '(\S+)'/.exec(run.stderr + run.stdout);
    const resolved = await r.start(["resolve", "a1", "--done", "--db", shown], {
      env: { PGPASSWORD: password },
    }).done;
    assert.equal(resolved.code, 0, resolved.stderr);
    const typo = await r.cli("status", `--bd=${url}`);
    const stored = await Promise.all(
      (await tablesIn(url)).map((table) => query(url, `SELECT * FROM ${table}`)),
    );
    assert.match(JSON.stringify(stored), /postgres:\/\/acp@127/);
    assert.doesNotMatch(JSON.stringify([run, resolved, typo, stored]), new RegExp(password));
  });

  it("says what is wrong with a password, and does not repeat it", async () => {
    const url = await newUrl();
    for (const [db, message] of [
      [url.replace(/:\w+@/, ":hunter2@"), /authentication failed/],
      [`${url.replace(/:\w+@/, "@")}&password=hunter2`, /authentication failed/],
    ]) {
      const error = await openOutbox({ db }).catch((thrown) => thrown);
      assert.match(error.message, message);
      assert.doesNotMatch(inspect(error, { depth: null }), /hunter2/);
    }
  });
});

describe("a postgres:// db, before any connection", () => {
  it("is refused if it is malformed, with no folder made and no password shown", async (t) => {
    const r = rig(t);
    const before = readdirSync(r.folder);
    const { code, stderr } = await r.cli(
      "send",
      "--key",
      "k",
      "hi",
      "--db",
      `postgress://u:hunter2@/d?host=${r.folder}`,
    );
    assert.deepEqual([code, /hunter2/.test(stderr), readdirSync(r.folder)], [2, false, before]);
    for (const rest of [
      "1/hunter2@/d?",
      "hunter2#@/d?",
      "hunter2@/d?schema=A;&",
      "hunter2@/d?pool_size=0&",
    ]) {
      const error = await openOutbox({ db: `postgres://u:${rest}host=${r.folder}` }).catch(
        (thrown) => thrown,
      );
      assert.deepEqual([error.code, /hunter2/.test(inspect(error))], ["bad-input", false]);
    }
  });

  it("is shown without its passwords", () => {
    for (const [url, shown] of [
      ["postgres://u:p@ss:w@h:5/d", "postgres://u@h:5/d"],
      ["postgresql://h:5/d?password=x&schema=s&sslpassword=y", "postgresql://h:5/d?schema=s"],
      ["postgres://u:p@/d?host=/run&p%61ssword=x", "postgres://u@/d?host=/run"],
      ["postgres://h/d?password=a@b", "postgres://h/d"],
      ["odd?name:a@b.db", "odd?name:a@b.db"],
    ]) {
      assert.equal(hidePasswords(url), shown);
    }
  });

  it("rules out keep-alive", async (t) => {
    const r = rig(t);
    await assert.rejects(r.open({ db: nowhere(r), keepAlive: true }), {
      code: "bad-input",
      message: /run serve/,
    });
  });

  it("says what to install when pg is missing, which a file outbox never notices", async (t) => {
    const r = rig(t);
    const hook = `export const resolve = (name, context, next) => next(name === "pg" ? "pg-is-not-installed" : name, context);`;
    writeFileSync(r.books.path("hook.mjs"), hook);
    writeFileSync(
      r.books.path("no-pg.mjs"),
      `(await import("node:module")).register("./hook.mjs", import.meta.url);`,
    );
    const send = (db) =>
      r.start(["send", "--key", "k", "hi", "--db", db], { node: ["--import", "./no-pg.mjs"] }).done;
    const [postgres, file] = await Promise.all([send(nowhere(r)), send("outbox.db")]);
    assert.match(postgres.stderr, /^error: .*npm install pg\n$/);
    assert.equal(file.code, 0);
  });
});
