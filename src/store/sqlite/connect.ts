// Opens or creates a store's file, and brings it to the newest format. Any other file is refused untouched.
import {
  chmodSync,
  closeSync,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname, resolve } from "node:path";
import type BetterSqlite3 from "better-sqlite3";
import { AcpRetryError } from "../../core/errors.js";
import { cannot, codeOf } from "../failures.js";
import { keepOutOfGit } from "../git-ignore.js";
import {
  ledgerWasRestored,
  newerFormat,
  newStoreId,
  restoredIdentity,
  type StoreContext,
} from "../identity.js";
import { Connection, type Database, isSameStore, MainFile, type Stamp } from "./connection.js";
import { LockWait } from "./lock-wait.js";
import type { FileKind } from "./migrations.js";

type Driver = typeof BetterSqlite3;

/** SQLite takes a file shorter than its header for an empty database, and would write over it. */
const HEADER_BYTES = 100;
const PAGE_BYTES = 4_096;
const OWNER_WRITES = 0o200;
/** Places in the header. The first holds 1 unless the file is in WAL mode. */
const WRITE_VERSION_AT = 18;
const APPLICATION_ID_AT = 68;

export async function connect(given: string, kind: FileKind, context: StoreContext): Promise<Connection> {
  const Driver = await loadDriver();
  try {
    createIfMissing(resolve(given));
    const path = realpathSync(given);
    const lock = new LockWait(path, context);
    for (;;) {
      const connection = await lock.whenFree(() => tryToOpen(Driver, path, kind, context));
      if (connection !== null) return connection;
    }
  } catch (error) {
    throw codeOf(error) === "SQLITE_NOTADB"
      ? notOurs(resolve(given), kind)
      : cannot(`open ${resolve(given)}`, error);
  }
}

/**
 * SQLite finds the side files by name, so with a deleted main file it would use, and corrupt, those of the next
 * store at the path. That is why a try that fails leaves nothing open. Null if the file was lost meanwhile.
 */
function tryToOpen(Driver: Driver, path: string, kind: FileKind, context: StoreContext): Connection | null {
  createIfMissing(path);
  const stat = statSync(path);
  if (!stat.isFile() || (stat.size > 0 && stat.size < HEADER_BYTES)) throw notOurs(path, kind);
  const main = MainFile.hold(path);
  let db: Database | undefined;
  let connection: Connection | null = null;
  try {
    dropSideFilesOfReplacedFile(path, main, kind);
    unlockSideFiles(path);
    checkForLostLog(Driver, path, main, kind);
    inspect(Driver, path, kind);
    keepOutOfGit(path);
    db = new Driver(path, { timeout: 0 });
    db.pragma("journal_mode = WAL");
    // For a new file that took several syncs to disk, and the side files are opened only next.
    if (statSync(path, { throwIfNoEntry: false })?.ino !== fstatSync(main.descriptor).ino) return null;
    makeDurable(db, "main");
    // SQLite walks its whole page cache at each commit that has split a page, so the driver's 16 MB is slow.
    db.pragma("cache_size = -2048");
    migrate(db, path, kind, context);
    connection = new Connection(path, kind, db, main);
    return connection;
  } finally {
    if (connection === null) {
      db?.close();
      main.release();
    }
  }
}

export function makeDurable(db: Database, schema: string): void {
  db.pragma(`${schema}.synchronous = FULL`);
  // On macOS a plain fsync stops at the drive's cache.
  db.pragma("fullfsync = ON");
  // Overwrites pruned text. Only a VACUUM also clears the copies left where a row once stood in a page.
  db.pragma(`${schema}.secure_delete = ON`);
}

