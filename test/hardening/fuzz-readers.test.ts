// Good input, damaged byte by byte. test/process and test/inbox have the properties of good input.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { type InboxEntry, parseEntry } from "../../src/inbox/entry.js";
import { FrameReader } from "../../src/rpc/frames.js";
import { MAX_NESTING } from "../../src/rpc/limits.js";
import { isTextTooDeep, isTooDeep } from "../../src/rpc/nesting.js";
import { keys, line, read } from "../inbox/reading.js";
import { Recorder } from "../process/recorder.js";
import { runs, spoiler } from "./mutants.js";
import { agentSamples, text } from "./samples.js";

const scrap = fc.oneof(
  fc.constantFrom(...'{}[]",:\\ \r\n\0', "", "[".repeat(600), '{"key":').map((each) => Buffer.from(each)),
  fc.uint8Array({ maxLength: 3 }),
);
const damage = fc.array(fc.tuple(fc.noBias(fc.nat(9999)), fc.nat(40), scrap), { minLength: 1, maxLength: 4 });
const size = fc.integer({ min: 1, max: 300 });

function damaged(good, edits) {
  return edits.reduce((bytes, [place, dropped, added]) => {
    const at = place % (bytes.length + 1);
    return Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + dropped)]);
  }, Buffer.from(good));
}

function frames(bytes, step) {
  const heard = new Recorder();
  const reader = new FrameReader(heard);
  for (let at = 0; at < bytes.length; at += step) reader.push(bytes.subarray(at, at + step));
  reader.end();
  return heard;
}

test("a damaged line costs no frame of another line, in any chunks, unless the link goes down", () => {
  const [before, after] = ["before", "after"].map((method) => ({ jsonrpc: "2.0", method }));
  const property = fc.property(fc.constantFrom(...agentSamples("s")), damage, size, (frame, edits, step) => {
    const bytes = Buffer.concat([
      Buffer.from(`${JSON.stringify(before)}\n`),
      damaged(JSON.stringify(frame), edits),
      Buffer.from(`\n${JSON.stringify(after)}\n`),
    ]);
    const { messages, ends } = frames(bytes, step);
    assert.deepEqual(messages, frames(bytes, bytes.length).messages);
    assert.deepEqual(messages[0], before);
    assert.equal(messages.at(-1).method === "after", ends.length === 0);
    assert.ok(messages.length <= 3);
  });
  fc.assert(property, runs(1000));
});

test("a message is too deep as text exactly when it is too deep as a value", () => {
  const levels = fc.integer({ min: MAX_NESTING - 4, max: MAX_NESTING + 1 });
  const brackets = fc.string({ unit: fc.constantFrom(...'[]{}"\\') });
  const property = fc.property(levels, fc.jsonValue({ maxDepth: 3 }), brackets, (depth, core, name) => {
    let value = core;
    for (let level = 0; level < depth; level++) value = level % 9 ? [value] : { [name]: value };
    assert.equal(isTextTooDeep(JSON.stringify(value)), isTooDeep(value));
  });
  fc.assert(property, runs(200));
});

test("a damaged inbox gives no line's prompt twice, and loses no other line without an error", async () => {
  const entry = { key: "hurt", conversation: "c", prompt: [text("a {b} \\"), text("é")] };
  const property = fc.asyncProperty(fc.constantFrom(0, 2), damage, size, async (indent, edits, step) => {
    const middle = damaged(JSON.stringify(entry, null, indent), edits);
    const items = await read(
      Buffer.concat([Buffer.from(`${line("before")}\n`), middle, Buffer.from(`\n${line("after")}\n`)]),
      [step],
    );
    const found = keys(items);
    assert.equal(found[0], "before");
    assert.deepEqual(found, [...new Set(found)]);
    assert.ok(found.includes("after") || items.some(({ type }) => type === "error"));
  });
  await fc.assert(property, runs(1000));
});

test("an entry with fields of any type is refused as bad input, or is taken whole", () => {
  const blocks = [text("a"), { type: "resource", resource: { uri: "u", text: "t" } }];
  const property = fc.property(spoiler, (spoil) => {
    const given = spoil({ key: "k", conversation: "c", cwd: "d", prompt: blocks });
    let entry: InboxEntry;
    try {
      entry = parseEntry(given, () => {});
    } catch (error) {
      return assert.equal(error.code, "bad-input");
    }
    assert.deepEqual(entry.content, typeof given.prompt === "string" ? [text(given.prompt)] : given.prompt);
  });
  fc.assert(property, runs(1000));
});
