// Finds where each entry begins and ends, in any layout: JSON Lines, an array, or pretty-printed objects.
//
// A JSON parser cannot do this part. It stops at the first fault, while `run -` must name a broken entry and
// go on, without waiting for more input and without taking an object inside that entry for a new one. So
// brackets say where a good entry ends, and indentation says where reading resumes after a broken one.
import { closingQuote } from "../rpc/nesting.js";
import { type Parsed, parseJson } from "./json.js";
import { MAX_DEPTH, MAX_LINE_BYTES, MIB } from "./limits.js";
import type { Line } from "./lines.js";
import { EXAMPLE, quote } from "./refusal.js";

/** The JSON value of one entry, with whatever fields it has, or why there is none. */
export type Found =
  { type: "value"; line: number; value: unknown } | { type: "error"; line: number; message: string };

/** The entry's own braces are one level more than its prompt has. */
const MAX_BRACKETS = MAX_DEPTH + 1;

const CUT_ENTRY = "the entry is cut short: it has no closing }";
const CUT_ARRAY = "the array is cut short: it has no closing ]";
const OPEN_STRING =
  "the line is cut short: it ends inside a string (a quote is missing, or a line break is not written as \\n)";
const INSIDE_BROKEN = "the line was not read, since it seems to be part of the broken entry above it";
const AFTER_BROKEN = "the rest of the line, after a broken entry, was not read";
const TOO_DEEP = `the entry is nested more than ${MAX_DEPTH} levels deep`;
const TOO_LONG = `the entry is over ${MAX_LINE_BYTES / MIB} MiB`;

export class EntryFinder {
  #entry: OpenEntry | null = null;
  #array: { line: number; margin: number } | null = null;
  /** The indentation of the last broken entry. Lines that are indented further belong to it. */
  #brokenMargin = Number.POSITIVE_INFINITY;
  #lastLine = 0;
  #found: Found[] = [];

