import assert from "node:assert/strict";
import { test } from "node:test";
import { refuse } from "../../src/core/attempts.js";
import { cancel } from "../../src/core/orders.js";
import { recordOf } from "../../src/core/record.js";
import { send, submission } from "../core/subjects.js";
import { complete, doubt, onEveryStore, prompts } from "./stores.js";

onEveryStore((open) => {
  test("prune drops content, answer and timeline, and keeps the outcome", async (t) => {
    const { store, clock } = await open(t);
    await store.addPrompts(prompts("a1"));
    const before = await store.change("a1", null, (s) => ({ ...complete(s), text: "the answer" }));
    assert.equal(await store.prune(clock.now), 1);
    assert.deepEqual(recordOf(await store.read("a1")), { ...recordOf(before), text: null });
    assert.deepEqual([await store.content("a1"), await store.timeline("a1")], [null, []]);
    assert.equal(await store.prune(clock.now), 0);
  });

  test("a pruned key is still known, so it is neither sent again nor reused", async (t) => {
    const { store, clock } = await open(t);
    await store.addPrompts(prompts("a1"));
    await store.change("a1", null, complete);
    await store.prune(clock.now);
    assert.deepEqual(await store.addPrompts(prompts("a1")), []);
    await assert.rejects(store.addPrompts([submission("a1", { fingerprint: "other" })]), {
      code: "key-conflict",
    });
  });

  test("prune keeps a cause, and drops what the agent said about it", async (t) => {
    const { store, clock } = await open(t);
    await store.addPrompts(prompts("a1"));
    await store.change("a1", null, (s) =>
      refuse(s, { cause: "too-large", detail: "private", stderr: ["private"] }),
    );
    await store.prune(clock.now);
    const view = await store.read("a1");
    assert.equal(view.prompt.failure.cause, "too-large");
    assert.doesNotMatch(JSON.stringify(view), /private/);
  });

  test("prune never touches a queued, in-flight or held prompt, however old", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1", "b1", "c1"));
    await store.change("b1", null, send);
    await store.change("c1", null, doubt);
    const before = await store.list(null, 0, 3);
    assert.equal(await store.prune(Number.MAX_SAFE_INTEGER), 0);
    assert.deepEqual(await store.list(null, 0, 3), before);
  });

  test("a prompt's age counts from its outcome, and a repeat does not renew it", async (t) => {
    const { store, clock } = await open(t);
    await store.addPrompts(prompts("a1"));
    clock.now = 5_000;
    await store.change("a1", null, cancel);
    clock.now = 9_000;
    await store.addPrompts(prompts("a1"));
    await store.change("a1", null, cancel);
    assert.deepEqual([await store.prune(4_999), await store.prune(5_000)], [0, 1]);
  });

  test("prune goes on past its first batch", async (t) => {
    const { store, clock } = await open(t);
    const keys = Array.from({ length: 1_001 }, (_, index) => `key-${index}`);
    await store.addPrompts(keys.map((key) => submission(key)));
    await Promise.all(keys.map((key) => store.change(key, null, cancel)));
    assert.equal(await store.prune(clock.now), keys.length);
  });
});
