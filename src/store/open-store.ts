import { AcpRetryError } from "../core/errors.js";
import type { LedgerStore } from "./ledger-store.js";
import { LocalStore } from "./local-store.js";
import { MemoryTables } from "./memory-tables.js";
import { LEDGER, OUTBOX } from "./sqlite/migrations.js";
import type { Store } from "./store.js";

export const DEFAULT_DB = ".acp-retry/outbox.db";
export const DEFAULT_LEDGER = ".acp-retry/ledger.db";
export const IN_MEMORY = ":memory:";

export async function openStore(db: string, now: () => number): Promise<Store> {
  if (db === IN_MEMORY) return new LocalStore(new MemoryTables(), now);
  // Imported here, so that a program with no file store never needs the native module.
  const { openDatabase } = await import("./sqlite/open-database.js");
  const { SqliteTables } = await import("./sqlite/sqlite-tables.js");
  return new LocalStore(new SqliteTables(await openDatabase(db, OUTBOX)), now);
}

export async function openLedgerStore(db: string): Promise<LedgerStore> {
  if (db === IN_MEMORY)
    throw new AcpRetryError("bad-input", "a ledger must outlive its process: give it a file");
  const { openDatabase } = await import("./sqlite/open-database.js");
  const { SqliteLedger } = await import("./sqlite/sqlite-ledger.js");
  return new SqliteLedger(await openDatabase(db, LEDGER), Date.now);
}