export async function loadDriver(): Promise<Driver> {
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

/** Null for a file that is too short, or is no database. */
export function applicationIdOf(main: MainFile): number | null {
  const header = main.bytes(0, HEADER_BYTES);
  return header.length < HEADER_BYTES ? null : header.readInt32BE(APPLICATION_ID_AT);
}

/** Prompts are private. SQLite gives its side files the mode of the main one. */
function createIfMissing(path: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  // Side files with no main file belong to a deleted one, which another process may still have open.
  const leftOver = sideFilesOf(path);
  if (!existsSync(path)) for (const side of leftOver) rmSync(side, { force: true });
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

function sideFilesOf(path: string): string[] {
  return [`${path}-wal`, `${path}-shm`].filter((side) => existsSync(side));
}

/** A backup is not in WAL mode. SQLite would still lay the replaced file's log over it, and corrupt it. */
function dropSideFilesOfReplacedFile(path: string, main: MainFile, kind: FileKind): void {
  const leftOver = sideFilesOf(path);
  if (applicationIdOf(main) !== kind.applicationId || main.bytes(WRITE_VERSION_AT, 1)[0] !== 1) return;
  for (const side of leftOver) rmSync(side, { force: true });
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
 * If the log or its index is missing, whoever has the file open has lost it, and is about to write the store back.
 * That would drop all that we had stored meanwhile, so this finds the file locked until then.
 */
function checkForLostLog(Driver: Driver, path: string, main: MainFile, kind: FileKind): void {
  if (sideFilesOf(path).length === 2 || applicationIdOf(main) !== kind.applicationId) return;
  const db = new Driver(path, { timeout: 0 });
  try {
    db.pragma("locking_mode = EXCLUSIVE");
    db.pragma("user_version");
  } catch (error) {
    // A file that is read-only cannot be locked. Any other fault shows again when it is inspected.
    if (codeOf(error).startsWith("SQLITE_BUSY")) throw error;
  } finally {
    db.close();
  }
}

function inspect(Driver: Driver, path: string, kind: FileKind): void {
  const { size } = statSync(path);
  // A writable connection would fold a left-over log into the file. A read-only one would leave side files.
  const readonly = existsSync(`${path}-wal`) || existsSync(`${path}-journal`);
  const db = new Driver(path, { readonly, timeout: 0 });
  try {
    db.transaction(() => formatOf(db, path, kind))();
  } catch (error) {
    if (codeOf(error) !== "SQLITE_READONLY_ROLLBACK") throw error;
    // A file of ours has a journal only while it is switched to WAL mode. The writable connection rolls that
    // back, and checks again.
    const main = MainFile.hold(path);
    const isOurs = size <= PAGE_BYTES || applicationIdOf(main) === kind.applicationId;
    main.release();
    if (!isOurs) throw notOurs(path, kind);
  } finally {
    db.close();
  }
}

function formatOf(db: Database, path: string, kind: FileKind): number {
  const id = db.pragma("application_id", { simple: true });
  const format = db.pragma("user_version", { simple: true }) as number;
  const blank = id === 0 && format === 0 && db.prepare("SELECT 1 FROM sqlite_schema").get() === undefined;
  if (!blank && id !== kind.applicationId) throw notOurs(path, kind);
  if (format > kind.migrations.length) throw newerFormat(path, format, kind.migrations.length);
  return format;
}

/** All steps are one transaction, so a kill leaves the old format whole. */
function migrate(db: Database, path: string, kind: FileKind, { clock }: StoreContext): void {
  const newest = kind.migrations.length;
  const hasStamp = (): boolean =>
    db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'acp_retry'").get() !== undefined;
  const isCurrent = (): boolean => formatOf(db, path, kind) === newest && hasStamp();
  if (db.transaction(isCurrent)()) return;
  db.transaction(() => {
    // Asked again under the write lock: another process may have migrated meanwhile.
    if (isCurrent()) return;
    const format = formatOf(db, path, kind);
    const stamp: Stamp = {
      id: newStoreId(clock),
      format,
      restoredAt: null,
      // A store with no commits holds nothing.
      commits: format === 0 ? 0 : 1,
      generation: 0,
      moved: false,
      inode: statSync(path).ino,
      checkpointed: 0,
    };
    if (!hasStamp()) {
      db.exec("CREATE TABLE acp_retry (stamp TEXT NOT NULL) STRICT");
      db.prepare("INSERT INTO acp_retry VALUES (?)").run(JSON.stringify(stamp));
    }
    for (const step of kind.migrations.slice(format)) {
      if (typeof step === "string") db.exec(step);
      else step(db);
    }
    db.exec(`UPDATE acp_retry SET stamp = json_set(stamp, '$.format', ${newest})`);
    // A step may bring an id over from an older format, but a new store's id is the clock's.
    if (format === 0) db.prepare("UPDATE acp_retry SET stamp = json_set(stamp, '$.id', ?)").run(stamp.id);
    db.pragma(`application_id = ${kind.applicationId}`);
    db.pragma(`user_version = ${newest}`);
  }).immediate();
  // So that the main file says what it is.
  db.pragma("wal_checkpoint(PASSIVE)");
}

/** Gives a new identity to a file that shows itself to be an older copy. It takes the write lock only then. */
export function markIfCopy(connection: Connection, { clock, warn }: StoreContext): void {
  const { path, kind } = connection;
  const look = (): { stamp: Stamp; counted: number; isCopy: boolean } => {
    // In this order, since both counts can only grow meanwhile.
    const counted = kind.noun === "ledger" ? countedCommits(path) : 0;
    const stamp = connection.readStamp();
    const inMain = connection.stampInMainFile();
    const isUnderNewerLog =
      inMain !== null && isSameStore(inMain, stamp) && inMain.commits < stamp.checkpointed;
    const isLedgerCopy =
      kind.noun === "ledger" &&
      (stamp.restoredAt !== null || stamp.commits < counted || stamp.inode !== connection.inodes[""]);
    return { stamp, counted, isCopy: stamp.moved || isUnderNewerLog || isLedgerCopy };
  };
  const first = look();
  connection.stamp = first.stamp;
  if (!first.isCopy) return;
  let wasInUse = false;
  const marked = connection.transaction("IMMEDIATE", () => {
    const { stamp, counted, isCopy } = look();
    if (!isCopy) return stamp;
    wasInUse = stamp.commits > 0;
    return connection.writeStamp({
      ...stamp,
      ...restoredIdentity(kind.noun, clock),
      commits: Math.max(stamp.commits, counted),
      moved: false,
      inode: fstatSync(connection.main.descriptor).ino,
    });
  });
  connection.committed(marked);
  if (wasInUse && kind.noun === "ledger") warn(ledgerWasRestored(path));
}

function countedCommits(path: string): number {
  return existsSync(`${path}-commits`) ? Number(readFileSync(`${path}-commits`, "latin1")) || 0 : 0;
}

function notOurs(path: string, kind: FileKind): AcpRetryError {
  return new AcpRetryError("store-refused", `${path} is not an acp-retry ${kind.noun}. It was not changed.`);
}
