// The files in format-1/ were written by the first release. Never make them anew: every later one must open them.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { cluster, query, skip } from "../postgres/cluster.js";
import { rawClient, stdioOf, stopReasonOf } from "../rig/raw-client.js";
import { assertHas, rig } from "../rig/rig.js";

const stored = (name) => new URL(`format-1/${name}`, import.meta.url);
const RECORDS = JSON.parse(readFileSync(stored("records.json"), "utf8"));

let databases = 0;
const BACK_ENDS = {
  SQLite: {
    ledgerId: "fe08638ee1e8b7e2b3405d271fac8c9f",
    keys: { completed: "bb5707e6-56e6-48e0-a0ef-e275da51c68f", held: "dd7101f7-8b71-4cf4-98d6-1a30da1af9f3" },
    restore(r, kind) {
      copyFileSync(stored(`${kind}.db`), r.books.path("copy.db"));
      return r.books.path("copy.db");
    },
  },
  Postgres: {
    skip,
    ledgerId: "919738f5a8efb4f71fecf7709e684555",
    keys: { completed: "a33081a4-1e23-4c8a-80c5-e943893ebb47", held: "2105f805-a98c-4612-8f4b-478cd69f7bf7" },
    /** The dump has both schemas, under their default names. */
    async restore() {
      const name = `copy_${++databases}`;
      const { url } = await cluster();
      await query(url, `CREATE DATABASE ${name}`);
      const copy = new URL(`/${name}`, url).href;
      await query(copy, readFileSync(stored("postgres.sql"), "utf8"));
      return copy;
    },
  },
};

for (const [name, { skip, ledgerId, keys, restore }] of Object.entries(BACK_ENDS)) {
  describe(`format 1 on ${name}`, { skip }, () => {
    it("an outbox gives its records, prompts and journal", async (t) => {
      const r = rig(t);
      const db = await restore(r, "outbox");
      const records = await (await r.open({ db, agent: undefined })).list();
      assert.equal(records.length, RECORDS.length);
      for (const [at, record] of records.entries()) assertHas(record, RECORDS[at]);
      const [held] = (await r.cli("show", "held", "--db", db, "--format", "json")).lines();
      assert.deepEqual(held.prompt, [{ type: "text", text: "held" }]);
      assertHas(held.actions[0], { title: "run held", granted: true });
      assert.match(
        (await r.cli("status", "--db", db)).stdout,
        /^2 completed, 1 queued, 1 interrupted, 1 cancelled, 1 rejected\./,
      );
    });

    it("an outbox knows its keys, also a pruned one, and delivers what was open", async (t) => {
      const r = rig(t);
      const db = await restore(r, "outbox");
      await r.cli("resolve", "held", "--done", "--db", db);
      const inbox = RECORDS.map(({ key, conversation }) => ({ key, conversation, prompt: key }));
      const { blocked } = await r.run(inbox, "--db", db, "--retarget", "--on-session-lost", "new");
      assert.equal(blocked.state, "completed");
      assert.deepEqual(r.effects(), ["blocked"]);
      assert.equal((await r.run([{ key: "pruned", prompt: "other" }], "--db", db)).code, 2);
    });

    it("a ledger keeps its id and its states, and replays a turn without running it", async (t) => {
      const r = rig(t);
      r.script({ ledger: { db: await restore(r, "ledger"), retain: "36500d" } });
      const client = await rawClient(stdioOf(r));
      assert.equal(client.greeting.agentCapabilities._meta["acp-retry"].ledgerId, ledgerId);
      assert.equal(await client.status("session-4", keys.held), "interrupted");
      const repeat = { _meta: { "acp-retry": { key: keys.completed, attempt: 1 } } };
      assert.equal(stopReasonOf(await client.prompt("session-2", "completed", repeat)), "end_turn");
      assert.deepEqual([client.text(), r.sent()], ["Done: completed ✓", []]);
    });
  });
}
