import assert from "node:assert/strict";
import { Writable } from "node:stream";
import { it } from "node:test";
import { LineWriter } from "../../src/cli/line-writer.js";
import { until } from "../rig/rig.js";

it("gives a slow reader every line in order, in small writes, one at a time", async () => {
  const writes = [];
  const output = new Writable({
    write(chunk, _encoding, done) {
      writes.push({ text: chunk.toString(), waiting: this.writableLength - chunk.length });
      setImmediate(done);
    },
  });
  const writer = new LineWriter(output);
  for (let id = 0; id < 3_000; id++) {
    writer.write({ id });
    if (id % 700 === 0) await new Promise(setImmediate);
  }
  const expected = Array.from({ length: 3_000 }, (_, id) => `{"id":${id}}\n`).join("");
  const received = () => writes.map(({ text }) => text).join("");
  await until("all lines", () => received().length >= expected.length);
  assert.equal(received(), expected);
  assert.ok(writes.length < 100);
  assert.deepEqual(
    writes.filter(({ text, waiting }) => text.length > 600 || waiting > 0),
    [],
  );
});
