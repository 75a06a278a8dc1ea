import type { LinkEnd, LinkListener, Message } from "../core/link.js";
import { mayIntroduceQuote, objectsEnding } from "./embedded-json.js";
import { MAX_LINE_BYTES, MAX_LINE_MIB, MAX_NESTING } from "./limits.js";
import { isTextTooDeep, isTooDeep } from "./nesting.js";

/** Enough to recognise a banner in a log. */
export const MAX_NOISE_LENGTH = 1000;
const NEWLINE = 0x0a;

const TOO_LONG: LinkEnd = {
  cause: "too-large",
  detail: `the agent sent a line longer than the limit of ${MAX_LINE_MIB} MiB`,
};
export const TOO_DEEP: LinkEnd = {
  cause: "too-large",
  detail: `the agent sent a message nested deeper than the limit of ${MAX_NESTING} levels`,
};

/** Reads newline-delimited JSON-RPC from bytes, and sets aside whatever else is printed around it. */
export class FrameReader {
  readonly #listener: LinkListener;
  // Kept as bytes and joined once: that is linear, and a character split over two chunks stays whole.
  #pieces: Buffer[] = [];
  #bytes = 0;
  #refused = false;
  /** Once an agent has given a frame a line of its own, we know that it puts no banner in front of each. */
  #writesCleanLines = false;
  #lastFrame: { text: string; hadOwnLine: boolean; wasCopy: boolean } | null = null;

  /** `listener.down` is called only for a line that is too long or too deep. */
  constructor(listener: LinkListener) {
    this.#listener = listener;
  }

  push(chunk: Buffer): void {
    let from = 0;
    while (from < chunk.length && !this.#refused) {
      const newline = chunk.indexOf(NEWLINE, from);
      const end = newline === -1 ? chunk.length : newline;
      if (this.#bytes + end - from > MAX_LINE_BYTES) {
        this.#refuse(TOO_LONG);
      } else if (this.#bytes === 0 && newline !== -1) {
        this.#readLine(chunk.toString("utf8", from, end));
      } else {
        this.#pieces.push(chunk.subarray(from, end));
        this.#bytes += end - from;
        if (newline !== -1) this.#readLine(this.#takeLine());
      }
      from = end + 1;
    }
  }

  /** Delivers a last line that has no newline. */
  end(): void {
    this.#readLine(this.#takeLine());
  }

  #takeLine(): string {
    const line = Buffer.concat(this.#pieces, this.#bytes).toString("utf8");
    this.#pieces = [];
    this.#bytes = 0;
    return line;
  }

  /** Nothing is read past the gap, or a turn or a replay with a hole in it would pass for a whole one. */
  #refuse(end: LinkEnd): void {
    this.#refused = true;
    this.#pieces = [];
    this.#bytes = 0;
    this.#listener.down(end);
  }

  #readLine(line: string): void {
    if (line === "") return;
    // Brackets alone condemn no line: each colour in a progress bar opens one.
    const value = isTextTooDeep(line) ? undefined : parse(line);
    if (value === undefined) {
      this.#readMixedLine(line);
      return;
    }
    const frames = framesIn(value);
    if (frames.length === 0) this.#reportNoise(line);
    else this.#deliver(frames, line.trim(), true);
  }

  #readMixedLine(line: string): void {
    const found: { text: string; frames: Message[] }[] = [];
    let banner = line;
    for (const { start, end } of objectsEnding(line)) {
      const text = line.slice(start, end);
      if (!text.includes("jsonrpc")) break;
      if (isTextTooDeep(text)) {
        this.#refuse(TOO_DEEP);
        return;
      }
      const frames = framesIn(parse(text));
      if (frames.length === 0) break;
      found.push({ text, frames });
      banner = line.slice(0, start);
    }
    // No agent asks before it has answered, so a request at the very start is a logged copy of our own.
    const isEcho = this.#lastFrame === null && found.some(({ frames }) => frames.some(isRequest));
    const isQuote = (this.#writesCleanLines || isEcho) && mayIntroduceQuote(banner);
    this.#reportNoise(isQuote ? line : banner);
    if (!isQuote) for (const { text, frames } of found.reverse()) this.#deliver(frames, text, false);
  }

  /** The same frame twice in a row, once behind text and once alone, is one frame and its log line. */
  #deliver(frames: readonly Message[], text: string, hadOwnLine: boolean): void {
    const last = this.#lastFrame;
    const isCopy = last?.hadOwnLine === !hadOwnLine && !last.wasCopy && last.text === text;
    this.#writesCleanLines ||= hadOwnLine;
    this.#lastFrame = { text, hadOwnLine, wasCopy: isCopy };
    const isBatch = text.startsWith("[");
    if (!isCopy) for (const frame of frames) this.#listener.message(frame, isBatch ? undefined : text);
  }

  #reportNoise(text: string): void {
    const noise = text.trim();
    if (noise !== "") this.#listener.noise(noise.slice(0, MAX_NOISE_LENGTH));
  }
}

/** The frames in what a `Stream` gave, or null if it is nested too deep and the stream must end. */
export function checkedFrames(value: unknown): Message[] | null {
  return isTooDeep(value) ? null : framesIn(value);
}

/** The frames in a parsed value: itself, those of a batch, or none. */
function framesIn(value: unknown): Message[] {
  if (Array.isArray(value)) return value.filter(isFrame);
  return isFrame(value) ? [value] : [];
}

function isFrame(value: unknown): value is Message {
  return typeof value === "object" && value !== null && "jsonrpc" in value && value.jsonrpc === "2.0";
}

function isRequest({ id, method }: Message): boolean {
  return id !== undefined && method !== undefined;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