  /** Yields as it goes, since one line may hold an array of a million entries. */
  *push(line: Line): Generator<Found> {
    const indent = line.text.search(/\S/);
    if (indent !== -1) this.#lastLine = line.number;
    if (indent !== -1 && this.#entry?.isInterruptedBy(line.text, indent)) {
      this.#abandonEntry(this.#entry);
      yield* this.#take();
    }
    // A line with a fault is still read for its brackets, but no entry that touches it can be trusted.
    if (line.fault !== null) this.#entry?.markBroken();
    let at = this.#beginLine(line, indent);
    do {
      if (at < line.text.length) at = this.#readBetweenEntries(line, indent, at);
      for (const found of this.#take()) if (line.fault === null) yield found;
    } while (at < line.text.length);
    if (line.fault === null) return;
    this.#entry?.markBroken();
    yield { type: "error", line: line.number, message: line.fault };
  }

  end(): Found[] {
    if (this.#entry !== null) this.#abandonEntry(this.#entry);
    else if (this.#array !== null) this.#refuse(this.#lastLine, CUT_ARRAY);
    return this.#take();
  }

  /** Reads what belongs to the entry above. Like the two methods below, it returns where to go on in the line. */
  #beginLine(line: Line, indent: number): number {
    const entry = this.#entry;
    if (indent === -1) {
      // A blank line is kept, so that a syntax error further down is counted to the right line.
      entry?.read("", 0);
      return line.text.length;
    }
    if (entry === null) {
      if (indent <= this.#brokenMargin || !/[{[]/.test(line.text.charAt(indent))) return indent;
      this.#refuse(line.number, INSIDE_BROKEN);
      return line.text.length;
    }
    const rest = line.text.slice(indent);
    entry.noteLayout(line.text, indent);
    if (!entry.hasBody && (entry.broken || !/^["{}[\],]/.test(rest))) {
      // Text below a line that was cut short is a bad line in its own right.
      this.#abandonEntry(entry);
      return indent;
    }
    // Should the layout have misled us, an entry must still not vanish without a word.
    if (rest.startsWith("{") && mentionsKey(rest)) {
      if (entry.broken) this.#refuse(line.number, INSIDE_BROKEN);
      else entry.lookalikes.push(line.number);
    }
    return this.#readEntry(entry, line, indent);
  }

  #readBetweenEntries(line: Line, indent: number, at: number): number {
    const char = line.text.charAt(at);
    if (char === "{") {
      this.#brokenMargin = Number.POSITIVE_INFINITY;
      this.#entry = new OpenEntry(line.number, indent);
      return this.#readEntry(this.#entry, line, at);
    }
    if (char === "[" && (this.#array === null || (at === indent && indent <= this.#array.margin))) {
      if (this.#array !== null) this.#refuse(this.#array.line, CUT_ARRAY);
      this.#brokenMargin = Number.POSITIVE_INFINITY;
      this.#array = { line: line.number, margin: indent };
    } else if (char === "]" && this.#array !== null) {
      this.#array = null;
    } else if (!isSeparator(char, at === indent && this.#array === null)) {
      this.#giveUpLine(line, indent);
      this.#refuse(line.number, describeStray(line.text.slice(at)));
      return line.text.length;
    }
    return at + 1;
  }

  #readEntry(entry: OpenEntry, line: Line, start: number): number {
    const { end, fault } = entry.read(line.text, start);
    if (fault !== null && !entry.broken) {
      entry.markBroken();
      this.#refuse(line.number, fault);
    }
    if (end === null) {
      if (entry.broken && this.#array?.line === line.number) this.#array = null;
      return line.text.length;
    }
    this.#entry = null;
    const text = entry.text();
    const parsed: Parsed | null = text === null ? null : parseJson(text);
    if (parsed?.type === "value") {
      this.#found.push({ type: "value", line: entry.line, value: parsed.value });
      return end;
    }
    if (parsed !== null) this.#refuse(entry.line + parsed.lineOffset, parsed.message);
    if (parsed?.type === "refused") return end;
    // The brace that seemed to close it may be a wrong one, with a nested object still to come.
    this.#giveUpLine(line, entry.margin);
    const rest = line.text.slice(end);
    if (/\]\s*$/.test(rest)) this.#array = null;
    if (mentionsKey(rest)) this.#refuse(line.number, AFTER_BROKEN);
    return line.text.length;
  }

  #abandonEntry(entry: OpenEntry): void {
    this.#entry = null;
    this.#brokenMargin = entry.margin;
    if (!entry.broken) this.#refuse(entry.line, CUT_ENTRY);
    for (const number of entry.lookalikes) this.#refuse(number, INSIDE_BROKEN);
  }

  #giveUpLine(line: Line, margin: number): void {
    // "[INFO] started" opens no array.
    if (this.#array?.line === line.number) this.#array = null;
    // A stray line at the edge of an array, such as a comment, says nothing about its indented entries.
    if (this.#array !== null && margin <= this.#array.margin) return;
    this.#brokenMargin = Math.min(this.#brokenMargin, margin);
  }

  #refuse(line: number, message: string): void {
    this.#found.push({ type: "error", line, message });
  }

  #take(): Found[] {
    const found = this.#found;
    this.#found = [];
    return found;
  }
}

/** An entry whose closing brace has not come yet. It follows brackets and strings, and parses nothing. */
class OpenEntry {
  readonly line: number;
  /** The indentation of the line on which it began. */
  readonly margin: number;
  /** Its lines that could have been entries of their own. They are named if it never closes. */
  readonly lookalikes: number[] = [];
  /** How the fields below its first line are set, once there are any. */
  #body: "none" | "indented" | "flush" = "none";
  /** Null once it is broken. It is still followed, so that nothing inside it passes for an entry. */
  #lines: string[] | null = [];
  #size = 0;
  #depth = 0;
  readonly #brackets: string[] = [];
  #lastToken = "";

  constructor(line: number, margin: number) {
    this.line = line;
    this.margin = margin;
  }

  get broken(): boolean {
    return this.#lines === null;
  }

  get hasBody(): boolean {
    return this.#body !== "none";
  }

  text(): string | null {
    return this.#lines?.join("\n") ?? null;
  }

  markBroken(): void {
    this.#lines = null;
  }

  /**
   * Whether this line begins something new, so that the entry was cut short. Grammar cannot tell: after
   * a cut at `"prompt":`, the next entry is a good value. Waiting would stall a live stream, so the
   * layout decides.
   */
  isInterruptedBy(text: string, indent: number): boolean {
    if (indent > this.margin) return false;
    const first = text[indent];
    if (first === "]") return this.broken && indent < this.margin;
    if (first !== "{" && first !== "[") return false;
    if (!this.#awaitsValue()) return true;
    if (this.#body === "flush") return false;
    return mentionsKey(text) || (first === "{" && !/"type"\s*:/.test(text));
  }

  noteLayout(text: string, indent: number): void {
    if (this.#body !== "none") return;
    if (indent > this.margin) this.#body = "indented";
    else if (/^"[^"]*"\s*:/.test(text.slice(indent))) this.#body = "flush";
  }

  /** Reads on from `start`. `end` is just past the closing brace, or null if it is not on this line. */
  read(text: string, start: number): { end: number | null; fault: string | null } {
    let fault: string | null = null;
    let at = start;
    for (let closed = false; at < text.length && !closed; at++) {
      const char = text.charAt(at);
      if (char === " " || char === "\t") continue;
      this.#lastToken = char;
      if (char === '"') {
        at = closingQuote(text, at);
        if (at === text.length) fault ??= OPEN_STRING;
      } else if (char === "{" || char === "[") {
        if (this.#depth < MAX_BRACKETS) this.#brackets[this.#depth] = char;
        else fault ??= TOO_DEEP;
        this.#depth++;
      } else if (char === "}" || char === "]") {
        closed = --this.#depth === 0;
      }
    }
    this.#size += at - start + 1;
    if (this.#size > MAX_LINE_BYTES) fault ??= TOO_LONG;
    this.#lines?.push(text.slice(start, at));
    return { end: this.#depth === 0 ? at : null, fault };
  }

  #awaitsValue(): boolean {
    if (this.#lastToken === ",") return this.#brackets[this.#depth - 1] === "[";
    return this.#lastToken === ":" || this.#lastToken === "[";
  }
}

/** A comma too many or too few between entries changes no meaning. One that opens a line may be CSV. */
function isSeparator(char: string, opensLine: boolean): boolean {
  return char === "," ? !opensLine : /\s/.test(char);
}

function mentionsKey(text: string): boolean {
  return /"\s*key\s*"\s*:/i.test(text);
}

function describeStray(text: string): string {
  const found = `expected a JSON object such as ${EXAMPLE}, but found ${quote(text)}`;
  if (/^(#|\/\/|\/\*)/.test(text)) return `${found}: JSON has no comments`;
  if (text.startsWith("```")) return `${found}: remove the Markdown fence`;
  if (/^([[\]}]|"[^"]*"\s*:)/.test(text)) return `${found}: check the brackets before it`;
  return `${found}: an inbox is JSON, or a table with a header (.csv or .tsv), and not plain text`;
}
