// `JSON.parse` takes any depth, and `JSON.stringify` does not. So depth is checked once, where a message comes in.
import { MAX_NESTING } from "./limits.js";

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
/** With this bit set, `[` is `{` and `]` is `}`. */
const CURLY = 0x20;
const OPENING = 0x7b;
const CLOSING = 0x7d;

/** Asked before parsing, since a line of brackets takes some fifty times its size to parse. */
export function isTextTooDeep(json: string): boolean {
  if (json.length <= 2 * MAX_NESTING) return false;
  let depth = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(json, at);
    else if ((code | CURLY) === CLOSING) depth--;
    else if ((code | CURLY) === OPENING && ++depth > MAX_NESTING) return true;
  }
  return false;
}

/** Also true of a value that contains itself. */
export function isTooDeep(value: unknown, room: number = MAX_NESTING): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (room === 0) return true;
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    if (isTooDeep(item, room - 1)) return true;
  }
  return false;
}

/** Where the string that opens at `start` closes, or the length of the text if it does not. */
export function closingQuote(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    if (!isEscaped(text, at)) return at;
  }
  return text.length;
}

export function isEscaped(text: string, at: number): boolean {
  let backslashes = 0;
  while (text.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
  return backslashes % 2 === 1;
}
