import { CUT_CHARACTER, type Decoded, detectEncoding, type Encoding, SIGNATURE_BYTES } from "./encoding.js";
import { MAX_LINE_BYTES, MIB } from "./limits.js";

export interface Line extends Decoded {
  number: number;
}

/** A chunk may be a whole file, and longer than a string can be, so it is read in slices. */
const SLICE_BYTES = MIB;

/** What is kept of a line that is too long: enough to see its indentation and how it opens. */
const HEAD_UNITS = 256;

const TOO_LONG = `the line is over ${MAX_LINE_BYTES / MIB} MiB: write one entry on each line, or a shorter prompt`;
const HAS_NUL = "the line has NUL bytes, as in a binary file, UTF-32 or mixed encodings: save it as UTF-8";

/** Cuts bytes into lines of text at LF, CRLF or CR. */
export class LineSplitter {
  #encoding: Encoding | null = null;
  /** Bytes that are too few to tell the encoding by, or to make a code unit. */
  #leftover: Buffer = Buffer.alloc(0);
  #pieces: string[] = [];
  #length = 0;
  /** The rest of a line that has been refused as too long. */
  #skipping = false;
  #afterCr = false;
  #number = 1;

  *push(chunk: Uint8Array): Generator<Line> {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      const bytes = Buffer.concat([this.#leftover, chunk.subarray(at, at + SLICE_BYTES)]);
      this.#leftover = bytes;
      if (this.#encoding === null && bytes.length < SIGNATURE_BYTES) continue;
      this.#encoding ??= detectEncoding(bytes);
      const whole = bytes.length - (bytes.length % this.#encoding.unitBytes);
      this.#leftover = bytes.subarray(whole);
      yield* this.#split(this.#encoding.toUnits(bytes.subarray(0, whole)), this.#encoding);
    }
  }

  *end(): Generator<Line> {
    const encoding = this.#encoding ?? detectEncoding(this.#leftover);
    if (this.#encoding === null) yield* this.#split(encoding.toUnits(this.#leftover), encoding);
    else if (this.#leftover.length > 0 && !this.#skipping)
      yield { ...this.#take(encoding), fault: CUT_CHARACTER };
    if (this.#length > 0) yield this.#take(encoding);
  }

  *#split(units: string, encoding: Encoding): Generator<Line> {
    if (units === "") return;
    // A CR ends its line at once, since a live source may send nothing more. Its LF can come later.
    const rest = this.#afterCr && units.startsWith("\n") ? units.slice(1) : units;
    this.#afterCr = units.endsWith("\r");
    for (const [index, piece] of rest.split(rest.includes("\r") ? /\r\n?|\n/ : "\n").entries()) {
      if (index > 0 && !this.#skipping) yield this.#take(encoding);
      if (index > 0) this.#skipping = false;
      if (this.#skipping || piece === "") continue;
      this.#pieces.push(piece);
      this.#length += piece.length;
      if (this.#length * encoding.unitBytes <= MAX_LINE_BYTES) continue;
      // Told at once, since its end may never come.
      this.#pieces = [
        this.#pieces
          .slice(0, HEAD_UNITS)
          .reduce((head, next) => head + next.slice(0, HEAD_UNITS - head.length), ""),
      ];
      this.#skipping = true;
      yield { ...this.#take(encoding), fault: TOO_LONG };
    }
  }

  #take(encoding: Encoding): Line {
    const { text, fault } = encoding.decode(this.#pieces.join(""));
    this.#pieces = [];
    this.#length = 0;
    return {
      number: this.#number++,
      // Files that were joined keep their byte-order marks.
      text: text.replace(/^\uFEFF+/, ""),
      fault: text.includes("\0") ? HAS_NUL : fault,
    };
  }
}
