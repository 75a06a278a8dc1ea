// Text and a frame share a line for one of two reasons. Output without a newline, such as a banner or a spinner, ran
// into a real frame. Or a log line quotes a frame, which must not be acted on. A real frame always ends its line.
import { isEscaped } from "./nesting.js";

export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Room for the last words and their colour codes. It keeps the patterns below quick on a line of megabytes. */
const LAST_CHARACTERS = 200;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour codes begin with ESC.
const COLOUR = /\x1b\[[\d;]*m/g;
const INTRODUCTION = /(?:\S[ \t]+|[:=<>|"'`()[\],→←»«-])$/;
const PROGRESS = /(?:\.\.\.|…|\d%) +$/;

/** Whether the text leads up to what follows it, as `sending ` and `frame=` do, and `Loading... ` does not. */
export function mayIntroduceQuote(text: string): boolean {
  const end = text.slice(-LAST_CHARACTERS).replace(COLOUR, "");
  return INTRODUCTION.test(end) && !PROGRESS.test(end);
}

/**
 * The stretches in balanced braces that stand side by side at the end of a line, the last one first. What is nested
 * in one is not reported on its own: a log record that holds a frame is no frame.
 */
export function* objectsEnding(line: string): Generator<Span> {
  let end = line.trimEnd().length;
  while (line[end - 1] === "}") {
    const start = openingBrace(line, end - 1);
    if (start === -1) return;
    yield { start, end };
    end = line.slice(0, start).trimEnd().length;
  }
}

/** Read backwards, since the text in front of a frame may hold any quotes and braces. */
function openingBrace(line: string, closing: number): number {
  let depth = 0;
  let inString = false;
  for (let at = closing; at >= 0; at--) {
    const character = line[at];
    if (character === '"' && !isEscaped(line, at)) inString = !inString;
    if (inString) continue;
    if (character === "}") depth++;
    if (character === "{" && --depth === 0) return at;
  }
  return -1;
}
