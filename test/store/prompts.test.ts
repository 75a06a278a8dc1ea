import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { begin, withLastAttempt } from "../../src/core/change.js";
import { cancel, resolve } from "../../src/core/orders.js";
import { EXITED, send, submission } from "../core/subjects.js";
import { claimNext } from "./leases.js";
import {
  add,
  allKeys,
  change,
  complete,
  content,
  doubt,
  joinRun,
  keysOf,
  list,
  onEveryStore,
  parkFor,
  prompts,
  read,
  setHalt,
  timeline,
} from "./stores.js";

onEveryStore((open) => {
  test("a stored prompt is queued, with its content as given", async (t) => {
    const { store } = await open(t);
    const key = `"'%; 鍵 🔑`;
    const blocks = [{ type: "text", text: "nul \0, half \ud83d", _meta: { n: 1.5 } }, { type: "image" }];
    assert.deepEqual(await add(store, [submission(key, { content: blocks })]), [key]);
    assert.equal((await read(store, key)).prompt.state, "queued");
    assert.deepEqual(await content(store, key), blocks);
    assert.deepEqual(await timeline(store, key), [{ type: "stored", at: 1_000 }]);
  });

  test("the longest key and conversation are stored whole", async (t) => {
    const { store } = await open(t);
    const name = String.fromCharCode(
      ...Array.from(randomBytes(1_024), (byte, at) => 0x4e00 + byte * 64 + (at % 64)),
    );
    await add(store, [submission(name, { conversation: name })]);
    const { prompt, conversation } = await read(store, name);
    assert.deepEqual([prompt.key, conversation.name, await read(store, "\0")], [name, name, null]);
  });

  test("writes that are not awaited are applied in the order made", async (t) => {
    const { store } = await open(t);
    const keys = Array.from({ length: 12 }, (_, index) => `a${index}`);
    const said = (key) => (current) => ({ ...begin(current), events: [{ type: "action", id: key }] });
    await Promise.all(keys.flatMap((key) => [add(store, prompts(key)), change(store, "a0", said(key))]));
    assert.deepEqual(await allKeys(store), keys);
    assert.deepEqual(
      (await timeline(store, "a0")).slice(1).map(({ id }) => id),
      keys,
    );
  });

  test("an unknown key reads as nothing, and cannot be changed", async (t) => {
    const { store } = await open(t);
    assert.deepEqual(
      [await read(store, "x"), await content(store, "x"), await timeline(store, "x")],
      [null, null, []],
    );
    await assert.rejects(change(store, "x", cancel), { code: "unknown-key" });
  });

  test("a repeat stores nothing, in the same batch or after the prompt is done", async (t) => {
    const { store } = await open(t);
    assert.deepEqual(await add(store, prompts("a1", "a1")), ["a1"]);
    const done = await change(store, "a1", complete);
    assert.deepEqual(await add(store, prompts("a1", "b1")), ["b1"]);
    assert.deepEqual(await read(store, "a1"), done);
    assert.deepEqual(await allKeys(store), ["a1", "b1"]);
  });

  test("of two callers who race with one key, one stores it", async (t) => {
    const { store } = await open(t);
    const fresh = await Promise.all([add(store, prompts("a1")), add(store, prompts("a1"))]);
    assert.deepEqual(fresh.flat(), ["a1"]);
  });

  test("one bad prompt keeps its whole batch out", async (t) => {
    const { store } = await open(t);
    await add(store, [submission("a1", { conversation: "a", defaultCwd: "/one" })]);
    const before = await list(store, {}, 10);
    const correction = submission("a1", { conversation: "a", defaultCwd: "/two" });
    for (const [bad, code] of [
      [submission("a1", { fingerprint: "other" }), "key-conflict"],
      [submission("b1", { fingerprint: "other" }), "key-conflict"],
      [submission("a2", { conversation: "a", cwd: "/three" }), "bad-input"],
    ]) {
      await assert.rejects(add(store, [...prompts("b1"), correction, bad]), { code });
      assert.deepEqual(await list(store, {}, 10), before);
    }
    await add(store, [correction]);
    assert.equal((await read(store, "a1")).conversation.folder.path, "/two");
  });

  test("prompts are listed in the order stored, by state and by page, and counted", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("z1", "a1"));
    await add(store, prompts("m1", "a2"));
    await change(store, "a1", complete);
    const page = await list(store, {}, 3);
    assert.deepEqual(keysOf(page), ["z1", "a1", "m1"]);
    assert.deepEqual(keysOf(await list(store, { after: page[2].prompt.position }, 3)), ["a2"]);
    assert.deepEqual(keysOf(await list(store, { states: ["queued"] }, 2)), ["z1", "m1"]);
    assert.deepEqual(keysOf(await list(store, { states: ["completed", "queued"] }, 2)), ["z1", "a1"]);
    assert.deepEqual(await list(store, { states: [] }, 2), []);
    assert.deepEqual(await store.count(), { queued: 3, completed: 1 });
  });

  test("a change reads back as it was decided, with its time and its timeline", async (t) => {
    const { store, clock } = await open(t);
    await add(store, prompts("a1"));
    const expected = doubt(await read(store, "a1"));
    clock.now = 2_000;
    const written = await change(store, "a1", doubt);
    assert.deepEqual(written.prompt, { ...expected.prompt, updatedAt: 2_000 });
    assert.deepEqual(written.conversation, expected.conversation);
    assert.deepEqual(await read(store, "a1"), written);
    assert.deepEqual(await timeline(store, "a1"), [
      { type: "stored", at: 1_000 },
      { type: "state", state: "in-doubt", at: 2_000 },
    ]);
  });

  test("an answer is kept until a change replaces or removes it", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1"));
    await change(store, "a1", send);
    const textAfter = async (fields) => (await change(store, "a1", (s) => ({ ...begin(s), ...fields }))).text;
    assert.equal(await textAfter({ text: "so \0 far" }), "so \0 far");
    assert.equal(await textAfter({}), "so \0 far");
    assert.equal(await textAfter({ text: "" }), "");
    assert.equal(await textAfter({ text: null }), null);
  });

  test("of two orders that race, the second sees the first and leaves no trace", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1"));
    await change(store, "a1", doubt);
    const order = (resolution) => change(store, "a1", (current) => resolve(current, resolution));
    await Promise.all([order("done"), assert.rejects(order("resend"), { code: "wrong-state" })]);
    assert.equal((await read(store, "a1")).prompt.state, "completed");
    assert.equal((await timeline(store, "a1")).filter(({ type }) => type === "resolved").length, 1);
  });

  test("a conversation's exchanges are its own prompts that were tried, in order", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "b1", "a2", "a3"));
    for (const key of ["a1", "b1"]) await change(store, key, complete);
    await change(store, "a2", doubt);
    const exchanges = await (await claimNext(store, await joinRun(store))).lease.exchanges();
    assert.deepEqual(
      exchanges.map(({ content }) => content[0].text),
      ["text of a1", "text of a2"],
    );
  });

  test("only final prompts and those of a parked conversation are at rest", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "a2", "b1", "b2"));
    await change(store, "a1", complete);
    await change(store, "b1", parkFor(1));
    const atRest = await list(store, { keys: ["a1", "a2", "b1", "b2", "unknown"], only: "at-rest" });
    assert.deepEqual(keysOf(atRest).sort(), ["a1", "b1", "b2"]);
  });

  test("finds the cancels among the keys that it is given", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "b1", "c1"));
    for (const key of ["a1", "b1", "c1"]) await change(store, key, doubt);
    for (const key of ["b1", "c1"]) await change(store, key, cancel);
    const found = await list(store, { keys: ["a1", "b1", "unknown"] });
    assert.deepEqual(keysOf(found.filter(({ prompt }) => prompt.cancelRequested)), ["b1"]);
  });

  test("fields that the model gains later are kept", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1"));
    await change(store, "a1", ({ prompt, conversation }) => ({
      prompt: { ...prompt, later: 1, updatedAt: 1_000 },
      conversation: { ...conversation, later: 2 },
      events: [{ type: "later" }],
    }));
    const { prompt, conversation } = await read(store, "a1");
    assert.deepEqual(
      [prompt.later, conversation.later, (await timeline(store, "a1"))[1].type],
      [1, 2, "later"],
    );
  });

  test("updates of a setting that race each see the one before", async (t) => {
    const { store } = await open(t);
    await Promise.all([1, 2, 3].map(() => store.updateSetting("note", (value) => `${value ?? ""}x`)));
    assert.equal(await store.setting("note"), "xxx");
  });

  test("a prompt that was never sent is corrected in its place, also into another conversation", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "a2", "b1"));
    const content2 = [{ type: "text", text: "corrected" }];
    const line = submission("a1", { conversation: "b", fingerprint: "new", content: content2 });
    await assert.rejects(store.add([line]), { code: "key-conflict" });
    assert.deepEqual(await store.add([{ ...line, corrects: true }]), { fresh: [], corrected: ["a1"] });
    assert.deepEqual(await content(store, "a1"), content2);
    assert.deepEqual(keysOf(await list(store, { only: "heads" })), ["a1", "a2"]);
    assert.deepEqual(await store.add([line]), { fresh: [], corrected: [] });
    await change(store, "a1", doubt);
    await assert.rejects(store.add([{ ...line, fingerprint: "newer", corrects: true }]), {
      code: "key-conflict",
    });
  });

  test("a name is refused in a second Unicode form, in one batch or in two", async (t) => {
    const { store } = await open(t);
    const [one, two] = ["NFC", "NFD"].map((form) => "café".normalize(form));
    const refusal = { message: /another Unicode form/ };
    const lines = [submission("1", { conversation: two }), submission("2", { conversation: one })];
    await assert.rejects(store.add(lines), refusal);
    await store.add([lines[1], submission(two)]);
    await assert.rejects(store.add([lines[0]]), refusal);
    await assert.rejects(store.add([submission(one)]), refusal);
    assert.deepEqual(await add(store, [submission("3", { conversation: one }), submission(two)]), ["3"]);
  });

  test("a completed prompt is not done if every request of its turn was denied", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "b1", "c1"));
    await change(store, "a1", complete);
    await change(store, "b1", (current) => withLastAttempt(complete(current), { allDenied: true }));
    assert.deepEqual(keysOf(await list(store, { only: "not-done" })), ["b1", "c1"]);
  });

  test("a halt shows on queued prompts only, until it is cleared", async (t) => {
    const { store } = await open(t);
    await add(store, prompts("a1", "b1"));
    await change(store, "b1", doubt);
    await setHalt(store, EXITED);
    assert.deepEqual(
      (await list(store, {}, 2)).map(({ halt }) => halt),
      [EXITED, null],
    );
    await setHalt(store, null);
    assert.equal((await read(store, "a1")).halt, null);
  });
});
