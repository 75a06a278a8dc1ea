import { closeSync, mkdtempSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { AcpRetryError, messageOf } from "../core/errors.js";

/** A list of JSON values, of which only the last page is in memory. The others are in a private temporary file. */
export class Spool<T> implements Iterable<T> {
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
