// Bytes to lines of text. The bytes are cut into lines first and decoded afterwards, so that a bad byte
// spoils one line, which can be named, and not the rest of the stream.
import { TextDecoder } from "node:util";
import { MAX_LINE_BYTES, MIB } from "./limits.js";
import { quote, refusal } from "./refusal.js";

export interface Line {
  number: number;
  /** With a fault, this is good only for telling where entries begin and end. */
  text: string;
  fault: string | null;
}

/** A chunk may be a whole file, and longer than a string can be, so it is searched in slices. */
const SLICE_BYTES = MIB;
/** What is kept of a line that is too long: enough to see its indentation and how it opens. */
const HEAD_BYTES = 256;

export const TOO_LONG = `the line is over ${MAX_LINE_BYTES / MIB} MiB: write one entry on each line, or a shorter prompt`;
const HAS_NUL = "the line has NUL bytes, as in a binary file, UTF-32 or mixed encodings: save it as UTF-8";
const CUT_CHARACTER = "the line is cut short in the middle of a character";
const NOT_UTF_8 =
  "the line is not valid UTF-8: save the inbox as UTF-8, or name its code page with the option encoding, " +
  "such as windows-1252";
const NOT_UTF_16 = "the line is not valid UTF-16: it has half of a character (a lone surrogate)";

/**
 * To find line ends, bytes are viewed as one character for each code unit, whether they are valid or not.
 * Code pages end their lines as UTF-8 does.
 */
const CODE_UNITS = {
  "utf-8": { width: 1, view: "latin1", cr: "\r", lf: "\n", lineEnd: /\r\n?|\n/g },
  "utf-16le": { width: 2, view: "utf16le", cr: "\r", lf: "\n", lineEnd: /\r\n?|\n/g },
  "utf-16be": { width: 2, view: "utf16le", cr: "\u0d00", lf: "\u0a00", lineEnd: /\u0d00\u0a00?|\u0a00/g },
} as const;

/**
 * Text opens with a byte-order mark or an ASCII character, which in UTF-16 has one zero byte. Those signs come
 * before a named `encoding`, as they do in a browser.
 */
export function decoderFor([first, second, third]: Uint8Array, encoding: string = "utf-8"): TextDecoder {
  const littleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second);
  const narrow = first === 0xef && second === 0xbb && third === 0xbf ? "utf-8" : encoding;
  return new TextDecoder(littleEndian ? "utf-16le" : bigEndian ? "utf-16be" : narrow, { fatal: true });
}

function checkEncoding(encoding: string): string {
  try {
    return new TextDecoder(encoding).encoding;
  } catch {
    throw refusal(
      `the option encoding: ${quote(encoding)} is unknown. Try windows-1252, macintosh or shift_jis`,
    );
  }
}

/** Cuts bytes into lines of text at LF, CRLF or CR. */
export class LineSplitter {
  readonly #encoding: string;
  #decoder: TextDecoder | null = null;
  /** Bytes that are too few to tell the encoding by, or to make a code unit. */
  #leftover: Buffer = Buffer.alloc(0);
  /** The line so far. Null while the rest of a line that is too long is skipped. */
  #pieces: Buffer[] | null = [];
  #length = 0;
  #afterCr = false;
  #number = 1;

  constructor(encoding: string = "utf-8") {
    this.#encoding = checkEncoding(encoding);
  }

  *push(chunk: Uint8Array): Generator<Line> {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      this.#leftover = Buffer.concat([this.#leftover, chunk.subarray(at, at + SLICE_BYTES)]);
      if (this.#decoder === null && this.#leftover.length < 3) continue;
      this.#decoder ??= decoderFor(this.#leftover, this.#encoding);
      yield* this.#split(this.#decoder);
    }
  }

  *end(): Generator<Line> {
    const decoder = this.#decoder ?? decoderFor(this.#leftover, this.#encoding);
    yield* this.#split(decoder);
    if (this.#pieces === null) return;
    const line = decodeLine(this.#number, Buffer.concat(this.#pieces), decoder);
    if (this.#leftover.length > 0) yield { ...line, fault: CUT_CHARACTER };
    else if (this.#length > 0) yield line;
  }

  *#split(decoder: TextDecoder): Generator<Line> {
    const { width, view, cr, lf, lineEnd } =
      CODE_UNITS[decoder.encoding as keyof typeof CODE_UNITS] ?? CODE_UNITS["utf-8"];
    const bytes = this.#leftover;
    const units = bytes.toString(view);
    if (units === "") return;
    this.#leftover = bytes.subarray(units.length * width);
    // A CR ends its line at once, since a live source may send nothing more. Its LF can come later.
    let start = this.#afterCr && units.startsWith(lf) ? 1 : 0;
    this.#afterCr = units.endsWith(cr);
    for (const { index, 0: ending } of units.matchAll(lineEnd)) {
      if (index < start) continue;
      const line = this.#add(bytes.subarray(start * width, index * width), decoder) ?? this.#finish(decoder);
      this.#pieces = [];
      this.#length = 0;
      start = index + ending.length;
      if (line !== null) yield line;
    }
    const tooLong = this.#add(bytes.subarray(start * width, units.length * width), decoder);
    if (tooLong !== null) yield tooLong;
  }

  /** Returns the line if this makes it too long. That is told at once, since its end may never come. */
  #add(piece: Buffer, decoder: TextDecoder): Line | null {
    if (this.#pieces === null || piece.length === 0) return null;
    this.#pieces.push(piece);
    this.#length += piece.length;
    if (this.#length <= MAX_LINE_BYTES) return null;
    const head = Buffer.concat(this.#pieces, HEAD_BYTES);
    this.#pieces = null;
    return { ...decodeLine(this.#number++, head, decoder), fault: TOO_LONG };
  }

  #finish(decoder: TextDecoder): Line | null {
    if (this.#pieces === null) return null;
    const bytes = this.#pieces.length === 1 ? (this.#pieces[0] as Buffer) : Buffer.concat(this.#pieces);
    return decodeLine(this.#number++, bytes, decoder);
  }
}

function decodeLine(number: number, bytes: Buffer, decoder: TextDecoder): Line {
  let text: string;
  let fault: string | null = null;
  try {
    // Given all its bytes at once, Node 20 reads Windows-1252 as Latin-1, and so loses the euro sign and curly quotes.
    const stream = decoder.encoding === "windows-1252";
    text = decoder.decode(bytes, { stream });
  } catch {
    text = new TextDecoder(decoder.encoding).decode(bytes);
    const isCut = text.indexOf("\uFFFD") === text.length - 1;
    if (decoder.encoding === "utf-8") fault = isCut ? `${CUT_CHARACTER}, or ${NOT_UTF_8}` : NOT_UTF_8;
    else if (decoder.encoding.startsWith("utf-16")) fault = isCut ? CUT_CHARACTER : NOT_UTF_16;
    else fault = `the line is not valid ${decoder.encoding}: check the option encoding`;
  }
  // Files that were joined keep their byte-order marks, and the decoder drops only the first.
  return { number, text: text.replace(/^\uFEFF+/, ""), fault: text.includes("\0") ? HAS_NUL : fault };
}
