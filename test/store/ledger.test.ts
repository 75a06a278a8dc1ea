import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { fence, release, UNSEEN_KEY } from "../../src/core/ledger.js";
import { openLedgerStore } from "../../src/store/open-store.js";
import { newUrl, skip } from "../postgres/cluster.js";
import { newPath } from "./stores.js";

const LOSS = { cause: "link-closed", detail: "stopped", mayGoOn: true };
const idOf = (key, sessionId = "s", caller = "") => ({ caller, sessionId, key });
const start =
  (log, owner = "one") =>
  (entry) => ({
    ...entry,
    state: "running",
    recording: { log, owner, fingerprint: "f", since: 1, whole: true },
  });
const finish = (entry) => ({ ...entry, state: "completed" });

for (const [name, newDb] of Object.entries({ SQLite: newPath, Postgres: newUrl })) {
  describe(`a ledger in ${name}`, { skip: name === "Postgres" && skip }, () => {
    async function open(t, db) {
      const store = await openLedgerStore(db ?? (await newDb()));
      t.after(() => store.close());
      return store;
    }

    test("keeps its id and its entries when it is opened again, and shares its id with no other", async (t) => {
      const db = await newDb();
      const first = await open(t, db);
      const fenced = first.change(idOf("k"), (entry) => fence(entry, 3));
      await first.close();
      const again = await open(t, db);
      assert.deepEqual([again.id, await again.read(idOf("k"))], [first.id, await fenced]);
      assert.notEqual((await open(t)).id, first.id);
    });

    test("scopes a key to its session and its caller, whatever characters they have", async (t) => {
      const store = await open(t);
      const ids = [
        idOf("k"),
        idOf("k", "s\0"),
        idOf("k", "s", "ada"),
        idOf("k", "", "s"),
        idOf("k", "鍵".repeat(5_000)),
      ];
      for (const [index, id] of ids.entries()) await store.change(id, (entry) => fence(entry, index + 1));
      for (const [index, id] of ids.entries()) assert.equal((await store.read(id)).attempt, index + 1);
      assert.deepEqual(await store.read(idOf("other")), UNSEEN_KEY);
    });

    test("lets one of several processes start a turn in a session", async (t) => {
      const db = await newDb();
      const stores = [await open(t, db), await open(t, db), await open(t, db)];
      await stores[0].change(idOf("elsewhere", "other"), start("x"));
      await Promise.all(stores.map((store) => store.read(idOf("k"))));
      const entries = await Promise.all(
        stores.map((store, at) =>
          store.change(idOf(`k${at}`), (entry, rivals) =>
            rivals.length > 0 ? entry : start(`${at}`)(entry),
          ),
        ),
      );
      assert.deepEqual(entries.map(({ state }) => state).sort(), ["absent", "absent", "running"]);
    });

    test("applies writes in the order made, awaited or not", async (t) => {
      const store = await open(t);
      await Promise.all([
        store.saveOwner({ id: "one", process: {}, processRecord: null }),
        store.change(idOf("k"), start("log")),
        store.append({ log: "log", from: 0, lines: ["0"] }),
        store.answer("log", 0, "yes"),
        store.change(idOf("k"), finish, { log: "log", from: 1, lines: ["1"] }),
        store.dropOwner("one", LOSS),
      ]);
      assert.equal((await store.read(idOf("k"))).state, "completed");
      assert.deepEqual(
        [await store.lines("log", 0), await store.answers("log"), await store.owners()],
        [["0", "1"], new Map(), []],
      );
    });

    test("gives a log in pages, and takes the same lines twice", async (t) => {
      const store = await open(t);
      const lines = [..."abcd"].map((letter) => JSON.stringify(letter.repeat(600_000)));
      await store.append({ log: "log", from: 0, lines: lines.slice(0, 2) });
      await store.append({ log: "log", from: 0, lines });
      assert.deepEqual(await store.lines("log", 0), lines.slice(0, 2));
      assert.deepEqual([await store.lines("log", 3), await store.lines("log", 4)], [lines.slice(3), []]);
    });

    test("keeps the first answer to a request, and drops the log of a prompt that was refused", async (t) => {
      const store = await open(t);
      await store.change(idOf("k"), start("log"), { log: "log", from: 0, lines: ["0"] });
      await Promise.all([store.answer("log", 0, { allow: "\0" }), store.answer("log", 0, "second")]);
      assert.deepEqual(
        [await store.answers("log"), await store.hasTurns("", "s")],
        [new Map([[0, { allow: "\0" }]]), true],
      );
      await store.change(idOf("k"), release);
      assert.deepEqual([await store.lines("log", 0), await store.hasTurns("", "s")], [[], false]);
    });

    test("binds a session's key once, unless told to replace it", async (t) => {
      const store = await open(t);
      const [one, two] = ["one", "two"].map((sessionId) => ({ fingerprint: "f", result: { sessionId } }));
      assert.deepEqual(await Promise.all([one, two].map((each) => store.bindSession("", "k", each, false))), [
        one,
        one,
      ]);
      await store.bindSession("", "k", two, true);
      assert.deepEqual([await store.session("", "k"), await store.session("ada", "k")], [two, null]);
    });

    test("interrupts the running turns of an owner that is dropped, and nobody else's", async (t) => {
      const store = await open(t);
      const owners = ["one", "two"].map((id) => ({
        id,
        process: { host: id, pid: 1, start: "1" },
        processRecord: [id],
      }));
      for (const owner of owners) {
        await store.saveOwner(owner);
        await store.change(idOf(owner.id), start(owner.id, owner.id));
      }
      await store.dropOwner("one", LOSS);
      const [one, two] = [await store.read(idOf("one")), await store.read(idOf("two"))];
      assert.deepEqual([one.state, one.loss, two.state], ["interrupted", LOSS, "running"]);
      assert.deepEqual(await store.owners(), [owners[1]]);
    });

    test("prunes the logs of ended turns, past its first batch, and keeps their keys", async (t) => {
      const store = await open(t);
      const keys = Array.from({ length: 201 }, (_, index) => `${index}`);
      const part = (log) => ({ log, from: 0, lines: ["0"] });
      await Promise.all(
        keys.map((key) => store.change(idOf(key, key), (entry) => finish(start(key)(entry)), part(key))),
      );
      await store.change(idOf("open"), start("open"), part("open"));
      await store.prune(0);
      assert.deepEqual(await store.lines("0", 0), ["0"]);
      await store.prune(Date.now());
      for (const key of keys) assert.equal((await store.read(idOf(key, key))).state, "pruned");
      assert.deepEqual(
        [await store.lines("0", 0), await store.lines("open", 0), await store.hasTurns("", "0")],
        [[], ["0"], true],
      );
    });
  });
}
