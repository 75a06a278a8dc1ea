// One connection to a store's file, and what it can tell of the files behind it.
import { closeSync, constants, fstatSync, openSync, readSync, statSync, writeSync } from "node:fs";
import type BetterSqlite3 from "better-sqlite3";
import { codeOf } from "../failures.js";
import type { FileKind } from "./migrations.js";

export type Database = BetterSqlite3.Database;
export type Statement = BetterSqlite3.Statement;

/** The one row of the table `acp_retry`. Every write transaction reads it, and counts itself in it. */
export interface Stamp {
  readonly id: string;
  readonly format: number;
  readonly restoredAt: number | null;
  readonly commits: number;
  /** How often the store has been written back after its file was lost. */
  readonly generation: number;
  /** This file was written back, and the store goes on in the new one. */
  readonly moved: boolean;
  /** The file in which the row was written. A copy has another. */
  readonly inode: number;
  /** The commits that have left the -wal file for the main one, as far as the writer knew. */
  readonly checkpointed: number;
}

/** The files that make up a database in WAL mode. */
export const PARTS = ["", "-wal", "-shm"] as const;
export type Part = (typeof PARTS)[number];

const COUNT_DIGITS = 16;

/**
 * The main file's own bytes, whatever its -wal file says and wherever it now is. Closing any descriptor of a
 * file drops all the process's POSIX locks on it, so the connections in a process share one, which the last closes.
 */
export class MainFile {
  private static readonly byInode = new Map<string, MainFile>();
  private users = 0;

  static hold(path: string): MainFile {
    const { dev, ino } = statSync(path, { bigint: true });
    const key = `${dev}:${ino}`;
    const file = MainFile.byInode.get(key) ?? new MainFile(key, openSync(path, "r"));
    MainFile.byInode.set(key, file);
    file.users++;
    return file;
  }

  private constructor(
    private readonly key: string,
    readonly descriptor: number,
  ) {}

  bytes(from: number, length: number): Buffer {
    const buffer = Buffer.alloc(length);
    return buffer.subarray(0, readSync(this.descriptor, buffer, 0, length, from));
  }

  release(): void {
    if (--this.users > 0) return;
    MainFile.byInode.delete(this.key);
    closeSync(this.descriptor);
  }
}

export class Connection {
  /** The stamp as this connection last read or wrote it. */
  stamp: Stamp;
  readonly inodes: Readonly<Record<Part, number | undefined>>;
  private readonly firstStamp: Stamp;
  private readonly statements = new Map<string, Statement>();
  /** The main file when it was last seen to be ours. */
  private verified: { readonly at: number; readonly stamp: Stamp | null };
  /** A ledger's -commits file. It holds the count of commits, so that an older copy of the ledger is known as one. */
  private counter: number | null = null;

  constructor(
    readonly path: string,
    readonly kind: FileKind,
    readonly db: Database,
    readonly main: MainFile,
  ) {
    this.stamp = this.readStamp();
    this.firstStamp = this.stamp;
    const { ino, mtimeMs } = fstatSync(main.descriptor);
    this.inodes = { "": ino, "-wal": this.inodeAt("-wal"), "-shm": this.inodeAt("-shm") };
    this.verified = { at: mtimeMs, stamp: this.stampInMainFile() };
  }

  /** Prepares each statement once. */
  sql(text: string): Statement {
    let statement = this.statements.get(text);
    if (statement === undefined) {
      statement = this.db.prepare(text);
      this.statements.set(text, statement);
    }
    return statement;
  }

  /** Commits what `work` does, or rolls it back if it throws. */
  transaction<T>(mode: "DEFERRED" | "IMMEDIATE", work: () => T): T {
    this.sql(`BEGIN ${mode}`).run();
    try {
      const result = work();
      this.sql("COMMIT").run();
      return result;
    } finally {
      if (this.db.inTransaction) this.db.exec("ROLLBACK");
    }
  }

  readStamp(): Stamp {
    return JSON.parse(this.sql("SELECT stamp FROM acp_retry").pluck().get() as string) as Stamp;
  }

