import { MAX_NESTING } from "./limits.js";
import { closingQuote } from "./nesting.js";

export interface Span {
  readonly start: number;
  readonly end: number;
}

interface Scan {
  readonly span: Span | null;
  /** Where the search goes on. At most one string is read twice, which keeps the search linear. */
  readonly resume: number;
}

const LITERAL_CHARACTERS = "0123456789+-.Etruefalsn";
const BLANKS = " \t\r";

/**
 * Finds the outermost stretches of a line that have the shape of a JSON object, among any other text.
 * What is nested in one is not reported on its own: a log record that holds a frame is no frame.
 */
export function* embeddedJson(line: string): Generator<Span> {
  // In a quoted copy the first quote is escaped, so it never opens a stretch.
  const opening = /\{[ \t\r]*"/g;
  for (let match = opening.exec(line); match !== null; match = opening.exec(line)) {
    const { span, resume } = scanObject(line, match.index);
    if (span !== null) yield span;
    opening.lastIndex = resume;
  }
}

/**
 * Follows an object until it closes or stops looking like JSON. A banner that was cut short swallows
 * the frame behind it either as a value or, up to the frame's first quote, as a string. So when the
 * scan breaks off, the last value or string is given back, and nothing from further inside.
 */
function scanObject(line: string, start: number): Scan {
  const opened: number[] = [];
  let depth = 0;
  let span: Span | null = null;
  let resume = start + 1;
  let valueMayStart = true;
  let inLiteral = false;
  for (let at = start; at < line.length; at++) {
    const character = line.charAt(at);
    if (BLANKS.includes(character)) continue;
    if (character === "," || character === ":") {
      valueMayStart = true;
    } else if (character === "}" || character === "]") {
      span = { start: opened.pop() ?? start, end: at + 1 };
      resume = span.end;
      if (--depth === 0) break;
      valueMayStart = false;
    } else if (valueMayStart && (character === "{" || character === "[")) {
      depth++;
      // A value that began so far out is too deep to be read, wherever it began.
      if (opened.push(at) > 2 * MAX_NESTING) opened.splice(0, MAX_NESTING);
    } else if (valueMayStart && character === '"') {
      span = null;
      resume = at + 1;
      at = closingQuote(line, at);
      valueMayStart = false;
    } else if ((valueMayStart || inLiteral) && LITERAL_CHARACTERS.includes(character)) {
      valueMayStart = false;
    } else {
      break;
    }
    inLiteral = LITERAL_CHARACTERS.includes(character);
  }
  return { span, resume };
}
