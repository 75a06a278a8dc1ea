// An inbox file is taken whole or not at all, so every line is checked before the first is stored.
import { closeSync, createReadStream, mkdtempSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Warn } from "../base/callbacks.js";
import { AcpRetryError, messageOf } from "../core/errors.js";
import type { Arrival } from "../delivery/outbox.js";
import type { InboxEntry } from "../inbox/entry.js";
import { readInbox } from "../inbox/read.js";
import type { InboxMemory } from "./memory/inbox-memory.js";

/** Each template names a row's fields in braces, as in `Fix {Ticket title}` or `{customer.id}`. */
export interface InboxOptions {
  /** Default: the field `key`. */
  key?: string;
  /** Default: the field `prompt`. */
  prompt?: string;
  /** Default: the field `conversation`, if there is one. */
  conversation?: string;
  /** Default: the field `cwd`, if there is one. */
  cwd?: string;
  /** Default: the field `priority`, if there is one. */
  priority?: string;
  /** Default: the field `runAt`, if there is one. */
  runAt?: string;
  /** The code page of a file that is neither UTF-8 nor UTF-16, such as "windows-1252". */
  encoding?: string;
}

export interface InboxFile {
  readonly keys: string[];
  /** Can be gone through once. */
  readonly entries: Iterable<Arrival>;
}

const ERRORS_SHOWN = 10;
/** How much of an inbox is kept in memory while the rest is checked, in characters of JSON. */
const PAGE_LENGTH = 1024 * 1024;

interface Hooks {
  /** Stands in for the file's bytes. */
  readonly source?: AsyncIterable<Uint8Array> | undefined;
  readonly memory?: InboxMemory | undefined;
}

export async function readInboxFile(
  path: string,
  options: InboxOptions,
  warn: Warn,
  { source, memory }: Hooks = {},
): Promise<InboxFile> {
  const entries = new Spool<Arrival>();
  const keys = new Set<string>();
  const errors: string[] = [];
  try {
    for await (const item of readInbox(source ?? bytesOf(path), { ...options, name: path })) {
      const origin = `${path}, line ${item.line}: `;
      if (item.type === "entry") memory?.read(item.entry);
      if (item.type === "entry") entries.push(arrivalOf(item.entry, origin, keys));
      else if (item.type === "warning") warn(origin + item.message);
      else if (errors.push(origin + item.message) === ERRORS_SHOWN) break;
    }
    if (errors.length === 0) return { keys: [...keys], entries };
    throw new AcpRetryError("bad-input", `${errors.join("\n")}\nNothing from ${path} was stored or sent.`);
  } catch (error) {
    entries.discard();
    if (error instanceof AcpRetryError) throw error;
    throw new AcpRetryError("bad-input", `cannot read ${path}: ${messageOf(error)}`);
  }
}

/** Opens the file only once it is read. */
async function* bytesOf(path: string): AsyncGenerator<Uint8Array> {
  yield* createReadStream(path);
}

/** Only a key's first line may correct a stored prompt. Its second would replace the first, and so lose it. */
export function arrivalOf(entry: InboxEntry, origin: string, keysSoFar: Set<string>): Arrival {
  const corrects = !keysSoFar.has(entry.key);
  keysSoFar.add(entry.key);
  return { entry, origin, corrects };
}

/** A list of JSON values, of which only the last page is in memory. The others are in a private temporary file. */
class Spool<T> implements Iterable<T> {
  private page: string[] = [];
  private pageLength = 0;
  private readonly pageBytes: number[] = [];
  private file: number | null = null;

  push(value: T): void {
    const json = JSON.stringify(value);
    this.page.push(json);
    this.pageLength += json.length;
    if (this.pageLength >= PAGE_LENGTH) this.turnPage();
  }

  discard(): void {
    if (this.file !== null) closeSync(this.file);
    this.file = null;
  }

  private turnPage(): void {
    try {
      this.file ??= openNameless();
      const bytes = Buffer.from(`[${this.page}]`);
      writeFileSync(this.file, bytes);
      this.pageBytes.push(bytes.length);
      this.page = [];
      this.pageLength = 0;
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
      yield* JSON.parse(`[${this.page}]`) as T[];
    } finally {
      this.discard();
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
