// The text of one entry to its value. `JSON.parse` does the work, and jsonc-parser tells what it cannot.
import { type JSONPath, type ParseErrorCode, printParseErrorCode, visit } from "jsonc-parser";
import { fieldNamed } from "./entry.js";
import { quote } from "./refusal.js";

/** `refused` is good JSON that `JSON.parse` would misread. `lineOffset` counts from the entry's first line. */
export type Parsed =
  { type: "value"; value: unknown } | { type: "malformed" | "refused"; lineOffset: number; message: string };

/** A number such as `1.10` or one of 20 digits, which a template must give as it was written. */
export class WrittenNumber {
  constructor(private readonly digits: string) {}

  toString(): string {
    return this.digits;
  }

  /** Text, if a number could lose some of the digits. */
  toJSON(): number | string {
    const number = Number(this.digits);
    return Number.isFinite(number) && this.digits.replace(/\D/g, "").length <= 15 ? number : this.digits;
  }
}

const ADVICE: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol: 'names and text need straight double quotes, and a quote inside text is written \\"',
  PropertyNameExpected: "a field name in double quotes is due (is there a comma too many?)",
  ValueExpected: "a value is due (is there a comma too many?)",
  ColonExpected: "a colon is due",
  CommaExpected: "a comma is due",
  CloseBraceExpected: "a } is due",
  CloseBracketExpected: "a ] is due",
  InvalidCommentToken: "JSON has no comments",
  InvalidNumberFormat: "the number is not valid",
  UnexpectedEndOfNumber: "the number is not valid",
  InvalidUnicode: "\\u needs four hex digits; write a backslash as \\\\",
  InvalidEscapeCharacter: "write a backslash as \\\\",
  InvalidCharacter: "a tab or other control character in text must be escaped, as in \\t",
};

const END_OF_NAME = /"\s*:/g;
/** A value such as `1.0`, `1e3` or `-0`, or enough digits anywhere to be beyond 2^53. */
const INEXACT_NUMBER = /(?:"\s*:|[[,])\s*(?:-0|-?\d+[.eE])|\d{16}/;

/** Parses the text of one entry: an object whose brackets balance, within the limit on depth. */
export function parseJson(text: string): Parsed {
  let value: Record<string, unknown>;
  try {
    value = JSON.parse(text);
  } catch {
    return locateSyntaxError(text);
  }
  return mayBeMisread(text, value) ? restoreSource(text, value) : { type: "value", value };
}

/** Spares most entries the slow second pass. Text inside a string can only cause a needless "yes". */
function mayBeMisread(text: string, value: object): boolean {
  return INEXACT_NUMBER.test(text) || (text.match(END_OF_NAME)?.length ?? 0) !== countFields(value);
}

function countFields(value: unknown): number {
  if (typeof value !== "object" || value === null) return 0;
  const items = Object.values(value);
  return items.reduce(
    (sum: number, item) => sum + countFields(item),
    Array.isArray(value) ? 0 : items.length,
  );
}

/** `JSON.parse` lets the last of two equal fields win and rounds long integers. A second pass sees both. */
function restoreSource(text: string, value: Record<string, unknown>): Parsed {
  const names: Set<string>[] = [];
  const numbers: { path: JSONPath; source: string; line: number }[] = [];
  let result: Parsed = { type: "value", value };
  const refuse = (lineOffset: number, message: string): void => {
    if (result.type === "value") result = { type: "refused", lineOffset, message };
  };
  visit(text, {
    onObjectBegin: () => void names.push(new Set()),
    onObjectEnd: () => void names.pop(),
    onObjectProperty: (name, _offset, _length, line) => {
      if (names.at(-1)?.has(name)) refuse(line, `the field ${quote(name)} appears twice: keep one`);
      names.at(-1)?.add(name);
    },
    onLiteralValue: (literal, offset, length, line, _column, path) => {
      if (typeof literal === "number")
        numbers.push({ path: path(), source: text.slice(offset, offset + length), line });
    },
  });
  // Only now, since under a field that appears twice a path leads elsewhere in the parsed value.
  for (const { path, source, line } of numbers) {
    const problem = result.type === "value" ? restoreNumber(value, path, source) : null;
    if (problem !== null) refuse(line, problem);
  }
  return result;
}

/** Puts a number's own digits in its place. Returns the problem with a number that cannot be kept. */
function restoreNumber(entry: Record<string, unknown>, path: JSONPath, source: string): string | null {
  const name = String(path[0]);
  const field = fieldNamed(name);
  const isInteger = /^-?\d+$/.test(source);
  // Of our own fields only the prompt has parts. Those of any other can be meant only for a template.
  const isForTemplates = field === undefined || (path.length > 1 && field !== "prompt");
  if (path.length === 1 && (field === "key" || field === "conversation")) {
    if (!isInteger) {
      return `"${field}" is ${quote(source)}, a number with a fraction or an exponent: write an integer in plain digits, or text`;
    }
    entry[name] = source;
  } else if (path.length > 1 && field === "prompt" && isInteger && !Number.isSafeInteger(Number(source))) {
    return `"prompt" holds an integer too large to send exactly: write ${quote(source)} in quotes`;
  } else if (isForTemplates && String(Number(source)) !== source) {
    const holder = path.slice(0, -1).reduce<unknown>((value, step) => Object(value)[step], entry);
    Object(holder)[path.at(-1) as string] = new WrittenNumber(source);
  }
  return null;
}

/** V8's own messages differ between versions of Node, and some give no position. */
function locateSyntaxError(text: string): Parsed {
  let result: Parsed = { type: "malformed", lineOffset: 0, message: "the entry is not valid JSON" };
  const onError = (code: ParseErrorCode, offset: number, _length: number, lineOffset: number): never => {
    const advice = ADVICE[printParseErrorCode(code)] ?? "check its quotes, commas and brackets";
    const [near = ""] = text.slice(offset).split("\n", 1);
    result = { type: "malformed", lineOffset, message: `not valid JSON at ${quote(near)}: ${advice}` };
    throw result;
  };
  try {
    visit(text, { onError }, { disallowComments: true });
  } catch (thrown) {
    // Throwing is the only way to stop the visitor, whose later errors merely follow from the first.
    if (thrown !== result) throw thrown;
  }
  return result;
}
