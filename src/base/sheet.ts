// A CSV sheet that opens cleanly in a spreadsheet, and in which no text becomes a formula.
import { harmless } from "../core/harmless.js";

/** Without it Excel reads UTF-8 as an old code page. */
const BYTE_ORDER_MARK = "\uFEFF";
/** Excel takes 32,767 characters in a cell, and spills the rest into rows of their own. */
const CELL_LENGTH = 32_000;
const CUT = "… (cut here; --format json has all of it)";
/** A minus sign before nothing but a number starts no formula. */
const NEGATIVE_NUMBER = /^-\d[\d.,]*$/;

/** The fields that only some records have. */
const OPTIONAL_FIELDS = ["stopped", "approvals"];

export type Rows = () => Iterable<object> | AsyncIterable<object>;

/** Goes through the rows twice, first to learn their columns, so that none has to be kept in memory. */
export async function* sheetLines(rows: Rows): AsyncGenerator<string> {
  const { stringify } = await import("csv-stringify/sync");
  const line = (cells: unknown[]): string =>
    stringify([cells], {
      record_delimiter: "windows",
      escape_formulas: true,
      // Where the list separator is a semicolon, a spreadsheet would start a new cell at one that is not quoted.
      quoted_match: /[;\t\r\n]/,
      cast: {
        boolean: String,
        object: (value) => textCell(JSON.stringify(value)),
        string: (text) => ({ value: textCell(text), escape_formulas: !NEGATIVE_NUMBER.test(text) }),
      },
    });
  const names = new Set(["key"]);
  for await (const row of rows()) for (const name of cellsOf(row).keys()) names.add(name);
  const columns = [...names];
  yield BYTE_ORDER_MARK + line(columns);
  for await (const row of rows()) {
    const cells = cellsOf(row);
    yield line(columns.map((name) => cells.get(name)));
  }
}

/** The user's `meta` keeps its own names, unless some record may have one of them. */
function cellsOf(row: object): Map<string, unknown> {
  const { meta, ...own } = row as { meta?: object | null };
  const cells = new Map(Object.entries(own).flatMap(flatten));
  const taken = [...Object.keys(own), ...OPTIONAL_FIELDS];
  for (const [name, value] of Object.entries(meta ?? {}).flatMap(flatten))
    cells.set(taken.includes(name.split(".")[0] as string) ? `meta.${name}` : name, value);
  return cells;
}

function flatten([name, value]: [string, unknown]): [string, unknown][] {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [[name, value]];
  return Object.entries(value).flatMap(([inner, item]) => flatten([`${name}.${inner}`, item]));
}

function textCell(whole: string): string {
  const text = harmless(whole);
  const cell = text.length > CELL_LENGTH ? text.slice(0, CELL_LENGTH) + CUT : text;
  // Some spreadsheets trim a cell before they look at its first character.
  return /^\s+[=+\-@]/.test(cell) ? `'${cell}` : cell;
}
