import { type Parsed, parseJson } from "./json.js";
import type { Line } from "./lines.js";
import { mentionsKey, OpenEntry } from "./open-entry.js";
import { EXAMPLE, quote } from "./refusal.js";

/** The JSON value of one entry, or why there is none. */
export type Frame =
  { type: "value"; line: number; value: unknown } | { type: "error"; line: number; message: string };

const CUT_ENTRY = "the entry is cut short: it has no closing }";
const CUT_ARRAY = "the array is cut short: it has no closing ]";
const INSIDE_BROKEN = "the line was not read, since it seems to be part of the broken entry above it";

/** Finds the entries in a run of lines, in any layout, and finds its feet again after a broken one. */
export class Framer {
  #entry: OpenEntry | null = null;
  #array: { line: number; margin: number } | null = null;
  /** The margin of the last thing that was broken. Its brackets prove nothing, so what is indented is its own. */
  #brokenMargin = Number.POSITIVE_INFINITY;
  #lastLine = 0;

  *push(line: Line): Generator<Frame> {
    const indent = line.text.search(/\S/);
    if (indent !== -1) {
      if (this.#entry?.isInterruptedBy(line.text, indent)) yield* this.#abandonEntry();
      this.#lastLine = line.number;
    }
    if (line.fault === null) {
      yield* this.#read(line, indent);
      return;
    }
    // The line is still read for its brackets, but no entry that touches it can be trusted.
    this.#entry?.markBroken();
    for (const _ of this.#read(line, indent));
    this.#entry?.markBroken();
    yield error(line.number, line.fault);
  }

  *end(): Generator<Frame> {
    if (this.#entry !== null) yield* this.#abandonEntry();
    else if (this.#array !== null) yield error(this.#lastLine, CUT_ARRAY);
  }

  *#read(line: Line, indent: number): Generator<Frame> {
    if (indent === -1) {
      // Kept, so that a syntax error further down is counted to the right line.
      this.#entry?.read("", 0);
      return;
    }
    let at: number | null = indent;
    if (this.#entry !== null) {
      at = yield* this.#continueEntry(this.#entry, line, indent);
    } else if (indent > this.#brokenMargin && /[{[]/.test(line.text.charAt(indent))) {
      yield error(line.number, INSIDE_BROKEN);
      return;
    }
    while (at !== null && at < line.text.length) at = yield* this.#step(line, indent, at);
  }

  /** Takes one thing from between entries. Returns where to go on, or null if the line is used up. */
  *#step(line: Line, indent: number, at: number): Generator<Frame, number | null> {
    const char = line.text.charAt(at);
    if (char === "{") {
      this.#brokenMargin = Number.POSITIVE_INFINITY;
      this.#entry = new OpenEntry(line.number, indent);
      return yield* this.#readEntry(this.#entry, line, at);
    }
    if (char === "[" && (this.#array === null || (at === indent && indent <= this.#array.margin))) {
      if (this.#array !== null) yield error(this.#array.line, CUT_ARRAY);
      this.#brokenMargin = Number.POSITIVE_INFINITY;
      this.#array = { line: line.number, margin: indent };
    } else if (char === "]" && this.#array !== null) {
      this.#array = null;
    } else if (!isSeparator(char, at === indent && this.#array === null)) {
      this.#giveUpLine(line, indent);
      yield error(line.number, describeStray(line.text.slice(at)));
      return null;
    }
    return at + 1;
  }

  *#continueEntry(entry: OpenEntry, line: Line, indent: number): Generator<Frame, number | null> {
    const rest = line.text.slice(indent);
    entry.noteLayout(line.text, indent);
    if (!entry.hasBody && (entry.broken || !/^["{}[\],]/.test(rest))) {
      // Text below a line that was cut short is a bad line in its own right.
      yield* this.#abandonEntry();
      return indent;
    }
    // Should the layout have misled us, an entry must still not vanish without a word.
    if (looksLikeEntry(rest)) {
      if (entry.broken) yield error(line.number, INSIDE_BROKEN);
      else entry.lookalikes.push(line.number);
    }
    return yield* this.#readEntry(entry, line, indent);
  }

  *#readEntry(entry: OpenEntry, line: Line, start: number): Generator<Frame, number | null> {
    const { end, fault } = entry.read(line.text, start);
    if (fault !== null && !entry.broken) {
      entry.markBroken();
      yield error(line.number, fault);
    }
    if (end === null) {
      if (entry.broken && this.#array?.line === line.number) this.#array = null;
      return null;
    }
    this.#entry = null;
    const text = entry.text();
    const parsed: Parsed | null = text === null ? null : parseJson(text);
    if (parsed?.type === "value") {
      yield { type: "value", line: entry.line, value: parsed.value };
      return end;
    }
    if (parsed !== null) yield error(entry.line + parsed.lineOffset, parsed.message);
    if (parsed?.type === "refused") return end;
    // The brace that seemed to close it may be a wrong one, with a nested object still to come.
    this.#giveUpLine(line, entry.margin);
    const rest = line.text.slice(end);
    if (/\]\s*$/.test(rest)) this.#array = null;
    if (mentionsKey(rest))
      yield error(line.number, "the rest of the line, after a broken entry, was not read");
    return null;
  }

  *#abandonEntry(): Generator<Frame> {
    const entry = this.#entry;
    if (entry === null) return;
    this.#entry = null;
    this.#brokenMargin = entry.margin;
    if (!entry.broken) yield error(entry.line, CUT_ENTRY);
    for (const number of entry.lookalikes) yield error(number, INSIDE_BROKEN);
  }

  #giveUpLine(line: Line, margin: number): void {
    // "[INFO] started" opens no array.
    if (this.#array?.line === line.number) this.#array = null;
    // A stray line at the edge of an array, such as a comment, says nothing about its indented entries.
    if (this.#array !== null && margin <= this.#array.margin) return;
    this.#brokenMargin = Math.min(this.#brokenMargin, margin);
  }
}

function error(line: number, message: string): Frame {
  return { type: "error", line, message };
}

/** A comma too many or too few between entries changes no meaning. One that opens a line may be CSV. */
function isSeparator(char: string, opensLine: boolean): boolean {
  return char === "," ? !opensLine : /\s/.test(char);
}

function looksLikeEntry(text: string): boolean {
  return text.startsWith("{") && mentionsKey(text);
}

function describeStray(text: string): string {
  const found = `expected a JSON object such as ${EXAMPLE}, but found ${quote(text)}`;
  if (/^(#|\/\/|\/\*)/.test(text)) return `${found}: JSON has no comments`;
  if (text.startsWith("```")) return `${found}: remove the Markdown fence`;
  if (/^([[\]}]|"[^"]*"\s*:)/.test(text)) return `${found}: check the brackets before it`;
  return `${found}: an inbox is JSON Lines, not CSV or plain text`;
}
