import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { FrameReader, MAX_NOISE_LENGTH } from "../../src/rpc/frames.js";
import { MAX_LINE_BYTES } from "../../src/rpc/limits.js";
import { frame, Recorder } from "./recorder.js";

const A = JSON.stringify(frame("a", { text: 'braces }{ and "quotes" \\' }));
const B = JSON.stringify(frame("b"));

function read(text: string, sizes: readonly number[] = [64 * 1024]): Recorder {
  const heard = new Recorder();
  const reader = new FrameReader(heard);
  const bytes = Buffer.from(text);
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const size = sizes[turn % sizes.length] ?? 1;
    reader.push(bytes.subarray(at, at + size));
    at += size;
  }
  reader.end();
  return heard;
}

test("reads CRLF, blank lines and a last line without a newline, with no noise", () => {
  const heard = read(`${A}\r\n\r\n${B}`);
  assert.deepEqual(heard.order, ["a", "b"]);
  assert.deepEqual(heard.noises, []);
});

test("keeps a character whole that is split over chunks", () => {
  const message = frame("a", "né 日本 🙂");
  assert.deepEqual(read(JSON.stringify(message), [1]).messages, [message]);
});

test("yields the frames of a batch, and none of a batch that is logged", () => {
  assert.deepEqual(read(`[${A},7,${B}]\nsent [${A},${B}]`).order, ["a", "b"]);
});

test("finds a frame behind any banner on its line", () => {
  const banners = [
    "\x1b[2J\x1b]0;title\x07",
    "{",
    "}",
    "[",
    '"',
    "\\",
    '{"a":',
    '{"a":[',
    '{"a":"b',
    '{"a":1}',
  ];
  for (const banner of [...banners, "config {x} loaded", '{"jsonrpc":"2.0","method":"cut sho']) {
    const heard = read(`${banner}${A}\n`);
    assert.deepEqual(heard.messages, [JSON.parse(A)], banner);
    assert.deepEqual(heard.noises, [banner]);
  }
});

test("reads several frames on a line, with text in front of them", () => {
  const heard = read(`so {far ${A}${B} ${A}\n`);
  assert.deepEqual(heard.order, ["a", "b", "a"]);
  assert.deepEqual(heard.noises, ["so {far"]);
});

test("takes no quoted frame for a frame, whether or not the real one is ever sent", () => {
  const quotes = [
    `[debug] sending ${A}`,
    `2026-01-02T03:04:05Z DEBUG --> ${A}`,
    `level=debug frame=${A}`,
    `\x1b[90m[mcp]\x1b[0m${A}`,
    `\x1b[90m${A}\x1b[0m`,
    `wrote '${A}'`,
    `${A} (sent in 2 ms)`,
  ];
  const heard = read([B, ...quotes, B].join("\n"));
  assert.deepEqual(heard.order, ["b", "b"]);
  assert.deepEqual(heard.noises, quotes);
});

test("delivers each frame once when all are logged, from the first on, before or after", () => {
  const request = JSON.stringify({ ...frame("initialize"), id: 1 });
  for (const log of ["[debug] sending ", "sending... ", "sending"]) {
    for (const pair of [(text: string) => [log + text, text], (text: string) => [text, log + text]]) {
      const lines = [`received ${request}`, ...[B, A, A, B].flatMap(pair)];
      assert.deepEqual(read(lines.join("\n")).order, ["b", "a", "a", "b"], log);
    }
  }
});

test("finds a frame that progress output has run into, in mid-stream", () => {
  for (const progress of [
    "Loading...",
    "Loading... ",
    "42% ",
    "| working \r",
    "a \x1b[2K",
    "\x1b]0;title\x07",
  ])
    assert.deepEqual(read(`${B}\n${progress}${A}\n`).order, ["b", "a"], progress);
});

test("takes no log line for a frame, even one that holds or quotes a frame", () => {
  const lines = [
    '{"level":"info","id":1}',
    '{"jsonrpc":"1.0","id":1}',
    "null",
    JSON.stringify(B),
    `sent ${JSON.stringify(B)}`,
    `INFO {"sent":${JSON.stringify(B)}}`,
    `{"sent":${B}}`,
    `INFO {"at":1.5e3,"ok":true,"sent":${B}} (2 ms)`,
    `{"jsonrpc":"2.0","params":{"rawInput":${B},"title":"cut sho`,
  ];
  const heard = read(lines.join("\n"));
  assert.deepEqual(heard.messages, []);
  assert.deepEqual(heard.noises, lines);
});

// A reader that is quadratic in any of these would take hours.
test("reads a 30 MB line, alone or behind a banner", () => {
  const text = "x".repeat(30_000_000);
  const [one, two] = [1, 2].map((id) => JSON.stringify({ ...frame("big", text), id }));
  const heard = read(`${one}\nbanner {${two}\n`);
  assert.deepEqual(heard.order, ["big", "big"]);
  assert.ok(heard.messages.every((message) => message.params === text));
});

test("gets through megabytes of false starts, and cuts the noise short", () => {
  for (const unit of ["{", '{"', '{"a":', '{"a":["{', '{"a":1}']) {
    const heard = read(`${unit.repeat(300_000)}${B}\n`);
    assert.deepEqual(heard.order, ["b"], unit);
    assert.equal(heard.noises[0]?.length, MAX_NOISE_LENGTH);
  }
});

test("goes down once at a line past the limit, and reads nothing beyond the gap", () => {
  const heard = read(`${A}\n${"x".repeat(MAX_LINE_BYTES + 1)}\n${B}\n`);
  assert.deepEqual(heard.order, ["a", "down"]);
  assert.equal(heard.ends[0]?.cause, "too-large");
  assert.match(heard.ends[0]?.detail ?? "", /64 MiB/);
});

test("delivers exactly the frames sent, under any chunking and any noise", () => {
  const scrap = fc.constantFrom(
    "{",
    "}",
    "[",
    "]",
    '"',
    "\\",
    ":",
    ",",
    '{"k":',
    '{"k":1}',
    "\x1b[1m",
    "\r",
    "é",
  );
  const noise = fc.array(fc.oneof(scrap, scrap, fc.string({ maxLength: 3 }))).map((parts) => parts.join(""));
  const sent = fc.jsonValue({ stringUnit: "grapheme" }).map((params) => JSON.stringify(frame("m", params)));
  // A banner in front of every frame, as from an agent whose prompt or title is printed before each write.
  const banner = noise.map((text) => `>${text}`);
  const piece = fc.tuple(banner, sent, fc.constantFrom("\n", "\r\n", " \n", "\nlog\n"));
  const sizes = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });
  fc.assert(
    fc.property(fc.array(piece), sizes, (pieces, chunking) => {
      assert.deepEqual(
        read(pieces.flat().join(""), chunking).messages,
        pieces.map(([, text]) => JSON.parse(text)),
      );
    }),
    { seed: 18, numRuns: 300 },
  );
});

test("gives a frame's own text with it, and none for the frames of a batch", () => {
  const texts: unknown[] = [];
  const reader = new FrameReader({ message: (_, text) => texts.push(text), noise() {}, down() {} });
  reader.push(Buffer.from(`ready${B}\n${A}\r\n[${B}]\n`));
  assert.deepEqual(texts, [B, A, undefined]);
});
