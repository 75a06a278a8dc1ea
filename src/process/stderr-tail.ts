/** Enough for an error and its stack. */
const MAX_LINES = 20;
/** A bound for an agent that logs without newlines. */
const MAX_BYTES = 8 * 1024;

/** The end of what an agent wrote to stderr. */
export class StderrTail {
  #tail: Buffer = Buffer.alloc(0);

  push(chunk: Buffer): void {
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-MAX_BYTES)]).subarray(-MAX_BYTES);
  }

  lines(): string[] {
    const lines = this.#tail.toString("utf8").split(/[\r\n]+/);
    return lines.filter((line) => line.trim() !== "").slice(-MAX_LINES);
  }
}
