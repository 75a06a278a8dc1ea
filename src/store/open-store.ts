import { existsSync } from "node:fs";
import { systemClock } from "../base/clock.js";
import { AcpRetryError } from "../core/errors.js";
import type { StoreContext } from "./identity.js";
import type { LedgerStore } from "./ledger-store.js";
import { MemoryStore } from "./memory-store.js";
import { isUrl } from "./postgres/address.js";
import type { Store } from "./store.js";

export const DEFAULT_DB = ".acp-retry/outbox.db";
export const DEFAULT_LEDGER = ".acp-retry/ledger.db";
export const IN_MEMORY = ":memory:";

type Warn = (message: string) => void;

/** Finds out without creating anything. */
export async function outboxExists(db: string): Promise<boolean> {
  if (!isUrl(db)) return existsSync(db);
  const { schemaExists } = await import("./postgres/open-schema.js");
  const { OUTBOX_SCHEMA } = await import("./postgres/migrations.js");
  return schemaExists(db, OUTBOX_SCHEMA);
}

export async function openStore(db: string, context: StoreContext): Promise<Store> {
  if (isUrl(db)) return (await import("./postgres/postgres-store.js")).PostgresStore.open(db, context);
  if (db === IN_MEMORY) return new MemoryStore(context.clock);
  // Imported here, so that a program with no file store never needs the native module.
  return (await import("./sqlite/sqlite-store.js")).SqliteStore.open(db, context);
}

export async function openLedgerStore(db: string, warn: Warn = () => {}): Promise<LedgerStore> {
  if (isUrl(db)) return (await import("./postgres/postgres-ledger.js")).PostgresLedger.open(db, warn);
  if (db === IN_MEMORY)
    throw new AcpRetryError("bad-input", "a ledger must outlive its process: give it a file");
  const { SqliteLedger } = await import("./sqlite/sqlite-ledger.js");
  return SqliteLedger.open(db, { clock: systemClock, warn });
}
