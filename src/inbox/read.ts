// Reads an inbox in three steps: bytes to lines (lines.ts), lines to rows (layout.ts for JSON, table.ts for CSV and
// TSV), and rows to entries (mapping.ts, entry.ts). Only the last step gives a meaning to the fields.
import { hasCode } from "../core/errors.js";
import type { InboxEntry } from "./entry.js";
import { EntryFinder, type Found } from "./layout.js";
import { type Line, LineSplitter, TOO_LONG } from "./lines.js";
import { Mapping, type Templates } from "./mapping.js";
import { faultOf, findHeader, TableReader } from "./table.js";

export type InboxItem =
  | { type: "entry"; line: number; entry: InboxEntry }
  | { type: "error"; line: number; message: string }
  | { type: "warning"; line: number; message: string };

export interface Reading extends Templates {
  /** For bytes that are neither UTF-8 nor UTF-16. */
  readonly encoding?: string | undefined;
  /** The file's name. Its ending says whether it is JSON or a table. Otherwise its first lines do. */
  readonly name?: string;
  /** Asked when the bytes end: whether they may have stopped in the middle of a line. */
  readonly isCutOff?: () => boolean;
}

/** A table's header is looked for in this many lines. */
const HEAD_LINES = 50;
const LONGEST_HEADER = 100_000;

const OPENS_JSON = /^\s*[{[]/;
const CUT_OFF = "the run stopped before this line ended, so it may be cut short, and was not stored";

/** A zip file, as .xlsx, .ods and .numbers are, and the older container of .xls. */
const WORKBOOK_STARTS = ["504b0304", "d0cf11e0"];
const IS_WORKBOOK =
  "this is a workbook or a zip file, which cannot be read. Export the sheet as CSV: in Excel, File > Save As > " +
  "CSV UTF-8; in Google Sheets, File > Download > Comma-separated values";

/**
 * Yields each entry as soon as its last line is complete, under the number of its first. Bad input is an
 * item, and reading goes on after it where it can. Only a bad option or a failure of the source is thrown.
 */
export async function* readInbox(
  source: AsyncIterable<Uint8Array>,
  reading: Reading = {},
): AsyncGenerator<InboxItem> {
  const splitter = new LineSplitter(reading.encoding);
  const mapping = new Mapping(reading);
  const rows = new RowFinder(mapping, reading.name ?? "");
  const warned = new Set<string>();
  let isFirst = true;
  for await (const chunk of source) {
    if (isFirst && WORKBOOK_STARTS.includes(Buffer.from(chunk.subarray(0, 4)).toString("hex"))) {
      return yield { type: "error", line: 1, message: IS_WORKBOOK };
    }
    isFirst = false;
    for (const found of rows.push([...splitter.push(chunk)])) yield* itemsOf(found, mapping, warned);
    if (rows.hasGivenUp) return;
  }
  for (const found of rows.end([...splitter.end()], reading.isCutOff?.() ?? false))
    yield* itemsOf(found, mapping, warned);
}

/** Keeps the first lines until they show whether the inbox is JSON or a table, and hands all to that reader. */
class RowFinder {
  private head: Line[] = [];
  private reader: EntryFinder | TableReader | "none" | null;
  private readonly isTable: boolean;

  constructor(
    private readonly mapping: Mapping,
    name: string,
  ) {
    this.isTable = /\.(csv|tsv|tab)$/i.test(name);
    this.reader = /\.(json|jsonl|ndjson)$/i.test(name) ? new EntryFinder() : null;
  }

  get hasGivenUp(): boolean {
    return this.reader === "none" || (this.reader instanceof TableReader && this.reader.isBroken);
  }

  *push(lines: Line[], isEnd: boolean = false): Generator<Found> {
    const { reader } = this;
    if (reader === null) yield* this.choose(this.head.concat(lines), isEnd);
    else if (reader instanceof TableReader) yield* reader.push(lines);
    else if (reader instanceof EntryFinder) for (const line of lines) yield* reader.push(line);
  }

  /** `lines` holds the last line, if that has no line end. JSON shows whether it is whole, and a table does not. */
  *end(lines: Line[], isCutOff: boolean): Generator<Found> {
    const isJson = ({ text }: Line): boolean =>
      this.reader === null ? OPENS_JSON.test(text) : this.reader instanceof EntryFinder;
    const last = lines.map((line) => (isCutOff && !isJson(line) ? { ...line, fault: CUT_OFF } : line));
    yield* this.push(last, true);
    if (this.reader !== null && this.reader !== "none") yield* this.reader.end();
  }

  private *choose(lines: Line[], isEnd: boolean): Generator<Found> {
    const head = lines.slice(0, HEAD_LINES);
    const isWhole = isEnd || head.length === HEAD_LINES || head.some(isLong);
    const jsonAt = this.isTable ? -1 : head.findIndex(({ text }) => OPENS_JSON.test(text));
    const above = jsonAt < 0 ? head : head.slice(0, jsonAt);
    const best = findHeader(
      above.map((line) => (isLong(line) ? { ...line, text: "" } : line)),
      this.mapping,
    );
    const isWide = best !== null && best.header.cells.length > 1;
    // One cell alone may be a title, with the header still to come.
    if (!isWhole && jsonAt < 0 && !(best?.fits && isWide)) {
      this.head = lines;
      return;
    }
    this.head = [];
    if (best === null || !(this.isTable || best.fits || (isWide && jsonAt < 0))) {
      this.reader = new EntryFinder();
      return yield* this.push(lines);
    }
    const { header } = best;
    const spoilt = head.find(
      ({ number, fault }) => fault !== null && (!best.fits || number <= header.lastLine),
    );
    const message = spoilt?.fault ?? faultOf(header, this.mapping);
    this.reader = message === null ? new TableReader(header, this.mapping) : "none";
    if (message !== null) yield { type: "error", line: spoilt?.number ?? header.line, message };
    yield* this.push(lines.slice(header.lastLine));
  }
}

/** Such a line is no title and no header, and its end may never come. */
function isLong({ text, fault }: Line): boolean {
  return text.length > LONGEST_HEADER || fault === TOO_LONG;
}

function itemsOf(found: Found, mapping: Mapping, warned: Set<string>): InboxItem[] {
  if (found.type === "error") return [found];
  const { line } = found;
  const warnings: InboxItem[] = [];
  try {
    const entry = mapping.entryOf(found.value as object, (message) => {
      if (warned.has(message)) return;
      warned.add(message);
      warnings.push({ type: "warning", line, message });
    });
    return [...warnings, { type: "entry", line, entry }];
  } catch (error) {
    if (!hasCode(error, "bad-input")) throw error;
    return [{ type: "error", line, message: error.message }];
  }
}
