import assert from "node:assert/strict";
import { test } from "node:test";
import { cancel, resolve } from "../../src/core/orders.js";
import { end, refused, send } from "../core/subjects.js";
import { complete, doubt, joinRun, nextKey, onEveryStore, parkFor, prompts } from "./stores.js";

onEveryStore((open) => {
  async function running(t, ...keys) {
    const { store, clock } = await open(t);
    await store.addPrompts(prompts(...keys));
    return { store, clock, run: await joinRun(store) };
  }

  test("prompts are claimed in the order stored, across conversations", async (t) => {
    const keys = ["b1", "a1", "b2", "c1", "a2"];
    const { store, run } = await running(t, ...keys);
    for (const key of keys) {
      const { lease, view } = await store.claimNext(run, []);
      assert.equal(view.prompt.key, key);
      await store.change(key, lease, complete);
    }
    assert.deepEqual([await nextKey(store, run), await store.nextDue(run, [])], [null, null]);
  });

  test("a busy conversation gives no second prompt", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "b1");
    const [a, , b] = (await store.list(null, 0, 3)).map(({ conversation }) => conversation.id);
    assert.equal(await nextKey(store, run, [a]), "b1");
    assert.deepEqual([await nextKey(store, run, [a, b]), await store.nextDue(run, [a, b])], [null, null]);
  });

  test("a run that names its conversations claims no others", async (t) => {
    const { store, run } = await running(t, "a1", "b1", "b2");
    const b = (await store.read("b1")).conversation.id;
    assert.deepEqual([await store.claimNext(run, [], []), await store.nextDue(run, [], [])], [null, null]);
    for (const key of ["b1", "b2"]) {
      assert.equal((await store.head(b)).prompt.key, key);
      assert.equal(await store.nextDue(run, [], [b]), 0);
      const { lease, view } = await store.claimNext(run, [], [b]);
      assert.equal(view.prompt.key, key);
      await store.change(key, lease, complete);
    }
    assert.deepEqual([await store.head(b), await store.claimNext(run, [], [b])], [null, null]);
    assert.equal(await store.head("c:unknown"), null);
  });

  test("a cancelled prompt gives its place to the next", async (t) => {
    const { store, run } = await running(t, "a1", "a2");
    await store.change("a1", null, cancel);
    assert.equal(await nextKey(store, run), "a2");
  });

  test("an older prompt that is resent waits for the one in flight, then goes first", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "a3");
    await store.change("a1", null, (s) => end(send(s), refused({ transient: false })));
    await store.change("a2", null, send);
    await store.change("a1", null, (s) => resolve(s, "resend"));
    assert.equal(await nextKey(store, run), "a2");
    await store.change("a2", null, complete);
    assert.equal(await nextKey(store, run), "a1");
  });

  test("a held prompt blocks its own conversation, and no other, until it is resolved", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "b1");
    await store.change("a1", null, doubt);
    await store.change("a1", null, parkFor(run));
    await store.addPrompts(prompts("a3"));
    const heldKeys = async () => (await store.list(["queued"], 0, 9)).map(({ heldKey }) => heldKey);
    assert.deepEqual(await heldKeys(), ["a1", null, "a1"]);
    assert.equal(await nextKey(store, run), "b1");
    await store.change("b1", null, complete);
    assert.equal(await nextKey(store, run), null);
    await store.change("a1", null, (s) => resolve(s, "done"));
    assert.deepEqual([await nextKey(store, run), await heldKeys()], ["a2", [null, null]]);
  });

  test("a prompt in backoff holds up its conversation until it is due, and no other", async (t) => {
    const { store, clock, run } = await running(t, "a1", "a2", "b1");
    const { prompt } = await store.change("a1", null, (s) => end(send(s), refused()));
    clock.now = prompt.dueAt - 1;
    assert.equal(await nextKey(store, run), "b1");
    await store.change("b1", null, complete);
    assert.deepEqual([await nextKey(store, run), await store.nextDue(run, [])], [null, prompt.dueAt]);
    clock.now = prompt.dueAt;
    assert.equal(await nextKey(store, run), "a1");
  });

  test("a parked conversation is looked at again by a later run only", async (t) => {
    const { store, run: earlier } = await running(t, "a1");
    const parker = await joinRun(store);
    await store.change("a1", null, parkFor(parker));
    for (const run of [earlier, parker]) {
      assert.deepEqual([await nextKey(store, run), await store.nextDue(run, [])], [null, null]);
    }
    await store.evictRun(parker, false);
    assert.equal(await nextKey(store, await joinRun(store)), "a1");
  });

  test("parking ends with the prompt that it was for", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "a3");
    await store.change("a1", null, parkFor(run));
    await store.change("a2", null, cancel);
    assert.equal(await nextKey(store, run), null);
    await store.change("a1", null, cancel);
    assert.equal(await nextKey(store, run), "a3");
  });
});
