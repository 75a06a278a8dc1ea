// Copies of a store's file, and the mark by which a copy that is put back is known as one.
import { closeSync, openSync, statSync } from "node:fs";
import type BetterSqlite3 from "better-sqlite3";
import { AcpRetryError } from "../../core/errors.js";
import { cannot } from "../failures.js";
import { newStoreId, restoredIdentity, type StoreContext } from "../identity.js";
import { applicationIdOf, connect, markIfCopy } from "./connect.js";
import { type Connection, type Database, MainFile, type Stamp } from "./connection.js";
import { LockWait } from "./lock-wait.js";
import { type FileKind, LEDGER, OUTBOX } from "./migrations.js";

export function kindOfFile(path: string): FileKind {
  if (!statSync(path).isFile()) throw new AcpRetryError("bad-input", `${path} is not a file`);
  const main = MainFile.hold(path);
  try {
    // Any other file is refused when it is opened as an outbox.
    return applicationIdOf(main) === LEDGER.applicationId ? LEDGER : OUTBOX;
  } finally {
    main.release();
  }
}

export function copyFile(path: string, kind: FileKind, to: string, context: StoreContext): Promise<void> {
  return withConnection(path, kind, context, ({ db }) => copyInto(db, to, context));
}

/**
 * Writes one snapshot to a new or empty file, without holding up any writer. The copy of a ledger keeps
 * `restoredAt` until it is opened, so that it takes another id each time that it is put back.
 */
export function copyInto(db: Database, to: string, { clock }: StoreContext): void {
  closeSync(openSync(to, "a", 0o600));
  db.prepare("VACUUM main INTO ?").run(to);
  const copy = new (db.constructor as typeof BetterSqlite3)(to);
  try {
    const mark: Partial<Stamp> = {
      id: newStoreId(clock),
      restoredAt: clock.now(),
      moved: false,
      checkpointed: 0,
    };
    copy.prepare("UPDATE acp_retry SET stamp = json_patch(stamp, ?)").run(JSON.stringify(mark));
  } finally {
    copy.close();
  }
}

export function markAsRestored(path: string, kind: FileKind, context: StoreContext): Promise<void> {
  return changeStamp(path, kind, context, restoredIdentity(kind.noun, context.clock));
}

export function changeStamp(
  path: string,
  kind: FileKind,
  context: StoreContext,
  change: Partial<Stamp>,
): Promise<void> {
  return withConnection(path, kind, context, (connection) => {
    // First, or a copy that nobody has opened yet would be marked after the user has accepted it.
    markIfCopy(connection, context);
    const write = (): Stamp => connection.writeStamp({ ...connection.readStamp(), ...change });
    connection.committed(connection.transaction("IMMEDIATE", write));
  });
}

async function withConnection(
  path: string,
  kind: FileKind,
  context: StoreContext,
  work: (connection: Connection) => void,
): Promise<void> {
  const connection = await connect(path, kind, context);
  try {
    await new LockWait(connection.path, context).whenFree(() => work(connection));
  } catch (error) {
    throw cannot(`use ${path}`, error);
  } finally {
    connection.close();
  }
}
