// CSV and TSV as spreadsheets save them. csv-parse reads the cells. This file finds the header, below any title,
// by the columns that we are looking for, and that also tells the separator.
import { type CsvError, parse } from "csv-parse/sync";
import { fieldNamed } from "./entry.js";
import type { Found } from "./layout.js";
import { MAX_LINE_BYTES, MIB } from "./limits.js";
import type { Line } from "./lines.js";
import type { Mapping } from "./mapping.js";
import { listOf, quote } from "./refusal.js";
import { namesLike } from "./template.js";

const SEPARATORS = [",", ";", "\t", "|"];
/** In a table of one column, a comma is text. No line that we take has this character. */
const NO_SEPARATOR = "\0";
/** Longer cells are spared the comparison with the names of columns. */
const LONGEST_NAME = 256;
const SECOND_HEADER =
  "the row is another header, which differs from the first, so the rest was not read: give files that are " +
  "joined the same columns in the same order, or run each by itself";

interface Row {
  readonly line: number;
  readonly lastLine: number;
  readonly cells: string[];
}

export interface Header extends Row {
  readonly separator: string;
}

/** Stops at a syntax error, after which nothing shows where a row begins. */
function rowsIn(lines: readonly Line[], delimiter: string): { rows: Row[]; error: CsvError | null } {
  const rows: Row[] = [];
  const first = lines[0]?.number ?? 1;
  try {
    parse(lines.map(({ text }) => `${text}\n`).join(""), {
      delimiter,
      record_delimiter: "\n",
      trim: true,
      relax_quotes: true,
      relax_column_count: true,
      on_record(cells: string[], { lines: count }): null {
        rows.push({ line: (rows.at(-1)?.lastLine ?? first - 1) + 1, lastLine: first + count - 1, cells });
        return null;
      },
    });
    return { rows, error: null };
  } catch (error) {
    return { rows, error: error as CsvError };
  }
}

function widthOf({ cells }: Row): number {
  return cells.filter((cell) => cell !== "").length;
}

/** Whether the row has the columns that make a key and a prompt, and at least two of the header's names. */
function isLikeHeader({ cells }: Row, header: Header, essentials: readonly string[]): boolean {
  const names = cells.filter((cell) => cell !== "" && cell.length <= LONGEST_NAME);
  const has = (name: string): boolean => namesLike(name, names).length > 0;
  return essentials.every(has) && new Set(header.cells.filter(has)).size > 1;
}

/**
 * The row that has the most of the wanted columns, and of those the widest and then the first. If files were joined,
 * it is the first file's. It `fits` if it has all that make a key and a prompt. Null if the lines are blank.
 */
export function findHeader(
  lines: readonly Line[],
  mapping: Mapping,
): { header: Header; fits: boolean } | null {
  const { essentials } = mapping;
  const matches = ({ cells }: Row): number =>
    essentials.filter((field) => namesLike(field, cells).length > 0).length;
  const candidates = [NO_SEPARATOR, ...SEPARATORS].flatMap((separator) =>
    rowsIn(lines, separator).rows.map((row) => ({ ...row, separator })),
  );
  const [best] = candidates
    .filter((row) => widthOf(row) > 0)
    .sort(
      (a, b) =>
        matches(b) - matches(a) ||
        widthOf(b) - widthOf(a) ||
        a.line - b.line ||
        b.cells.length - a.cells.length,
    );
  if (best === undefined) return null;
  const header =
    candidates.find((row) => row.separator === best.separator && isLikeHeader(row, best, essentials)) ?? best;
  return { header, fits: matches(header) === essentials.length };
}

/** Why no row under this header can become an entry, or null. */
export function faultOf({ cells }: Header, { templates }: Mapping): string | null {
  const columns = cells.filter((cell) => cell !== "");
  for (const template of templates.values()) {
    for (const field of template.fields) {
      const { length } = namesLike(field, columns);
      if (length === 0) return template.describeUnknown(field, columns);
      if (length > 1) return `${length} columns are named ${quote(field)}: rename all but one`;
    }
  }
  for (const field of ["key", "prompt"] as const) {
    if (templates.has(field) || namesLike(field, columns).length > 0) continue;
    return (
      `no column is named "${field}". The columns are ${listOf(columns)}. ` +
      `Name one so, or give the option ${field} a template such as '{${columns[0]}}'`
    );
  }
  const own = columns.flatMap((column) => fieldNamed(column) ?? []).filter((field) => !templates.has(field));
  const twice = own.find((field, at) => own.indexOf(field) !== at);
  return twice === undefined ? null : `two columns are named "${twice}": rename one`;
}

