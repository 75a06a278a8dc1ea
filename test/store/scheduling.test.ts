import assert from "node:assert/strict";
import { it } from "node:test";
import { submission } from "../core/subjects.js";
import { joinRun, nextKey, onEveryStore, read } from "./stores.js";

onEveryStore((open) => {
  it("claims by priority, and tells when a prompt that waits for its time is due", async (t) => {
    const { store, clock } = await open(t);
    const meta = { id: "007", note: "\0" };
    await store.add([
      submission("low", { conversation: null }),
      submission("later", { conversation: null, priority: 9, runAt: 5_000 }),
      submission("high", { conversation: null, priority: 1, meta }),
    ]);
    const scheduled = await store.list({ only: "scheduled" }, 3);
    assert.deepEqual(
      scheduled.map(({ view }) => view.prompt.key),
      ["later"],
    );
    const worker = await joinRun(store);
    assert.equal(await nextKey(store, worker), "high");
    const { claims, nextDue, isScheduled } = await store.claim({ worker, limit: 3, except: [] });
    assert.deepEqual([claims.length, nextDue, isScheduled], [2, 5_000, true]);
    clock.now = 5_000;
    assert.equal(await nextKey(store, worker), "later");
    assert.deepEqual((await read(store, "high"))?.prompt.meta, meta);
  });

  it("passes over the conversations in folders that are full", async (t) => {
    const { store } = await open(t);
    const folders = { nowhere: null, one: "/one", two: "/two" };
    await store.add(
      Object.entries(folders).map(([key, cwd]) =>
        submission(key, { conversation: null, cwd, defaultCwd: null }),
      ),
    );
    const worker = await joinRun(store);
    const keysExcept = async (...exceptFolders: (string | null)[]) =>
      (await store.claim({ worker, limit: 9, except: [], exceptFolders })).claims.map(
        ({ prompts }) => prompts[0]?.prompt.key,
      );
    assert.deepEqual(await keysExcept("/one"), ["nowhere", "two"]);
    assert.deepEqual(await keysExcept("/two", null), ["one"]);
  });
});
