// Puts a store back at its path after `git clean`, `rm -rf` or a checkout has taken its files in mid-run.
//
// A deleted file lives on, with its locks, for the processes that have it open. The first of them to notice opens
// whatever is at the path now, or a new store, and in one transaction copies every table into it and marks the
// deleted file as moved. The others see that mark, and open the path again. A process that was using what stood at
// the path sees its stamp change, and stops. What it had stored is kept in a file beside the store.
import {
  chmodSync,
  copyFileSync,
  existsSync,
  fstatSync,
  mkdirSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import { sleep } from "../../base/clock.js";
import { AcpRetryError, hasCode } from "../../core/errors.js";
import { codeOf } from "../failures.js";
import { OWN_FOLDER } from "../git-ignore.js";
import { lostCommits, replacedWhileOpen, restoredIdentity, type StoreContext } from "../identity.js";
import { connect, makeDurable } from "./connect.js";
import { type Connection, isSameStore, PARTS, type Stamp } from "./connection.js";
import { copyInto, markAsRestored } from "./copies.js";
import { LockWait } from "./lock-wait.js";

/** If the file that a store moved to is lost too, those who have that one open get this long to write it back. */
const SUCCESSOR_TRIES = 50;
/** Whatever deleted the files may still be at work, and take the new ones as we open them. */
const MOST_FAILURES = 5;
const PAUSE_MS = 100;

/** The folders on the way to a store, from the top, with their modes. */
export type Folders = readonly (readonly [path: string, mode: number])[];

export function foldersOf(path: string): Folders {
  const folder = dirname(path);
  return folder === path ? [] : [...foldersOf(folder), [folder, statSync(folder).mode & 0o7777]];
}

/** Gives the connection on which the store goes on, or throws `store-refused` if this process must stop. */
export async function writeBack(
  old: Connection,
  folders: Folders,
  context: StoreContext,
): Promise<Connection> {
  const { path, kind } = old;
  const lock = new LockWait(path, context);
  if (old.isOverwritten()) throw await giveUpOverwritten(old, context);
  for (let tries = 1, failures = 0; ; tries++) {
    let next: Connection | undefined;
    try {
      await lock.whenFree(() => old.transaction("IMMEDIATE", () => clearAway(old)));
      makeFolders(folders);
      const occupant = await openOccupant(old, context);
      next = occupant;
      const outcome = await lock.whenFree(() => moveInto(occupant, old, tries >= SUCCESSOR_TRIES, context));
      if (outcome === "stale") throw lostCommits(kind.noun, path, "its newest file was deleted");
      if (outcome === "moved") {
        for (const part of PARTS) rmSync(clearedName(old) + part, { force: true });
        return occupant;
      }
    } catch (error) {
      const isOurDecision = error instanceof AcpRetryError && error.cause === undefined;
      if (isOurDecision || ++failures > MOST_FAILURES) {
        next?.close();
        throw error;
      }
    }
    next?.close();
    await sleep(context.clock, PAUSE_MS);
  }
}

function clearedName(old: Connection): string {
  return `${old.path}.replaced-${old.inodes[""]}`;
}

function asideName(path: string, { clock }: StoreContext): string {
  return `${path}.replaced-${clock.uniqueId().slice(0, 8)}`;
}

/** What is left of our files must not be taken for a part of the new database. It is kept until that is whole. */
function clearAway(old: Connection): void {
  for (const part of PARTS) {
    if (old.isAtPath(part)) renameSync(old.path + part, clearedName(old) + part);
  }
}

function makeFolders(folders: Folders): void {
  for (const [folder, mode] of folders) {
    // Git makes a folder anew with the default mode. One that is the user's is theirs to change.
    if (mkdirSync(folder, { recursive: true, mode }) !== undefined || basename(folder) === OWN_FOLDER)
      chmodSync(folder, mode);
  }
}

async function openOccupant({ path, kind }: Connection, context: StoreContext): Promise<Connection> {
  try {
    return await connect(path, kind, context);
  } catch (error) {
    if (!hasCode(error, "store-refused") && codeOf((error as Error).cause) !== "SQLITE_CORRUPT") throw error;
    const aside = asideName(path, context);
    for (const part of PARTS) if (existsSync(path + part)) renameSync(path + part, aside + part);
    context.warn(`something that is no ${kind.noun} was put at ${path}. It is now at ${aside}.`);
    return connect(path, kind, context);
  }
}

/** Decides and copies under the write locks of both files, so that of many processes only one copies. */
function moveInto(
  next: Connection,
  old: Connection,
  isLastTry: boolean,
  context: StoreContext,
): "moved" | "wait" | "stale" {
  const { path, kind, db } = old;
  let news: string | null = null;
  let written: Stamp | null = null;
  db.prepare("ATTACH ? AS next").run(path);
  try {
    makeDurable(db, "next");
    const outcome = old.transaction("IMMEDIATE", () => {
      // ATTACH goes by name. If the files were lost again meanwhile, it has opened others than `next` has.
      if (!PARTS.every((part) => next.isAtPath(part))) return "wait";
      const [ours, theirs] = [old.readStamp(), next.readStamp()];
      if (!isSameStore(ours, old.stamp) || ours.format !== old.stamp.format)
        throw replacedWhileOpen(kind.noun, path);
      if (theirs.id === ours.id && theirs.generation > ours.generation)
        return ours.moved ? "moved" : "forked";
      if (ours.moved && !isLastTry) return "wait";
      news = `${path} was deleted or replaced while in use, and has been written back.`;
      if (theirs.commits > 0) news += ` What stood in its place is now at ${keepAside(next, context)}.`;
      const { mode } = fstatSync(old.main.descriptor);
      for (const part of PARTS) chmodSync(path + part, mode);
      copyTables(old);
      const stamp: Stamp = {
        ...ours,
        ...(ours.moved && restoredIdentity(kind.noun, context.clock)),
        commits: Math.max(ours.commits, theirs.commits) + 1,
        generation: ours.generation + 1,
        moved: false,
        inode: fstatSync(next.main.descriptor).ino,
        checkpointed: 0,
      };
      db.prepare("UPDATE next.acp_retry SET stamp = ?").run(JSON.stringify(stamp));
      old.writeStamp({ ...ours, moved: true });
      written = stamp;
      return ours.moved ? "stale" : "moved";
    });
    if (outcome === "forked") {
      throw new AcpRetryError(
        "store-refused",
        `this process was using an older copy of ${path}, and another has written the newest back. ` +
          `What this one stored is now at ${keepAside(old, context)}. Start it again.`,
      );
    }
    // Not read back: if that failed, we would let go of the only file that has the store.
    if (outcome === "moved") next.committed(written ?? next.readStamp());
    if (outcome === "moved" && news !== null) context.warn(news);
    return outcome;
  } finally {
    db.exec("DETACH next");
  }
}

function keepAside(connection: Connection, context: StoreContext): string {
  const aside = asideName(connection.path, context);
  copyInto(connection.db, aside, context);
  return aside;
}

function copyTables({ db }: Connection): void {
  // SQLite's own table of AUTOINCREMENT counters comes last, since filling the others changes it.
  const tables = db
    .prepare(
      `SELECT name FROM next.sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_stat%'
       ORDER BY name = 'sqlite_sequence'`,
    )
    .pluck()
    .all() as string[];
  for (const table of tables) {
    db.exec(`DELETE FROM next."${table}"; INSERT INTO next."${table}" SELECT * FROM main."${table}"`);
  }
}

/** Our pages are gone, so nothing can be written back. The file that was copied in is kept whole, and marked. */
async function giveUpOverwritten(old: Connection, context: StoreContext): Promise<AcpRetryError> {
  const { path, kind } = old;
  // Another process's write-back or mark also changes the main file, but through SQLite.
  const inMain = old.stampInMainFile();
  if (inMain !== null && inMain.inode === old.inodes[""] && !isSameStore(inMain, old.stamp)) {
    if (isSameStore(inMain, old.readStamp())) return replacedWhileOpen(kind.noun, path);
  }
  for (let size = -1; size !== fstatSync(old.main.descriptor).size; await sleep(context.clock, PAUSE_MS)) {
    size = fstatSync(old.main.descriptor).size;
  }
  if (old.isAtPath("")) {
    // Under a new inode, or closing our connection would fold our -wal file into it.
    const copy = asideName(path, context);
    copyFileSync(path, copy);
    for (const part of ["-wal", "-shm"] as const)
      if (old.isAtPath(part)) rmSync(path + part, { force: true });
    renameSync(copy, path);
    // What was copied in may be no store at all. The next process to open it then says so.
    await markAsRestored(path, kind, context).catch(() => {});
  }
  return lostCommits(kind.noun, path, "another file was copied over it while it was in use");
}
