import assert from "node:assert/strict";
import { test } from "node:test";
import { firstError, keys, line, outline, read } from "./reading.js";

const BLOCK = { type: "text", text: 'Say "désolé" {返金} \\' };
const NESTED = { key: "nested", prompt: "Never send this" };
const RICH = { key: 17, prompt: [BLOCK, BLOCK], parent: NESTED, related: [NESTED, NESTED] };

test("names a line that is cut at any byte, and reads the next", async () => {
  const whole = Buffer.from(JSON.stringify(RICH));
  for (let cut = 1; cut < whole.length; cut++) {
    const start = Buffer.concat([Buffer.from(`${line("a")}\n`), whole.subarray(0, cut)]);
    assert.deepEqual(outline(await read(start)), ["1 a", "2 error"], `cut at ${cut}`);
    const items = await read(Buffer.concat([start, Buffer.from(`\n${line("b")}\n`)]));
    assert.deepEqual(outline(items), ["1 a", "2 error", "3 b"], `cut at ${cut}`);
    assert.match(firstError(items), /cut short/);
  }
});

test("reads the entry after a pretty-printed one that is cut anywhere", async () => {
  const whole = JSON.stringify(RICH, null, 2);
  for (const next of [line("b"), JSON.stringify({ key: "b", prompt: "Go" }, null, 2)]) {
    for (let cut = 1; cut < whole.length; cut++) {
      const items = await read(`${whole.slice(0, cut)}\n${next}\n`);
      assert.deepEqual(keys(items), ["b"], `cut at ${cut}`);
      assert.match(firstError(items), /cut short/);
    }
  }
});

test("refuses an array that is cut anywhere", async () => {
  for (const indent of [0, 2]) {
    const whole = JSON.stringify([RICH, RICH], null, indent);
    for (let cut = 1; cut < whole.length; cut++) {
      assert.match(firstError(await read(whole.slice(0, cut))), /cut short/, `cut at ${cut}`);
    }
  }
});

test("never takes a nested object for an entry, whichever character is lost or added", async () => {
  const pretty = JSON.stringify(RICH, null, 2);
  const typed = `{"key": "x",\n  "related": [\n    ${JSON.stringify(NESTED)}\n  ]\n}`;
  for (const whole of [JSON.stringify(RICH), pretty, typed]) {
    for (let at = 0; at < whole.length; at++) {
      const [before, after] = [whole.slice(0, at), whole.slice(at)];
      for (const broken of [before + after.slice(1), ...[...'"}]x'].map((char) => before + char + after)]) {
        const found = keys(await read(`${broken}\n${line("b")}\n`));
        assert.ok(!found.includes("nested"), broken);
        assert.equal(found.at(-1), "b", broken);
      }
    }
  }
});

test("keeps a nested object inside a broken entry that has no indentation", async () => {
  const inbox = `{\n"key": "x,\n"related": [\n${JSON.stringify(NESTED)}\n]\n}\n${line("b")}`;
  assert.deepEqual(keys(await read(inbox)), ["b"]);
});

test("reports each bad line in a row", async () => {
  const inbox = `{"key":\n{"key": "x", "pro\nRefund it\n{"key": "y",\nRefund it\n${line("b")}`;
  assert.deepEqual(outline(await read(inbox)), [
    "1 error",
    "2 error",
    "3 error",
    "4 error",
    "5 error",
    "6 b",
  ]);
});

test("reports an indented entry that it will not trust below a cut line", async () => {
  for (const cut of ['{"key": "x", "pro', '{"key": "x",', '{"key":']) {
    const items = await read(`${cut}\n  ${line("a")}\n${line("b")}`);
    assert.deepEqual(outline(items), ["1 error", "2 error", "3 b"], cut);
  }
});

test("names the very line of a fault in a pretty-printed array, and reads its other entries", async () => {
  for (const fault of ['"prompt" "Go"', '"prompt": "Go', '"prompt": "é"']) {
    const inbox = `[\n  {\n    "key": "x",\n\n    ${fault}\n  },\n  ${line("b")}\n]`;
    assert.deepEqual(outline(await read(Buffer.from(inbox, "latin1"))), ["5 error", "7 b"], fault);
  }
});
