import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { begin } from "../../src/core/change.js";
import { cancel, resolve } from "../../src/core/orders.js";
import { EXITED, send, submission } from "../core/subjects.js";
import { allKeys, complete, doubt, keysOf, onEveryStore, parkFor, prompts } from "./stores.js";

onEveryStore((open) => {
  test("a stored prompt is queued, with its content as given", async (t) => {
    const { store } = await open(t);
    const key = `"'%; 鍵 🔑`;
    const content = [{ type: "text", text: "nul \0, half \ud83d", _meta: { n: 1.5 } }, { type: "image" }];
    assert.deepEqual(await store.addPrompts([submission(key, { content })]), [key]);
    assert.equal((await store.read(key)).prompt.state, "queued");
    assert.deepEqual(await store.content(key), content);
    assert.deepEqual(await store.timeline(key), [{ type: "stored", at: 1_000 }]);
  });

  test("the longest key and conversation are stored whole", async (t) => {
    const { store } = await open(t);
    const name = String.fromCharCode(
      ...Array.from(randomBytes(1_024), (byte, at) => 0x4e00 + byte * 64 + (at % 64)),
    );
    await store.addPrompts([submission(name, { conversation: name })]);
    const { prompt, conversation } = await store.read(name);
    assert.deepEqual([prompt.key, conversation.name, await store.read("\0")], [name, name, null]);
  });

  test("writes that are not awaited are applied in the order made", async (t) => {
    const { store } = await open(t);
    const keys = Array.from({ length: 12 }, (_, index) => `a${index}`);
    const said = (key) => (current) => ({ ...begin(current), events: [{ type: "action", id: key }] });
    await Promise.all(
      keys.flatMap((key) => [store.addPrompts(prompts(key)), store.change("a0", null, said(key))]),
    );
    assert.deepEqual(await allKeys(store), keys);
    assert.deepEqual(
      (await store.timeline("a0")).slice(1).map(({ id }) => id),
      keys,
    );
  });

  test("an unknown key reads as nothing, and cannot be changed", async (t) => {
    const { store } = await open(t);
    assert.deepEqual(
      [await store.read("x"), await store.content("x"), await store.timeline("x")],
      [null, null, []],
    );
    await assert.rejects(store.change("x", null, cancel), { code: "unknown-key" });
  });

  test("a repeat stores nothing, in the same batch or after the prompt is done", async (t) => {
    const { store } = await open(t);
    assert.deepEqual(await store.addPrompts(prompts("a1", "a1")), ["a1"]);
    const done = await store.change("a1", null, complete);
    assert.deepEqual(await store.addPrompts(prompts("a1", "b1")), ["b1"]);
    assert.deepEqual(await store.read("a1"), done);
    assert.deepEqual(await allKeys(store), ["a1", "b1"]);
  });

  test("of two callers who race with one key, one stores it", async (t) => {
    const { store } = await open(t);
    const fresh = await Promise.all([store.addPrompts(prompts("a1")), store.addPrompts(prompts("a1"))]);
    assert.deepEqual(fresh.flat(), ["a1"]);
  });

  test("one bad prompt keeps its whole batch out", async (t) => {
    const { store } = await open(t);
    await store.addPrompts([submission("a1", { conversation: "a", defaultCwd: "/one" })]);
    const before = await store.list(null, 0, 10);
    const correction = submission("a1", { conversation: "a", defaultCwd: "/two" });
    for (const [bad, code] of [
      [submission("a1", { fingerprint: "other" }), "key-conflict"],
      [submission("b1", { fingerprint: "other" }), "key-conflict"],
      [submission("a2", { conversation: "a", cwd: "/three" }), "bad-input"],
    ]) {
      await assert.rejects(store.addPrompts([...prompts("b1"), correction, bad]), { code });
      assert.deepEqual(await store.list(null, 0, 10), before);
    }
    await store.addPrompts([correction]);
    assert.equal((await store.read("a1")).conversation.folder.path, "/two");
  });

  test("prompts are listed in the order stored, by state and by page, and counted", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("z1", "a1"));
    await store.addPrompts(prompts("m1", "a2"));
    await store.change("a1", null, complete);
    const page = await store.list(null, 0, 3);
    assert.deepEqual(keysOf(page), ["z1", "a1", "m1"]);
    assert.deepEqual(keysOf(await store.list(null, page[2].prompt.position, 3)), ["a2"]);
    assert.deepEqual(keysOf(await store.list(["queued"], 0, 2)), ["z1", "m1"]);
    assert.deepEqual(keysOf(await store.list(["completed", "queued"], 0, 2)), ["z1", "a1"]);
    assert.deepEqual(await store.list([], 0, 2), []);
    assert.deepEqual(await store.count(), { queued: 3, completed: 1 });
  });

  test("a change reads back as it was decided, with its time and its timeline", async (t) => {
    const { store, clock } = await open(t);
    await store.addPrompts(prompts("a1"));
    const expected = doubt(await store.read("a1"));
    clock.now = 2_000;
    const written = await store.change("a1", null, doubt);
    assert.deepEqual(written.prompt, { ...expected.prompt, updatedAt: 2_000 });
    assert.deepEqual(written.conversation, expected.conversation);
    assert.deepEqual(await store.read("a1"), written);
    assert.deepEqual(await store.timeline("a1"), [
      { type: "stored", at: 1_000 },
      { type: "state", state: "in-doubt", at: 2_000 },
    ]);
  });

  test("an answer is kept until a change replaces or removes it", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1"));
    await store.change("a1", null, send);
    const textAfter = async (fields) =>
      (await store.change("a1", null, (s) => ({ ...begin(s), ...fields }))).text;
    assert.equal(await textAfter({ text: "so \0 far" }), "so \0 far");
    assert.equal(await textAfter({}), "so \0 far");
    assert.equal(await textAfter({ text: "" }), "");
    assert.equal(await textAfter({ text: null }), null);
  });

  test("of two orders that race, the second sees the first and leaves no trace", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1"));
    await store.change("a1", null, doubt);
    const order = (resolution) => store.change("a1", null, (current) => resolve(current, resolution));
    await Promise.all([order("done"), assert.rejects(order("resend"), { code: "wrong-state" })]);
    assert.equal((await store.read("a1")).prompt.state, "completed");
    assert.equal((await store.timeline("a1")).filter(({ type }) => type === "resolved").length, 1);
  });

  test("a conversation's exchanges are its own prompts that were tried, in order", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1", "b1", "a2", "a3"));
    for (const key of ["a1", "b1"]) await store.change(key, null, complete);
    const { conversation } = await store.change("a2", null, doubt);
    const exchanges = await store.exchanges(conversation.id);
    assert.deepEqual(
      exchanges.map(({ content }) => content[0].text),
      ["text of a1", "text of a2"],
    );
  });

  test("only final prompts and those of a parked conversation are at rest", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1", "a2", "b1", "b2"));
    await store.change("a1", null, complete);
    await store.change("b1", null, parkFor(1));
    const atRest = await store.readAtRest(["a1", "a2", "b1", "b2", "unknown"]);
    assert.deepEqual(keysOf(atRest).sort(), ["a1", "b1", "b2"]);
  });

  test("finds the cancels among the keys that it is given", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1", "b1", "c1"));
    for (const key of ["a1", "b1", "c1"]) await store.change(key, null, doubt);
    for (const key of ["b1", "c1"]) await store.change(key, null, cancel);
    assert.deepEqual(await store.cancelsAmong(["a1", "b1", "unknown"]), ["b1"]);
  });

  test("a halt shows on queued prompts only, until it is cleared", async (t) => {
    const { store } = await open(t);
    await store.addPrompts(prompts("a1", "b1"));
    await store.change("b1", null, doubt);
    await store.setHalt(EXITED);
    assert.deepEqual(
      (await store.list(null, 0, 2)).map(({ halt }) => halt),
      [EXITED, null],
    );
    await store.setHalt(null);
    assert.equal((await store.read("a1")).halt, null);
  });
});
