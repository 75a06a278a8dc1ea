import { LocalStore } from "./local-store.js";
import { MemoryTables } from "./memory-tables.js";
import type { Store } from "./store.js";

export const DEFAULT_DB = ".acp-retry/outbox.db";
export const IN_MEMORY = ":memory:";

export async function openStore(db: string, now: () => number): Promise<Store> {
  if (db === IN_MEMORY) return new LocalStore(new MemoryTables(), now);
  // Imported here, so that a program with no file store never needs the native module.
  const { openDatabase } = await import("./sqlite/open-database.js");
  const { SqliteTables } = await import("./sqlite/sqlite-tables.js");
  return new LocalStore(new SqliteTables(await openDatabase(db)), now);
}