  /** Inside a write transaction. Gives the new stamp, which counts that transaction. */
  writeStamp(stamp: Stamp): Stamp {
    const inMain = this.verified.stamp;
    const checkpointed = inMain !== null && isSameStore(inMain, stamp) ? inMain.commits : 0;
    const next = { ...stamp, commits: stamp.commits + 1, checkpointed };
    this.sql("UPDATE acp_retry SET stamp = ?").run(JSON.stringify(next));
    return next;
  }

  /** After the commit, or a kill between the two would make a sound ledger look like an old copy. */
  committed(stamp: Stamp): void {
    this.stamp = stamp;
    if (this.kind.noun !== "ledger") return;
    try {
      this.counter ??= openSync(`${this.path}-commits`, constants.O_WRONLY | constants.O_CREAT, 0o600);
    } catch (error) {
      // Its folder is gone. The ledger is written back next, and counted then.
      if (codeOf(error) === "ENOENT") return;
      throw error;
    }
    writeSync(this.counter, String(stamp.commits).padStart(COUNT_DIGITS, "0"), 0);
  }

  private inodeAt(part: Part): number | undefined {
    return statAt(this.path + part)?.ino;
  }

  /** Whether the file under that name is the one that we have open. No other can have its inode meanwhile. */
  isAtPath(part: Part): boolean {
    return this.inodes[part] !== undefined && this.inodeAt(part) === this.inodes[part];
  }

  /** Whether the next process to open the path would find what we have committed. It runs after every commit. */
  isInPlace(): boolean {
    const main = statAt(this.path);
    if (main?.ino !== this.inodes[""] || !this.isAtPath("-wal") || !this.isAtPath("-shm")) return false;
    return main?.mtimeMs === this.verified.at || !this.isOverwritten();
  }

  /**
   * Whether something like `cp` has written other bytes into the very file that we have open. SQLite would not
   * notice, and would lay our -wal file over them. A checkpoint changes the file too, but only ever forwards.
   */
  isOverwritten(): boolean {
    const { mtimeMs } = fstatSync(this.main.descriptor);
    if (mtimeMs === this.verified.at) return false;
    const before = this.verified.stamp;
    const isOurs = (found: Stamp | null): boolean => {
      if (found === null) return before === null;
      if (before !== null && isSameStore(before, this.stamp))
        return isSameStore(found, before) && found.commits >= before.commits;
      // After a write-back, the main file may still be catching up with the blank store that we wrote into.
      // If another process did the writing, we may never have seen that store's stamp, which names this very file.
      if (before === null && found.id !== this.stamp.id && found.inode === this.inodes[""]) return true;
      return [this.stamp, this.firstStamp, before].some(
        (known) => known !== null && isSameStore(found, known),
      );
    };
    let stamp = this.stampInMainFile();
    // The first read may have met another process's checkpoint halfway through the page.
    if (!isOurs(stamp)) stamp = this.stampInMainFile();
    if (!isOurs(stamp)) return true;
    this.verified = { at: mtimeMs, stamp };
    return false;
  }

  /** The stamp as of the last checkpoint. Its table is one page, in which the row's JSON stands as it is. */
  stampInMainFile(): Stamp | null {
    try {
      const size = this.db.pragma("page_size", { simple: true }) as number;
      const page = this.sql("SELECT rootpage FROM sqlite_schema WHERE name = 'acp_retry'").pluck().get();
      const text = this.main.bytes((Number(page) - 1) * size, size).toString("latin1");
      return JSON.parse(/\{"id":[^{}]*"checkpointed":\d+\}/.exec(text)?.[0] ?? "null") as Stamp | null;
    } catch {
      return null;
    }
  }

  /** If the main file is no longer at its path, SQLite leaves alone the side files that are there now. */
  close(): void {
    if (!this.db.open) return;
    this.db.close();
    this.main.release();
    if (this.counter !== null) closeSync(this.counter);
  }
}

export function isSameStore(one: Stamp, other: Stamp): boolean {
  return one.id === other.id && one.generation === other.generation;
}

const IF_ANY = { throwIfNoEntry: false } as const;

function statAt(path: string): { readonly ino: number; readonly mtimeMs: number } | undefined {
  return statSync(path, IF_ANY);
}
