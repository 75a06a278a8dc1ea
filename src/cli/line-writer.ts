import type { Writable } from "node:stream";
import type { Message } from "../rpc/link.js";

/**
 * A socket's buffer holds far more messages in large writes than in small ones. The SDK's client reads all that is
 * there into a queue that slows down as it grows, so large writes would double its work on a long answer.
 */
const WRITE_LENGTH = 512;

/** Writes messages as lines, in order. Those of one tick share writes, and only one write is open at a time. */
export function lineWriter(output: Writable): (message: Message) => void {
  let batches: string[] = [];
  let written = 0;
  let isWriting = false;
  const writeNext = (): void => {
    const batch = batches[written];
    if (batch === undefined) {
      [batches, written, isWriting] = [[], 0, false];
      return;
    }
    batches[written++] = "";
    output.write(batch, writeNext);
  };
  return (message) => {
    const line = `${JSON.stringify(message)}\n`;
    const last = batches.length - 1;
    if (last >= written && (batches[last] as string).length < WRITE_LENGTH) batches[last] += line;
    else batches.push(line);
    if (!isWriting) process.nextTick(writeNext);
    isWriting = true;
  };
}
