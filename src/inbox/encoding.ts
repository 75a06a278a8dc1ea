import { isUtf8 } from "node:buffer";

export interface Decoded {
  /** With a fault, this is good only for telling where entries begin and end. */
  text: string;
  fault: string | null;
}

/**
 * Decoding takes two steps, with the split into lines between them. That way a bad byte spoils one
 * line, which can be named, and not the rest of the stream.
 */
export interface Encoding {
  unitBytes: number;
  /** One character for each code unit, valid or not. */
  toUnits(bytes: Buffer): string;
  decode(units: string): Decoded;
}

export const CUT_CHARACTER = "the line is cut short in the middle of a character";

const UTF_8: Encoding = { unitBytes: 1, toUnits: (bytes) => bytes.toString("latin1"), decode: decodeUtf8 };
const UTF_16LE: Encoding = {
  unitBytes: 2,
  toUnits: (bytes) => bytes.toString("utf16le"),
  decode: decodeUtf16,
};
const UTF_16BE: Encoding = {
  ...UTF_16LE,
  // A copy, since `swap16` would change the caller's chunk.
  toUnits: (bytes) => Buffer.from(bytes).swap16().toString("utf16le"),
};

/** How many bytes `detectEncoding` needs. */
export const SIGNATURE_BYTES = 2;

/** An inbox opens with a byte-order mark or an ASCII character, which in UTF-16 has one zero byte. */
export function detectEncoding([first, second]: Buffer): Encoding {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return UTF_16LE;
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return UTF_16BE;
  return UTF_8;
}

function decodeUtf8(units: string): Decoded {
  const bytes = Buffer.from(units, "latin1");
  const text = bytes.toString("utf8");
  if (isUtf8(bytes)) return { text, fault: null };
  if (text.indexOf("\uFFFD") === text.length - 1) {
    return { text, fault: `${CUT_CHARACTER}, or is not UTF-8` };
  }
  return { text, fault: "the line is not valid UTF-8 (Windows-1252, perhaps): save the inbox as UTF-8" };
}

function decodeUtf16(text: string): Decoded {
  const lone = text.search(/\p{Cs}/u);
  if (lone === -1) return { text, fault: null };
  if (lone === text.length - 1) return { text, fault: CUT_CHARACTER };
  return { text, fault: "the line is not valid UTF-16: it has half of a character (a lone surrogate)" };
}
