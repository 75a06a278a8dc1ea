// Copies of a store's file, and the mark by which a copy that is put back is known as one.
import { closeSync, fsyncSync, openSync, rmSync } from "node:fs";
import type BetterSqlite3 from "better-sqlite3";
import { newStoreId, restoredIdentity, type StoreContext } from "../identity.js";
import { connect } from "./connect.js";
import type { Database, Stamp } from "./connection.js";
import { cannot } from "./failures.js";
import { LockWait } from "./lock-wait.js";
import type { FileKind } from "./migrations.js";

/**
 * Writes one snapshot to a new file, without holding up any writer. The copy of a ledger keeps `restoredAt` until
 * it is opened, so that it takes another id each time that it is put back.
 */
export function copyInto(db: Database, to: string, { clock }: StoreContext): void {
  const descriptor = openSync(to, "wx", 0o600);
  try {
    db.prepare("VACUUM main INTO ?").run(to);
    const copy = new (db.constructor as typeof BetterSqlite3)(to);
    try {
      copy
        .prepare("UPDATE acp_retry SET stamp = json_patch(stamp, ?)")
        .run(
          JSON.stringify({ id: newStoreId(clock), restoredAt: clock.now(), moved: false, checkpointed: 0 }),
        );
    } finally {
      copy.close();
    }
    fsyncSync(descriptor);
  } catch (error) {
    rmSync(to, { force: true });
    throw error;
  } finally {
    closeSync(descriptor);
  }
}

export function markAsRestored(path: string, kind: FileKind, context: StoreContext): Promise<void> {
  return changeStamp(path, kind, context, () => restoredIdentity(kind.noun, context.clock));
}

export async function changeStamp(
  path: string,
  kind: FileKind,
  context: StoreContext,
  change: (stamp: Stamp) => Partial<Stamp>,
): Promise<void> {
  const connection = await connect(path, kind, context);
  try {
    const write = (): Stamp => {
      const stamp = connection.readStamp();
      return connection.writeStamp({ ...stamp, ...change(stamp) });
    };
    await new LockWait(path, context).whenFree(() => connection.transaction("IMMEDIATE", write));
  } catch (error) {
    throw cannot(`use ${path}`, error);
  } finally {
    connection.close();
  }
}
