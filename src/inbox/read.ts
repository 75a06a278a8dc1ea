// Reads an inbox in three steps: bytes to lines (lines.ts), lines to JSON values (layout.ts, json.ts), and
// values to entries (entry.ts). Only the last step gives a meaning to the fields.
import { hasCode } from "../core/errors.js";
import { type InboxEntry, parseEntry } from "./entry.js";
import { EntryFinder, type Found } from "./layout.js";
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
  const finder = new EntryFinder();
  const warned = new Set<string>();

  function* itemsIn(lines: Iterable<Line>): Generator<InboxItem> {
    for (const line of lines) {
      for (const found of finder.push(line)) yield* itemsOf(found, warned);
    }
  }

  for await (const chunk of source) {
    for (const item of itemsIn(splitter.push(chunk))) yield item;
  }
  yield* itemsIn(splitter.end());
  for (const found of finder.end()) yield* itemsOf(found, warned);
}

function itemsOf(found: Found, warned: Set<string>): InboxItem[] {
  if (found.type === "error") return [found];
  const { line } = found;
  const warnings: InboxItem[] = [];
  try {
    const entry = parseEntry(found.value, (message) => {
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
