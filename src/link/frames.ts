import { embeddedJson } from "./embedded-json.js";
import type { LinkListener, Message } from "./link.js";

const MAX_LINE_MIB = 64;
/** Twice what the SDK takes, and a bound on what an agent that never ends its line can cost us. */
export const MAX_LINE_BYTES = MAX_LINE_MIB * 1024 * 1024;
/** Enough to recognise a banner in a log. */
export const MAX_NOISE_LENGTH = 1000;
const NEWLINE = 0x0a;

/** Reads newline-delimited JSON-RPC from bytes, and sets aside whatever else is printed around it. */
export class FrameReader {
  readonly #listener: LinkListener;
  // Kept as bytes and joined once: that is linear, and a character split over two chunks stays whole.
  #pieces: Buffer[] = [];
  #bytes = 0;
  #overflowed = false;

  /** `listener.down` is called only for a line that is too large. */
  constructor(listener: LinkListener) {
    this.#listener = listener;
  }

  push(chunk: Buffer): void {
    let from = 0;
    while (from < chunk.length && !this.#overflowed) {
      const newline = chunk.indexOf(NEWLINE, from);
      this.#keep(chunk.subarray(from, newline === -1 ? chunk.length : newline));
      if (newline === -1) return;
      this.#finishLine();
      from = newline + 1;
    }
  }

  /** Delivers a last line that has no newline. */
  end(): void {
    this.#finishLine();
  }

  #keep(piece: Buffer): void {
    this.#pieces.push(piece);
    this.#bytes += piece.length;
    if (this.#bytes <= MAX_LINE_BYTES) return;
    // Nothing is read past the gap, or a turn or a replay with a hole in it would pass for a whole one.
    this.#overflowed = true;
    this.#pieces = [];
    this.#bytes = 0;
    this.#listener.down({
      cause: "too-large",
      detail: `the agent sent a line longer than the limit of ${MAX_LINE_MIB} MiB`,
    });
  }

  #finishLine(): void {
    const line = Buffer.concat(this.#pieces, this.#bytes).toString("utf8");
    this.#pieces = [];
    this.#bytes = 0;
    if (line !== "") readLine(line, this.#listener);
  }
}

/** The frames in a parsed value: itself, those of a batch, or none. */
export function framesIn(value: unknown): Message[] {
  return (Array.isArray(value) ? value : [value]).filter(isFrame);
}

function isFrame(value: unknown): value is Message {
  return typeof value === "object" && value !== null && "jsonrpc" in value && value.jsonrpc === "2.0";
}

function readLine(line: string, listener: LinkListener): void {
  const value = parse(line);
  if (value === undefined) {
    readMixedLine(line, listener);
    return;
  }
  const frames = framesIn(value);
  if (frames.length === 0) reportNoise(line, listener);
  for (const frame of frames) listener.message(frame);
}

function readMixedLine(line: string, listener: LinkListener): void {
  let reported = 0;
  for (const { start, end } of embeddedJson(line)) {
    const text = line.slice(start, end);
    const frames = text.includes("jsonrpc") ? framesIn(parse(text)) : [];
    if (frames.length === 0) continue;
    reportNoise(line.slice(reported, start), listener);
    for (const frame of frames) listener.message(frame);
    reported = end;
  }
  reportNoise(line.slice(reported), listener);
}

function reportNoise(text: string, listener: LinkListener): void {
  const noise = text.trim();
  if (noise !== "") listener.noise(noise.slice(0, MAX_NOISE_LENGTH));
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
