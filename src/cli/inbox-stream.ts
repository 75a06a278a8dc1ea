// `run -`: an inbox on stdin, whose lines are stored as they come.
import { arrivalOf, type InboxOptions } from "../api/inbox-file.js";
import { AcpRetryError, hasCode, messageOf } from "../core/errors.js";
import { readInbox } from "../inbox/read.js";
import type { Batch } from "./batch.js";
import { warn } from "./terminal.js";

/** Lines that are being stored at once, and so share a commit. */
const STORING_AT_ONCE = 256;
/** When a run stops, lines that are already in the pipe are still stored, until it has been quiet this long. */
const QUIET_MS = 1_000;

export async function streamInbox(batch: Batch, options: InboxOptions): Promise<void> {
  const keys = new Set<string>();
  const storing = new Set<Promise<void>>();
  let failure: unknown;
  // Ctrl-C ends the producer too, wherever it is in its output.
  const isCutOff = (): boolean => batch.isInterrupted || !process.stdin.readableEnded;
  for await (const item of readInbox(stdinUntilStopped(batch), { ...options, isCutOff })) {
    const origin = `stdin, line ${item.line}: `;
    if (item.type === "warning") warn(origin + item.message);
    if (item.type === "error") batch.refuse(origin + item.message);
    if (item.type !== "entry") continue;
    const stored = batch.outbox
      .add([arrivalOf(item.entry, origin, keys)])
      .then(
        () => batch.follow([item.entry.key]),
        (error) => {
          if (hasCode(error, "key-conflict") || hasCode(error, "bad-input")) batch.refuse(error.message);
          else failure ??= new AcpRetryError("store-failed", `${origin}not stored: ${messageOf(error)}`);
          if (failure !== undefined) process.stdin.destroy();
        },
      )
      .finally(() => storing.delete(stored));
    storing.add(stored);
    if (storing.size >= STORING_AT_ONCE) await Promise.all(storing);
    if (failure !== undefined) break;
  }
  await Promise.all(storing);
  if (failure !== undefined) throw failure;
}

async function* stdinUntilStopped({ stopping, hurry }: Batch): AsyncGenerator<Uint8Array> {
  const { stdin } = process;
  let timer: NodeJS.Timeout | undefined;
  const watchForQuiet = (): void => {
    clearTimeout(timer);
    if (stopping.aborted) timer = setTimeout(() => stdin.destroy(), QUIET_MS).unref();
  };
  stopping.addEventListener("abort", watchForQuiet);
  hurry.addEventListener("abort", () => stdin.destroy());
  watchForQuiet();
  try {
    for await (const chunk of stdin) {
      clearTimeout(timer);
      yield chunk;
      watchForQuiet();
    }
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_STREAM_PREMATURE_CLOSE") return;
    throw new AcpRetryError("bad-input", `cannot read stdin: ${messageOf(error)}`);
  }
}
