import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { read } from "./reading.js";

const itemsOf = (text: string) => read(text, undefined, { name: "inbox.csv" });

describe("the header of a table", () => {
  for (const [what, second] of [
    ["one more column", "key,prompt,customer\nb,Refund 2,ada"],
    ["another order", "prompt,key\nRefund 2,b"],
    ["capitals", "Key,Prompt\nb,Refund 2"],
  ]) {
    it(`a second one with ${what} is refused, and hides no row`, async () => {
      const [first, header, ...rest] = await itemsOf(`key,prompt\na,Refund 1\n${second}\n`);
      assert.equal(first.entry.key, "a");
      assert.deepEqual([header.type, header.line, rest], ["error", 3, []]);
      assert.match(header.message, /another header/);
    });
  }

  it("may write traceparent in any case", async () => {
    const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
    const [{ entry }] = await itemsOf(`Key,Prompt,TraceParent\na,Refund 1,${traceparent}\n`);
    assert.deepEqual([entry.traceparent, entry.meta], [traceparent, undefined]);
  });
});

it("a template gives a long number exactly, also inside a field with a name of ours", async () => {
  const row = '{"key": {"id": 12345678901234567891}, "conversation": {"id": 1.10}, "prompt": "Go"}';
  const [{ entry }] = await read(row, undefined, { key: "{key.id}", conversation: "{conversation.id}" });
  assert.deepEqual([entry.key, entry.conversation], ["12345678901234567891", "1.10"]);
});
