import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { it } from "node:test";
import Database from "better-sqlite3";
import { serve } from "../../src/ledger/serve/serve.js";
import { parseAddress } from "../../src/rpc/address.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { rig } from "../rig/rig.js";

it("closes a ledger that opens and then cannot be read", async (t) => {
  const r = rig(t);
  const db = r.books.path("ledger.db");
  await (await openLedgerStore(db, assert.fail)).close();
  new Database(db).exec("INSERT INTO turn_owners VALUES ('damaged', '{')").close();
  const address = parseAddress(`unix:${r.books.path("agent.sock")}`);
  const options = { address, token: null, db, command: r.agent, retainMs: 1e9, idleMs: null, warn() {} };
  await assert.rejects(serve(options));
  // SQLite removes its log when the last connection closes.
  assert.equal(existsSync(`${db}-wal`), false);
});
