import assert from "node:assert/strict";
import { it } from "node:test";
import { begin, withConversation, withFailure, withPrompt } from "../../src/core/change.js";
import { submission } from "../core/subjects.js";
import { change, keysOf, list, onEveryStore, setHalt } from "./stores.js";

const saying = (key, text, conversation = null) =>
  submission(key, { conversation, content: [{ type: "text", text }] });
const put = (store, key, state, cause) =>
  change(store, key, (current) => {
    const moved = withPrompt(begin(current), { state });
    return cause ? withFailure(moved, { cause, detail: "it broke" }) : moved;
  });

async function keysFound(store, search, offset = 0, limit = 50) {
  const { positions } = await store.browse().find({ words: [], ...search }, offset, limit);
  const keys = keysOf(await list(store, { positions }));
  assert.deepEqual(
    positions,
    positions.toSorted((a, b) => b - a),
  );
  return keys;
}

onEveryStore((open) => {
  it("finds words in keys, conversations and texts, in either case and as they are typed", async (t) => {
    const { store } = await open(t);
    await store.add([
      saying("Ticket-1", "Refund order 4711", "Ada"),
      saying("ticket-2", 'Say "ÉTÉ" in C:\\dir\nnow', "bob"),
      saying("three", "100% of [a-z]* (maybe?) 😀"),
    ]);
    for (const [words, expected] of [
      ["TICKET", ["Ticket-1", "ticket-2"]],
      ["ada", ["Ticket-1"]],
      ["4711 ticket refund", ["Ticket-1"]],
      ["4711 bob", []],
      ['"été"', ["ticket-2"]],
      ["c:\\dir", ["ticket-2"]],
      ["% [a-z]* (maybe?) 😀", ["three"]],
      ["_", []],
      ["r.fund", []],
      ["type", []],
      ["text", []],
      ["nnow", []],
      ["fingerprint", []],
      ["';--", []],
    ])
      assert.deepEqual(await keysFound(store, { words: words.split(" ") }), expected, words);
  });

  it("filters, counts and pages, the newest first", async (t) => {
    const { store, clock } = await open(t);
    await store.add(["a", "b", "c", "d", "e"].map((key) => saying(key, "x", key)));
    await put(store, "a", "completed", "timeout");
    clock.now = 5_000;
    await put(store, "b", "interrupted", "timeout");
    await change(store, "c", (current) =>
      withConversation(begin(current), { pauseReason: { cause: "session-lost", detail: "gone" } }),
    );
    await setHalt(store, { cause: "auth-required", detail: "log in" });
    assert.deepEqual(await keysFound(store, { cause: "timeout" }), ["b"]);
    assert.deepEqual(await keysFound(store, { cause: "session-lost" }), ["c"]);
    assert.deepEqual(await keysFound(store, { cause: "auth-required" }), ["d", "e"]);
    assert.deepEqual(await keysFound(store, { states: ["completed", "interrupted"], since: 2_000 }), ["b"]);
    assert.deepEqual(await keysFound(store, { conversationId: "c:d" }), ["d"]);
    assert.deepEqual(await keysFound(store, {}, 1, 2), ["c", "d"]);
    assert.deepEqual(await store.browse().find({ words: [], states: ["queued"] }, 3, 2), {
      total: 3,
      positions: [],
    });
  });

  it("counts completions and faults in spans of time, also a fault that was overcome", async (t) => {
    const { store, clock } = await open(t);
    await store.add(["a", "b", "c"].map((key) => saying(key, '"type":"failure"')));
    await put(store, "a", "completed", "timeout");
    clock.now = 2_000;
    await put(store, "b", "interrupted", "agent-exited");
    clock.now = 4_999;
    await put(store, "b", "completed");
    await put(store, "c", "completed");
    assert.deepEqual(await store.browse().activity({ from: 2_000, step: 1_000, count: 4 }), {
      completed: [0, 0, 2, 0],
      faults: [1, 0, 0, 0],
    });
  });
});
