import assert from "node:assert/strict";
import { test } from "node:test";
import { submissionOf } from "../../src/delivery/submission.js";

const ENTRY = {
  key: "a",
  conversation: "ada",
  cwd: "reports",
  content: [
    { type: "text", text: "Refund order 4711, café", _meta: { b: [2, 1], a: null, Z: true, 10: 0, 9: 0 } },
  ],
};

const printOf = (fields = {}, defaultCwd = null) =>
  submissionOf({ ...ENTRY, ...fields }, defaultCwd, "").fingerprint;

// Never update this value: with another, a rerun of any old inbox would fail with key-conflict.
test("a prompt has the fingerprint that existing outboxes store for it", () => {
  assert.equal(printOf(), "b8c119680e9f313c8ac52ea45faf3c50510d233320bad6fad4d791c34b24d34e");
});

test("the key, the cwd option and the order of fields do not change a fingerprint", () => {
  const content = ENTRY.content.map((block) => Object.fromEntries(Object.entries(block).reverse()));
  assert.equal(printOf({ key: "b", content }, "/elsewhere"), printOf());
});

test("the conversation, the cwd, the text and the order of blocks each change a fingerprint", () => {
  const blocks = (...texts) => ({ content: texts.map((text) => ({ type: "text", text })) });
  const variants = [
    {},
    { conversation: null },
    { cwd: null },
    blocks("a"),
    blocks("a "),
    blocks("a", "b"),
    blocks("b", "a"),
  ];
  assert.equal(new Set(variants.map((fields) => printOf(fields))).size, variants.length);
});
