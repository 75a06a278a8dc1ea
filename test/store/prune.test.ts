import assert from "node:assert/strict";
import { test } from "node:test";
import { refuse } from "../../src/core/attempts.js";
import { cancel } from "../../src/core/orders.js";
import { recordOf } from "../../src/core/record.js";
import { send, submission } from "../core/subjects.js";
import {
  add,
  change,
  complete,
  content,
  doubt,
  list,
  onEveryStore,
  prompts,
  read,
  timeline,
} from "./stores.js";

onEveryStore((open) => {
  test("prune drops content, answer and timeline, and keeps the outcome", async (t) => {
    const { store, clock } = await open(t);
    await add(store, prompts("a1"));
    const before = await change(store, "a1", (s) => ({ ...complete(s), text: "the answer" }));
    assert.equal(await store.prune(clock.now), 1);
    assert.deepEqual(recordOf(await read(store, "a1")), { ...recordOf(before), text: null });
    assert.deepEqual([await content(store, "a1"), await timeline(store, "a1")], [null, []]);
    assert.equal(await store.prune(clock.now), 0);
  });

  test("a pruned key is still known, so it is neither sent again nor reused", async (t) => {
    const { store, clock } = await open(t);
    await add(store, prompts("a1"));
    await change(store, "a1", complete);
    await store.prune(clock.now);
    assert.deepEqual(await add(store, prompts("a1")), []);
    await assert.rejects(add(store, [submission("a1", { fingerprint: "other" })]), {
      code: "key-conflict",
    });
  });

  test("prune keeps a cause, and drops what the agent said about it", async (t) => {
    const { store, clock } = await open(t);
    await add(store, prompts("a1"));
    await change(store, "a1", (s) =>
      refuse(s, { cause: "too-large", detail: "private", stderr: ["private"] }),
    );
    await store.prune(clock.now);
    const view = await read(store, "a1");
    assert.equal(view.prompt.failure.cause, "too-large");
    assert.doesNotMatch(JSON.stringify(view), /private/);
  });

  test("prune never touches a queued, in-flight or held prompt, however old", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "b1", "c1"));
    await change(store, "b1", send);
    await change(store, "c1", doubt);
    const before = await list(store, {}, 3);
    assert.equal(await store.prune(Number.MAX_SAFE_INTEGER), 0);
    assert.deepEqual(await list(store, {}, 3), before);
  });

  test("a prompt's age counts from its outcome, and a repeat does not renew it", async (t) => {
    const { store, clock } = await open(t);
    await add(store, prompts("a1"));
    clock.now = 5_000;
    await change(store, "a1", cancel);
    clock.now = 9_000;
    await add(store, prompts("a1"));
    await change(store, "a1", cancel);
    assert.deepEqual([await store.prune(4_999), await store.prune(5_000)], [0, 1]);
  });

  test("prune goes on past its first batch", async (t) => {
    const { store, clock } = await open(t);
    const keys = Array.from({ length: 1_001 }, (_, index) => `key-${index}`);
    await add(
      store,
      keys.map((key) => submission(key)),
    );
    await Promise.all(keys.map((key) => change(store, key, cancel)));
    assert.equal(await store.prune(clock.now), keys.length);
  });
});
