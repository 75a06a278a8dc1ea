import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { describe, it } from "node:test";
import { AgentCard } from "@a2a-js/sdk";
import Database from "better-sqlite3";
import { a2aTarget, withDeduplication } from "../../src/api/a2a.js";
import { assertHas, deliver, prompts, rig } from "../rig/rig.js";
import { LEDGER, stage } from "./stage.js";

describe("a server in production", { concurrency: 4 }, () => {
  for (const version of ["1.0", "0.3"]) {
    it(`of version ${version} with a ledger hears of the extensions that the user names`, async (t) => {
      const extensions = [{ uri: "urn:other", required: true }];
      const r = await stage(t, {}, { ledger: LEDGER, extensions, version });
      const target = a2aTarget(r.server.url, { headers: { "A2A-Extensions": "urn:other" } });
      assertHas((await deliver(await r.open({ target }), prompts("a1"))).a1, { state: "completed" });
    });
  }

  it("is followed through six short outages, while its task moves on between them", async (t) => {
    let reads = 0;
    // Of every six reads of the task, the last three fail.
    const wrap = (handler) =>
      Object.assign(Object.create(handler), {
        async getTask(...call) {
          const task = await handler.getTask(...call);
          const read = reads++;
          if (read === 36) r.mark("mended");
          if (read >= 36) return task;
          if (read % 6 >= 3) throw new Error("The task store is down");
          return { ...task, status: { ...task.status, timestamp: new Date(read).toISOString() } };
        },
      });
    const r = await stage(t, { a1: [["save", "await:mended", "act", "say"]] }, { streaming: false, wrap });
    const { a1 } = await deliver(await r.open(), prompts("a1"));
    assertHas(a1, { state: "completed", attempts: 1, text: "did a1" });
  });

  it("gets no next message while the task of a dropped prompt still works", async (t) => {
    const r = await stage(t, { a1: [["save", "await:go", "act", "say"]] });
    const outbox = await r.open({ idleTimeout: 1 });
    await deliver(outbox, prompts("a1"));
    await outbox.resolve("a1", "drop");
    assertHas((await deliver(outbox, prompts("a2"))).a2, { state: "queued", cause: "timeout" });
    await outbox.close();
    r.mark("go");
    assertHas(await (await r.open()).settled("a2"), { state: "completed" });
    assert.deepEqual(r.effects(), ["a1", "a2"]);
  });

  it("closes a ledger that it has opened and cannot write to", async (t) => {
    const db = rig(t).books.path(LEDGER);
    const inner = { getAgentCard: async () => AgentCard.fromJSON({}) };
    await (await withDeduplication(inner, { db })).close();
    new Database(db)
      .exec("CREATE TRIGGER refuse BEFORE INSERT ON turn_owners BEGIN SELECT RAISE(ABORT, 'no room'); END")
      .close();
    await assert.rejects(withDeduplication(inner, { db }), /no room/);
    // SQLite removes it with the last connection.
    assert.equal(existsSync(`${db}-wal`), false);
  });
});
