import type { Writable } from "node:stream";
import type { Message } from "../core/link.js";
import type { EditorOutput } from "../proxy/editor.js";

/**
 * A socket's buffer holds far more messages in large writes than in small ones. The SDK's client reads all that is
 * there into a queue that slows down as it grows, so large writes would double its work on a long answer.
 */
const WRITE_LENGTH = 512;
/** How many characters may wait to be written before `drained` asks for a pause. */
const UNWRITTEN_LENGTH = 1024 * 1024;

/** Writes messages as lines, in order. Those of one tick share writes, and only one write is open at a time. */
export class LineWriter implements EditorOutput {
  /** The batches that are being written, the next one last, and those that came since, in order. */
  private writing: string[] = [];
  private waiting: string[] = [];
  private unwritten = 0;
  private isWriting = false;
  private emptied: Promise<void> | null = null;
  private onEmpty: () => void = () => {};

  constructor(private readonly output: Writable) {}

  write(message: Message, text: string = JSON.stringify(message)): void {
    const line = `${text}\n`;
    const last = this.waiting.at(-1);
    if (last !== undefined && last.length < WRITE_LENGTH) this.waiting[this.waiting.length - 1] = last + line;
    else this.waiting.push(line);
    this.unwritten += line.length;
    if (!this.isWriting) process.nextTick(this.writeNext);
    this.isWriting = true;
  }

  drained(): Promise<void> | null {
    if (this.unwritten < UNWRITTEN_LENGTH) return null;
    this.emptied ??= new Promise((resolve) => {
      this.onEmpty = resolve;
    });
    return this.emptied;
  }

  private readonly writeNext = (): void => {
    if (this.writing.length === 0) [this.writing, this.waiting] = [this.waiting.reverse(), []];
    const batch = this.writing.pop();
    if (batch === undefined) {
      this.isWriting = false;
      this.emptied = null;
      this.onEmpty();
      return;
    }
    this.unwritten -= batch.length;
    this.output.write(batch, this.writeNext);
  };
}