/** Turns the lines below a header into one object for each row. Every value is text. */
export class TableReader {
  /** Set by a syntax error, or by a header with other columns. Nothing after it is read. */
  isBroken = false;
  private readonly columns: string[];
  private readonly essentials: readonly string[];
  /** A row may leave out its last cells, but not those that make its key and prompt. */
  private readonly leastCells: number;
  /** The lines of a row whose quote is still open. */
  private waiting: Line[] = [];
  private waitingLength = 0;
  private triedLength = 0;

  constructor(
    private readonly header: Header,
    mapping: Mapping,
  ) {
    const { cells } = header;
    this.columns = columnsOf(cells);
    this.essentials = mapping.essentials;
    const places = this.essentials.map((field) => cells.indexOf(namesLike(field, cells)[0] ?? ""));
    this.leastCells = Math.max(0, ...places) + 1;
  }

  push(lines: readonly Line[]): Found[] {
    for (const line of lines) {
      this.waiting.push(line);
      this.waitingLength += line.text.length + 1;
    }
    // An open cell is parsed from its start each time, so a very long one waits until it has doubled.
    return this.triedLength > MIB && this.waitingLength < 2 * this.triedLength ? [] : this.read(false);
  }

  end(): Found[] {
    return this.read(true);
  }

  private read(isEnd: boolean): Found[] {
    const lines = this.waiting;
    const first = lines[0]?.number;
    if (first === undefined || this.isBroken) return [];
    const { rows, error } = rowsIn(lines, this.header.separator);
    const found = rows.flatMap((row): Found[] => {
      if (this.isBroken) return [];
      const spoilt = lines
        .slice(row.line - first, row.lastLine - first + 1)
        .find(({ fault }) => fault !== null);
      return spoilt?.fault
        ? [{ type: "error", line: spoilt.number, message: spoilt.fault }]
        : this.valueOf(row);
    });
    if (this.isBroken) return found;
    const next = (rows.at(-1)?.lastLine ?? first - 1) + 1;
    this.waiting = lines.slice(next - first);
    this.waitingLength = this.waiting.reduce((sum, { text }) => sum + text.length + 1, 0);
    this.triedLength = this.waitingLength;
    const isOpen = error?.code === "CSV_QUOTE_NOT_CLOSED";
    if (error === null || (isOpen && !isEnd && this.waitingLength <= MAX_LINE_BYTES)) return found;
    this.isBroken = true;
    const fault = isOpen
      ? "a cell opens a quote that is never closed"
      : "a cell goes on after its closing quote";
    const message = `${fault}, so the rest was not read: put the whole cell in quotes, and double each quote inside it`;
    return [...found, { type: "error", line: next, message }];
  }

  private valueOf(row: Row): Found[] {
    const { line, cells } = row;
    const { columns, header } = this;
    const used = cells.findLastIndex((cell) => cell !== "") + 1;
    // Files that were joined repeat their header.
    if (used === 0 || (used === columns.length && columns.every((_, at) => cells[at] === header.cells[at])))
      return [];
    if (isLikeHeader(row, header, this.essentials)) {
      this.isBroken = true;
      return [{ type: "error", line, message: SECOND_HEADER }];
    }
    if (used > columns.length) {
      const advice = `put a cell that holds ${quote(header.separator)} in quotes, or name the column`;
      return [
        {
          type: "error",
          line,
          message: `the row has ${used} cells, and the header ${columns.length}: ${advice}`,
        },
      ];
    }
    if (cells.length < this.leastCells) {
      const column = quote(columns[this.leastCells - 1] ?? "");
      const advice = "drop a footer, and put a cell that holds a line break in quotes";
      return [{ type: "error", line, message: `the row ends before the column ${column}: ${advice}` }];
    }
    return [
      { type: "value", line, value: Object.fromEntries(columns.map((name, at) => [name, cells[at] ?? ""])) },
    ];
  }
}

/** Exports repeat names, as Jira does "Labels", and leave one empty for an index. Those are told apart by place. */
function columnsOf(cells: readonly string[]): string[] {
  const named = cells.slice(0, cells.findLastIndex((cell) => cell !== "") + 1);
  return named.map((name, at) =>
    name !== "" && named.indexOf(name) === at ? name : `${name} (${at + 1})`.trim(),
  );
}
