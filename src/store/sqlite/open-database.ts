import { chmodSync, closeSync, existsSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type BetterSqlite3 from "better-sqlite3";
import { AcpRetryError, messageOf } from "../../core/errors.js";
import type { FileKind } from "./migrations.js";

export type Database = BetterSqlite3.Database;
type Driver = typeof BetterSqlite3;

/** Longer than storing the largest inbox takes, which is the longest that we hold the write lock. */
const BUSY_TIMEOUT_MS = 60_000;
/** SQLite takes a file shorter than its header for an empty database, and would write over it. */
const HEADER_BYTES = 100;
const PAGE_BYTES = 4_096;
const OWNER_WRITES = 0o200;
/** Switching to WAL needs the file to itself, and does not wait for it as other statements do. */
const WAL_TRIES = 200;
const WAL_RETRY_MS = 25;

const ADVICE: readonly (readonly [RegExp, string])[] = [
  [/^(SQLITE_FULL|SQLITE_IOERR|ENOSPC|EDQUOT)/, "the disk may be full: make room, and try again"],
  [
    /^(SQLITE_READONLY|SQLITE_CANTOPEN|EACCES|EROFS)/,
    "the file, its side files and its folder must be writable",
  ],
];

/** Opens or creates the file, at the newest format. Any other file is refused untouched. */
export async function openDatabase(given: string, kind: FileKind): Promise<Database> {
  const Driver = await loadDriver();
  const path = resolve(given);
  let db: Database | undefined;
  try {
    createIfMissing(path);
    unlockSideFiles(path);
    inspect(Driver, path, kind);
    db = new Driver(path, { timeout: BUSY_TIMEOUT_MS });
    await switchToWal(db);
    db.pragma("synchronous = FULL");
    // On macOS a plain fsync stops at the drive's cache.
    db.pragma("fullfsync = ON");
    // Overwrites pruned text. Only a VACUUM also clears the copies left where a row once stood in a page.
    db.pragma("secure_delete = ON");
    migrate(db, path, kind);
    return db;
  } catch (error) {
    db?.close();
    if (error instanceof AcpRetryError) throw error;
    if (codeOf(error) === "SQLITE_NOTADB") throw notOurs(path, kind);
    throw new AcpRetryError("store-failed", `cannot open ${path}: ${describeFailure(error)}`, {
      cause: error,
    });
  }
}

/** SQLite's own words, and what to look at. A quota or a limit on file size shows only as an I/O error. */
export function describeFailure(error: unknown): string {
  const code = codeOf(error);
  const advice = ADVICE.find(([codes]) => typeof code === "string" && codes.test(code))?.[1];
  return advice === undefined ? messageOf(error) : `${messageOf(error)} (${advice})`;
}

async function loadDriver(): Promise<Driver> {
  try {
    const { default: Driver } = await import("better-sqlite3");
    // The native binary is only looked for when the first database opens.
    new Driver(":memory:").close();
    return Driver;
  } catch (error) {
    throw new AcpRetryError(
      "store-failed",
      "better-sqlite3 has no native binary for this Node. If install scripts are blocked, allow them for " +
        "better-sqlite3. Then run: npm rebuild better-sqlite3 --ignore-scripts=false " +
        "(it compiles for a few minutes where no binary can be fetched)",
      { cause: error },
    );
  }
}

/** Prompts are private. SQLite gives its side files the mode of the main one. */
function createIfMissing(path: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    closeSync(openSync(path, "wx", 0o600));
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    // One from `touch` is as new as one of ours. One that is in use keeps the mode that its owner gave it.
    const stat = statSync(path);
    if (stat.isFile() && stat.size === 0 && stat.uid === process.geteuid?.())
      chmodSync(path, stat.mode & 0o700);
  }
}

/** A look at a read-only store leaves read-only side files, which would bar writes after the store is mended. */
function unlockSideFiles(path: string): void {
  if ((statSync(path).mode & OWNER_WRITES) === 0) return;
  for (const side of [`${path}-wal`, `${path}-shm`]) {
    const stat = statSync(side, { throwIfNoEntry: false });
    if (stat !== undefined && stat.uid === process.geteuid?.() && (stat.mode & OWNER_WRITES) === 0)
      chmodSync(side, stat.mode | OWNER_WRITES);
  }
}

/**
 * Looks through SQLite and not at the bytes: closing a descriptor of our own would drop the POSIX locks of
 * every other connection in this process.
 */
function inspect(Driver: Driver, path: string, kind: FileKind): void {
  const stat = statSync(path);
  if (!stat.isFile() || (stat.size > 0 && stat.size < HEADER_BYTES)) throw notOurs(path, kind);
  // A writable connection would fold a left-over log into the file. A read-only one would leave side files.
  const readonly = existsSync(`${path}-wal`) || existsSync(`${path}-journal`);
  const db = new Driver(path, { readonly, timeout: BUSY_TIMEOUT_MS });
  try {
    db.transaction(() => formatOf(db, path, kind))();
  } catch (error) {
    if (codeOf(error) !== "SQLITE_READONLY_ROLLBACK") throw error;
    // A file of ours has a journal only while its first page is written. The writable connection rolls that
    // back, and checks again.
    if (stat.size > PAGE_BYTES) throw notOurs(path, kind);
  } finally {
    db.close();
  }
}

function formatOf(db: Database, path: string, kind: FileKind): number {
  const id = db.pragma("application_id", { simple: true });
  const format = db.pragma("user_version", { simple: true }) as number;
  const blank = id === 0 && format === 0 && db.prepare("SELECT 1 FROM sqlite_schema").get() === undefined;
  if (!blank && id !== kind.applicationId) throw notOurs(path, kind);
  if (format > kind.migrations.length) {
    throw new AcpRetryError(
      "store-refused",
      `${path} has format ${format}, from a newer acp-retry; this one reads up to ${kind.migrations.length}. ` +
        "Upgrade acp-retry. The file was not changed.",
    );
  }
  return format;
}

async function switchToWal(db: Database): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      db.pragma("journal_mode = WAL");
      return;
    } catch (error) {
      if (codeOf(error) !== "SQLITE_BUSY" || tries === WAL_TRIES) throw error;
      await delay(WAL_RETRY_MS);
    }
  }
}

function migrate(db: Database, path: string, kind: FileKind): void {
  if (db.transaction(() => formatOf(db, path, kind))() === kind.migrations.length) return;
  db.transaction(() => {
    // Read again under the write lock: another process may have migrated meanwhile.
    for (const sql of kind.migrations.slice(formatOf(db, path, kind)))
      typeof sql === "string" ? db.exec(sql) : sql(db);
    db.pragma(`application_id = ${kind.applicationId}`);
    db.pragma(`user_version = ${kind.migrations.length}`);
  }).immediate();
}

function notOurs(path: string, kind: FileKind): AcpRetryError {
  return new AcpRetryError("store-refused", `${path} is not an acp-retry ${kind.noun}. It was not changed.`);
}

function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | null)?.code;
}
