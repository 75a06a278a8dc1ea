import { closingQuote } from "../rpc/nesting.js";
import { MAX_DEPTH, MAX_LINE_BYTES, MIB } from "./limits.js";

/** The entry's own braces are one level more than its prompt has. */
const MAX_BRACKETS = MAX_DEPTH + 1;

const OPEN_STRING =
  "the line is cut short: it ends inside a string (a quote is missing, or a line break is not written as \\n)";
const TOO_DEEP = `the entry is nested more than ${MAX_DEPTH} levels deep`;
const TOO_LONG = `the entry is over ${MAX_LINE_BYTES / MIB} MiB`;

export function mentionsKey(text: string): boolean {
  return /"\s*key\s*"\s*:/i.test(text);
}

/** An entry whose closing brace has not come yet. It follows brackets and strings, and parses nothing. */
export class OpenEntry {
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
