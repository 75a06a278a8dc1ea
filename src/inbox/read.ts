import { hasCode } from "../core/errors.js";
import { type InboxEntry, parseEntry } from "./entry.js";
import { type Frame, Framer } from "./framer.js";
import { type Line, LineSplitter } from "./lines.js";

export type InboxItem =
  | { type: "entry"; line: number; entry: InboxEntry }
  | { type: "error"; line: number; message: string }
  | { type: "warning"; line: number; message: string };

/** Bounds what is remembered of an endless stream whose field names never repeat. */
const MAX_WARNINGS = 1000;

/**
 * Yields each entry as soon as its last line is complete, under the number of its first. Bad input is an
 * item, and reading goes on after it. Only a failure of the source itself is thrown.
 */
export async function* readInbox(source: AsyncIterable<Uint8Array>): AsyncGenerator<InboxItem> {
  const splitter = new LineSplitter();
  const framer = new Framer();
  const warned = new Set<string>();

  function* itemsIn(lines: Iterable<Line>): Generator<InboxItem> {
    for (const line of lines) {
      for (const frame of framer.push(line)) yield* itemsOf(frame, warned);
    }
  }

  for await (const chunk of source) yield* itemsIn(splitter.push(chunk));
  yield* itemsIn(splitter.end());
  for (const frame of framer.end()) yield* itemsOf(frame, warned);
}

function itemsOf(frame: Frame, warned: Set<string>): InboxItem[] {
  if (frame.type === "error") return [frame];
  const { line } = frame;
  const warnings: InboxItem[] = [];
  try {
    const entry = parseEntry(frame.value, (message) => {
      const identity = message.toLowerCase();
      if (warned.has(identity) || warned.size >= MAX_WARNINGS) return;
      warned.add(identity);
      warnings.push({ type: "warning", line, message });
    });
    return [...warnings, { type: "entry", line, entry }];
  } catch (error) {
    if (!hasCode(error, "bad-input")) throw error;
    return [{ type: "error", line, message: error.message }];
  }
}
