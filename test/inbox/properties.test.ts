import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { read } from "./reading.js";

const RUNS = { seed: 4711, numRuns: 300 };

const awkward = fc.constantFrom(...'"\\{}[],:\n\r\t \0\uFEFF\u2028\u0a0d\uFFFD😀', '"key":');
const text = fc.string({ unit: fc.oneof(awkward, fc.string({ unit: "binary", maxLength: 1 })) });
const name = fc.stringMatching(/^[a-z0-9é返"{\\-]{1,12}$/);
const content = fc.array(
  text.map((each) => ({ type: "text", text: `${each}!` })),
  { minLength: 1, maxLength: 3 },
);
const entry = fc.record(
  { key: name, conversation: fc.option(name), cwd: fc.option(name), content },
  { noNullPrototype: true },
);
const sizes = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });

const layout = fc.constantFrom<(values: object[]) => string>(
  (values) => values.map((value) => JSON.stringify(value)).join("\n"),
  (values) => values.map((value) => `${JSON.stringify(value)}\n\n`).join(""),
  (values) => values.map((value) => JSON.stringify(value, null, 2)).join("\n"),
  (values) => JSON.stringify(values),
  (values) => JSON.stringify(values, null, "\t"),
  (values) => JSON.stringify(values, null, 1).replace(/\n +/g, "\n"),
);
const encoding = fc.constantFrom<(inbox: string) => Buffer>(
  (inbox) => Buffer.from(inbox),
  (inbox) => Buffer.from(inbox, "utf16le"),
  (inbox) => Buffer.from(inbox, "utf16le").swap16(),
);
const form = fc.record({
  layout,
  encoding,
  newline: fc.constantFrom("\n", "\r\n", "\r"),
  mark: fc.constantFrom("", "\uFEFF"),
});

test("reads the same entries from any form, in any chunks", async () => {
  const property = fc.asyncProperty(
    fc.array(entry, { maxLength: 5 }),
    form,
    sizes,
    async (entries, as, cuts) => {
      const values = entries.map(({ content, ...rest }) => ({ ...rest, prompt: content }));
      const items = await read(as.encoding(as.mark + as.layout(values).replaceAll("\n", as.newline)), cuts);
      assert.deepEqual(
        items.map((item) => (item.type === "entry" ? item.entry : item)),
        entries,
      );
    },
  );
  await fc.assert(property, RUNS);
});

test("never throws on random bytes, and reports the same in any chunks", async () => {
  const scraps = fc.string({ unit: fc.oneof(awkward, fc.constantFrom("1", "/*", '"a"')), maxLength: 80 });
  const bytes = fc.oneof(fc.uint8Array({ maxLength: 300, size: "max" }), scraps);
  const property = fc.asyncProperty(bytes, sizes, async (inbox, cuts) => {
    assert.deepEqual(await read(inbox, cuts), await read(inbox));
  });
  await fc.assert(property, RUNS);
});
