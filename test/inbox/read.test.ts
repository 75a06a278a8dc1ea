import assert from "node:assert/strict";
import { test } from "node:test";
import { readInbox } from "../../src/inbox/read.js";
import { collect, firstError, line, outline, read } from "./reading.js";

test("yields nothing for an empty inbox", async () => {
  for (const inbox of ["", "\n", "\uFEFF", " \r\n\t\n", "[]", "[\n]\n", Buffer.from([0xff, 0xfe])]) {
    assert.deepEqual(await read(inbox), []);
  }
});

test("counts blank lines and every kind of line ending", async () => {
  const inbox = `${line("a")}\r\n\r\n${line("b")}\r${line("c")}\n\n${line("d")}`;
  assert.deepEqual(outline(await read(inbox, [1])), ["1 a", "3 b", "4 c", "6 d"]);
});

test("reads files of different forms that were joined", async () => {
  const inbox = `\uFEFF${line("a")}\n\uFEFF[${line("b")},]\n${line("c")}\uFEFF${line("d")},\n`;
  assert.deepEqual(outline(await read(inbox)), ["1 a", "2 b", "3 c", "3 d"]);
});

test("reads blocks that are typed at the margin as part of their entry", async () => {
  const inbox = '{"key": "a", "prompt": [\n{"type": "text", "text": "x"},\n{"type": "text", "text": "y"}\n]}';
  assert.deepEqual(outline(await read(inbox)), ["1 a"]);
});

test("yields an entry before it asks for more input, even after a cut line", async () => {
  for (const start of [
    `${line("a")}\n`,
    `${line("a")}\r`,
    `[${line("a")},\n`,
    `{"prompt":\n${line("a")}\n`,
  ]) {
    async function* live(): AsyncGenerator<Uint8Array> {
      yield Buffer.from(start);
      assert.fail("asked for more input");
    }
    for await (const item of readInbox(live())) if (item.type === "entry") break;
  }
});

test("keeps every digit of an integer key or conversation", async () => {
  const [item] = await read('{"Key":1200000000000000001,"conversation":1200000000000000002,"prompt":"Go"}');
  assert.ok(item?.type === "entry");
  assert.deepEqual([item.entry.key, item.entry.conversation], ["1200000000000000001", "1200000000000000002"]);
});

test("warns once of a priority that is a word", async () => {
  const inbox = ["High", "Low", "2"]
    .map((word) => `{"key":"a","prompt":"Go","Priority":"${word}"}`)
    .join("\n");
  assert.deepEqual(outline(await read(inbox)), ["1 warning", "1 a", "2 a", "3 a"]);
});

const BAD_LINES: [string, string | Buffer, RegExp][] = [
  ["a fraction as a key", '{"key":1.0,"prompt":"Go"}', /fraction or an exponent/],
  ["an exponent as a key", '{"key":1e3,"prompt":"Go"}', /fraction or an exponent/],
  ["a field given twice", '{"key":"x","k\\u0065y":"y","prompt":"Go"}', /"key" appears twice/],
  ["a block's field given twice", '{"key":"x","prompt":{"text":"a","text":"b"}}', /"text" appears twice/],
  ["an integer that would be rounded", '{"key":"x","prompt":{"n":9007199254740993}}', /send exactly/],
  [
    "a field given twice, with spaces",
    '{"key" : "x", "prompt": "a\\": b", "key"\t: "y"}',
    /"key" appears twice/,
  ],
  [
    "a fraction as a conversation, with spaces",
    '{"key": "x", "conversation" : -2.0, "prompt": "Go"}',
    /fraction/,
  ],
  ["a misspelt field", '{"key":"x","promt":"Go"}', /did you mean "prompt"/],
  ["single quotes", "{'key': 'x', 'prompt': 'Go'}", /double quotes/],
  ["a bare backslash", '{"key":"x","prompt":"C:\\work"}', /backslash/],
  ["a comma too many", '{"key":"x","prompt":"Go",}', /comma too many/],
  ["Windows-1252", Buffer.from(line("x", "désolé"), "latin1"), /not valid UTF-8/],
  ["NUL bytes", "\0\0\0", /NUL/],
  ["a comment", "# refunds", /no comments/],
  ["a Markdown fence", "```json", /Markdown fence/],
  ["a log line", "[INFO] started", /plain text/],
  ["deep nesting", `{"key":"x","prompt":${"[".repeat(1e5)}${"]".repeat(1e5)}}`, /64 levels/],
];

for (const [name, bad, message] of BAD_LINES) {
  test(`names the line with ${name}, and reads on`, async () => {
    const items = await read(
      Buffer.concat([`${line("a")}\n`, bad, `\n${line("b")}`].map((part) => Buffer.from(part))),
    );
    assert.deepEqual(outline(items), ["1 a", "2 error", "3 b"]);
    assert.match(firstError(items), message);
  });
}

test("gives plain text one error for each line", async () => {
  const items = await read('To do\n"Go {now}"\nGo\n  Refund it\n42\n');
  assert.deepEqual(outline(items), ["1 error", "2 error", "3 error", "4 error", "5 error"]);
  assert.match(firstError(items), /an inbox is JSON, or a table with a header/);
});

test("refuses broken UTF-16 and does not repair it", async () => {
  const half = Buffer.from(`{"key":"x","prompt":"\ud800!"}\n${line("b")}`, "utf16le");
  assert.deepEqual(outline(await read(half)), ["1 error", "2 b"]);
  assert.match(firstError(await read(Buffer.from(line("a"), "utf16le").subarray(0, -1))), /cut short/);
});

test("reads a prompt of 30 MB", async () => {
  const text = "x".repeat(30_000_000);
  const [item] = await read(line("a", text));
  assert.ok(item?.type === "entry" && item.entry.content[0]?.type === "text");
  assert.ok(item.entry.content[0].text === text);
});

test("refuses a line longer than a string can be, and reads on", async () => {
  async function* huge(): AsyncGenerator<Uint8Array> {
    yield Buffer.from('{"key":"x","prompt":"');
    const mebibyte = Buffer.alloc(1024 * 1024, "x");
    for (let count = 0; count < 600; count++) yield mebibyte;
    yield Buffer.from(`"}\n${line("b")}\n`);
  }
  const items = await collect(huge());
  assert.deepEqual(outline(items), ["1 error", "2 b"]);
  assert.match(firstError(items), /over 128 MiB/);
});

test("passes on a failure of the source", async () => {
  async function* failing(): AsyncGenerator<Uint8Array> {
    yield Buffer.from(line("a"));
    throw new Error("disk gone");
  }
  await assert.rejects(collect(failing()), /disk gone/);
});
