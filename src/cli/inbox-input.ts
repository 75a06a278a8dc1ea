// The two ways in for an inbox: a file, which is taken whole or not at all, and a stream, line by line.
import { closeSync, createReadStream, mkdtempSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { AcpRetryError, hasCode, messageOf } from "../core/errors.js";
import type { Arrival } from "../delivery/outbox.js";
import type { InboxEntry } from "../inbox/entry.js";
import { readInbox } from "../inbox/read.js";
import type { Batch } from "./batch.js";
import { warn } from "./terminal.js";

const ERRORS_SHOWN = 10;
/** How much of a file is kept in memory while the rest is checked. */
const PAGE_BYTES = 1024 * 1024;
/** Lines that are being stored at once, and so share a commit. */
const STORING_AT_ONCE = 256;
/** When a run stops, lines that are already in the pipe are still stored, until it has been quiet this long. */
const QUIET_MS = 1_000;

export async function readInboxFile(
  path: string,
  onEntry?: (entry: InboxEntry) => void,
): Promise<{ keys: string[]; entries: Iterable<Arrival> }> {
  const entries = new Spool<Arrival>();
  const keys = new Set<string>();
  const errors: string[] = [];
  try {
    const file = createReadStream(path);
    let spooled = 0;
    for await (const item of readInbox(file)) {
      const origin = `${path}, line ${item.line}: `;
      if (item.type === "entry") {
        onEntry?.(item.entry);
        entries.push(arrivalOf(item.entry, origin, keys));
        if (file.bytesRead - spooled < PAGE_BYTES) continue;
        entries.turnPage();
        spooled = file.bytesRead;
      } else if (item.type === "warning") warn(origin + item.message);
      else if (errors.push(origin + item.message) === ERRORS_SHOWN) break;
    }
  } catch (error) {
    if (error instanceof AcpRetryError) throw error;
    throw new AcpRetryError("bad-input", `cannot read ${path}: ${messageOf(error)}`);
  }
  if (errors.length === 0) return { keys: [...keys], entries };
  throw new AcpRetryError(
    "bad-input",
    `${errors.join("\nerror: ")}\nNothing from ${path} was stored or sent.`,
  );
}

export async function streamInbox(batch: Batch): Promise<void> {
  const keys = new Set<string>();
  const storing = new Set<Promise<void>>();
  let failure: unknown;
  for await (const item of readInbox(stdinUntilStopped(batch))) {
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

/** Only a key's first line may correct a stored prompt. Its second would replace the first, and so lose it. */
function arrivalOf(entry: InboxEntry, origin: string, keysSoFar: Set<string>): Arrival {
  const corrects = !keysSoFar.has(entry.key);
  keysSoFar.add(entry.key);
  return { entry, origin, corrects };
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

/** A list of JSON values, of which only the last page is in memory. The others are in a private temporary file. */
class Spool<T> implements Iterable<T> {
  private page: T[] = [];
  private readonly pageBytes: number[] = [];
  private file: number | null = null;

  push(value: T): void {
    this.page.push(value);
  }

  turnPage(): void {
    try {
      this.file ??= openNameless();
      const bytes = Buffer.from(JSON.stringify(this.page));
      writeFileSync(this.file, bytes);
      this.pageBytes.push(bytes.length);
      this.page = [];
    } catch (error) {
      throw new AcpRetryError(
        "store-failed",
        `cannot keep a large inbox in ${tmpdir()}: ${messageOf(error)}`,
      );
    }
  }

  /** Can be gone through once. */
  *[Symbol.iterator](): Iterator<T> {
    try {
      let position = 0;
      for (const length of this.pageBytes) {
        const bytes = Buffer.allocUnsafe(length);
        position += readSync(this.file as number, bytes, { position });
        yield* JSON.parse(bytes.toString()) as T[];
      }
      yield* this.page.splice(0);
    } finally {
      if (this.file !== null) closeSync(this.file);
    }
  }
}

/** Deleted while it is open, so that not even a SIGKILL leaves prompts behind. */
function openNameless(): number {
  const folder = mkdtempSync(join(tmpdir(), "acp-retry-"));
  const file = openSync(join(folder, "spool"), "w+", 0o600);
  rmSync(folder, { recursive: true });
  return file;
}
