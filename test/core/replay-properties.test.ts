// Replays sessions as careless agents do. The texts are few, so that twins are common.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { findInReplay } from "../../src/core/replay.js";

const RUNS = { seed: 1, numRuns: 4_000 };
const ANSWER = { role: "agent", text: "Done.", messageId: null };

const texts = fc.constantFrom(
  ["yes"],
  ["yes\nplease"],
  ["yes", "please"],
  ["Refund order 4711 and tell the customer"],
);
const context = fc.constantFrom("", "", "<context/>", "\n<context/>\n");
const message = fc.record({
  texts,
  before: context,
  between: fc.constantFrom("", "\n", "\n<image/>\n"),
  after: context,
  chunkSize: fc.constantFrom(1_000, 1_000, 7, 2),
  /** A user message that nobody sent comes first. */
  stranger: fc.constantFrom(false, false, true),
});
const turn = fc.record({
  message,
  processState: fc.constantFrom("finished", "finished", "pruned", "cut", "cut and forgotten"),
});
const session = fc.record({ turns: fc.array(turn, { maxLength: 4 }), last: message, ids: fc.boolean() });

const blocksOf = ({ texts }) => texts.map((text) => ({ type: "text", text }));

function chunksOf({ texts, before, between, after, chunkSize, stranger }, messageId) {
  const pieces = (before + texts.join(between) + after).match(new RegExp(`.{1,${chunkSize}}`, "gs"));
  const chunks = pieces.map((text) => ({ role: "user", text, messageId }));
  return stranger ? [{ role: "user", text: "<reminder/>", messageId: null }, ANSWER, ...chunks] : chunks;
}

function find({ turns, last, ids }, delivered) {
  const history = turns.flatMap(({ message, processState }, index) => {
    if (processState === "cut and forgotten") return [];
    return [...chunksOf(message, ids ? `m${index}` : null), ...(processState === "cut" ? [] : [ANSWER])];
  });
  if (delivered) history.push(...chunksOf(last, ids ? "last" : null));
  const earlier = turns.map(({ message, processState }) => ({
    content: processState === "pruned" ? null : blocksOf(message),
    finished: !processState.startsWith("cut"),
    answer: null,
  }));
  return findInReplay(history, earlier, blocksOf(last));
}

test("a prompt that is in the replay is never called absent", () => {
  fc.assert(
    fc.property(session, (given) => assert.notEqual(find(given, true), "absent")),
    RUNS,
  );
});

test("an earlier twin is never taken for a prompt that is not in the replay", () => {
  fc.assert(
    fc.property(session, (given) => assert.notEqual(find(given, false), "present")),
    RUNS,
  );
});

test("a faithful replay of finished turns gives a clear finding however it is chunked, unless a reset could look the same", () => {
  const plain = (message) => ({ ...message, before: "", between: "", after: "", stranger: false });
  fc.assert(
    fc.property(session, fc.boolean(), ({ turns, last, ids }, delivered) => {
      const faithful = turns.map(({ message }) => ({ message: plain(message), processState: "finished" }));
      const finding = find({ turns: faithful, last: plain(last), ids }, delivered);
      const words = ({ texts }) => texts.join("").replace(/\s/g, "");
      const hasTwin = turns
        .map(({ message }) => words(message))
        .join("")
        .includes(words(last));
      if (delivered || !hasTwin) assert.equal(finding, delivered ? "present" : "absent");
      else assert.notEqual(finding, "present");
    }),
    RUNS,
  );
});
