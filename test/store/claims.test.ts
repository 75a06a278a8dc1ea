import assert from "node:assert/strict";
import { test } from "node:test";
import { cancel, resolve } from "../../src/core/orders.js";
import { end, refused, send } from "../core/subjects.js";
import { claimNext } from "./leases.js";
import {
  add,
  change,
  complete,
  doubt,
  joinRun,
  keysOf,
  list,
  nextDue,
  nextKey,
  onEveryStore,
  parkFor,
  prompts,
  read,
} from "./stores.js";

onEveryStore((open) => {
  async function running(t, ...keys) {
    const { store, clock } = await open(t);
    await add(store, prompts(...keys));
    return { store, clock, run: await joinRun(store) };
  }

  test("prompts are claimed in the order stored, across conversations", async (t) => {
    const keys = ["b1", "a1", "b2", "c1", "a2"];
    const { store, run } = await running(t, ...keys);
    for (const key of keys) {
      const { lease, view } = await claimNext(store, run);
      assert.equal(view.prompt.key, key);
      await Promise.all([lease.change(key, complete), lease.save()]);
    }
    assert.deepEqual([await nextKey(store, run), await nextDue(store, run, [])], [null, null]);
  });

  test("a busy conversation gives no second prompt", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "b1");
    const [a, , b] = (await list(store, {}, 3)).map(({ conversation }) => conversation.id);
    assert.equal(await nextKey(store, run, [a]), "b1");
    assert.deepEqual([await nextKey(store, run, [a, b]), await nextDue(store, run, [a, b])], [null, null]);
  });

  test("a run that names its conversations claims no others", async (t) => {
    const { store, run } = await running(t, "a1", "b1", "b2");
    const headOf = async (conversationId) =>
      (await list(store, { conversationId, only: "heads" }))[0] ?? null;
    const b = (await read(store, "b1")).conversation.id;
    assert.deepEqual([await claimNext(store, run, []), await nextDue(store, run, [], [])], [null, null]);
    for (const key of ["b1", "b2"]) {
      assert.equal((await headOf(b)).prompt.key, key);
      assert.equal((await store.claim({ worker: run, limit: 9, except: [], among: [b] })).claims.length, 1);
      const { lease, view } = await claimNext(store, run, [b]);
      assert.equal(view.prompt.key, key);
      await Promise.all([lease.change(key, complete), lease.save()]);
    }
    assert.deepEqual([await headOf(b), await claimNext(store, run, [b])], [null, null]);
    assert.equal(await headOf("c:unknown"), null);
  });

  test("a cancelled prompt gives its place to the next", async (t) => {
    const { store, run } = await running(t, "a1", "a2");
    await change(store, "a1", cancel);
    assert.equal(await nextKey(store, run), "a2");
  });

  test("an older prompt that is resent waits for the one in flight, then goes first", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "a3");
    await change(store, "a1", (s) => end(send(s), refused({ transient: false })));
    await change(store, "a2", send);
    await change(store, "a1", (s) => resolve(s, "resend"));
    assert.equal(await nextKey(store, run), "a2");
    await change(store, "a2", complete);
    assert.equal(await nextKey(store, run), "a1");
  });

  test("a held prompt blocks its own conversation, and no other, until it is resolved", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "b1");
    await change(store, "a1", doubt);
    await change(store, "a1", parkFor(run));
    await add(store, prompts("a3"));
    const heldKeys = async () => (await list(store, { states: ["queued"] }, 9)).map(({ heldKey }) => heldKey);
    assert.deepEqual(await heldKeys(), ["a1", null, "a1"]);
    assert.equal(await nextKey(store, run), "b1");
    await change(store, "b1", complete);
    assert.equal(await nextKey(store, run), null);
    await change(store, "a1", (s) => resolve(s, "done"));
    assert.deepEqual([await nextKey(store, run), await heldKeys()], ["a2", [null, null]]);
  });

  test("a prompt in backoff holds up its conversation until it is due, and no other", async (t) => {
    const { store, clock, run } = await running(t, "a1", "a2", "b1");
    const { prompt } = await change(store, "a1", (s) => end(send(s), refused()));
    clock.now = prompt.dueAt - 1;
    assert.equal(await nextKey(store, run), "b1");
    await change(store, "b1", complete);
    assert.deepEqual([await nextKey(store, run), await nextDue(store, run, [])], [null, prompt.dueAt]);
    clock.now = prompt.dueAt;
    assert.equal(await nextKey(store, run), "a1");
  });

  test("a backoff does not grow when the clock goes back", async (t) => {
    const { store, clock, run } = await running(t, "a1");
    await change(store, "a1", (s) => end(send(s), refused()));
    assert.equal(await nextKey(store, run), null);
    clock.now -= 999;
    assert.equal(await nextKey(store, run), "a1");
  });

  test("a claim brings a conversation's next prompts, up to where another conversation waits", async (t) => {
    const { store, run } = await running(t, "a1", "b1", "a2", "b2", "c1", "a3");
    const { claims } = await store.claim({ worker: run, limit: 2, except: [] });
    assert.deepEqual(
      claims.map((claim) => keysOf(claim.prompts)),
      [
        ["a1", "a2"],
        ["b1", "b2"],
      ],
    );
    assert.deepEqual(claims[0].prompts[1].content, [{ type: "text", text: "text of a2" }]);
  });

  test("new work goes before what an earlier run has parked", async (t) => {
    const { store, run: earlier } = await running(t, "a1", "b1");
    await change(store, "a1", parkFor(earlier));
    const { claims } = await store.claim({ worker: await joinRun(store), limit: 2, except: [] });
    assert.deepEqual(
      claims.map((claim) => keysOf(claim.prompts)),
      [["b1"], ["a1"]],
    );
  });

  test("a parked conversation is looked at again by a later run only", async (t) => {
    const { store, run: earlier } = await running(t, "a1");
    const parker = await joinRun(store);
    await change(store, "a1", parkFor(parker));
    for (const run of [earlier, parker]) {
      assert.deepEqual([await nextKey(store, run), await nextDue(store, run, [])], [null, null]);
    }
    await store.evict(parker);
    assert.equal(await nextKey(store, await joinRun(store)), "a1");
  });

  test("parking ends with the prompt that it was for", async (t) => {
    const { store, run } = await running(t, "a1", "a2", "a3");
    await change(store, "a1", parkFor(run));
    await change(store, "a2", cancel);
    assert.equal(await nextKey(store, run), null);
    await change(store, "a1", cancel);
    assert.equal(await nextKey(store, run), "a3");
  });
});
