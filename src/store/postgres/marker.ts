// The one row of the table `acp_retry`, which says what a schema is and whether it has been restored.
import { systemClock } from "../../base/clock.js";
import { restoredIdentity, type StoreKind } from "../identity.js";
import type { Sql } from "./sql.js";

export interface Marker {
  readonly kind: StoreKind;
  readonly format: number;
  readonly id: string;
}

/**
 * The row names the table and the transaction in which it was written. A dump that is loaded, here or elsewhere,
 * writes it in another transaction. Replication, VACUUM and `pg_upgrade` keep both numbers.
 */
export const NEW_ORIGIN = "'@.acp_retry'::regclass::oid || '/' || pg_current_xact_id()::xid";
export const IS_COPY = "origin <> tableoid || '/' || xmin";

/** Of several processes that find the same loss, only the first changes the id. */
export async function markAsRestored(sql: Sql, { kind, id }: Marker): Promise<void> {
  const next = restoredIdentity(kind, systemClock);
  await sql(
    `UPDATE @.acp_retry SET id = $2, restored_at = $3, origin = ${NEW_ORIGIN} WHERE id = $1`,
    id,
    next.id,
    next.restoredAt,
  );
}
