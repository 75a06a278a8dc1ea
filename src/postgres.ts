// The entry `acp-retry/postgres`. An outbox or a ledger in Postgres needs only a `postgres://` db.
import { resolve } from "node:path";
import AsyncLock from "async-lock";
import * as z from "zod";
import type { PromptInput } from "./api/open-outbox.js";
import { warnerOf } from "./base/callbacks.js";
import { callable, check } from "./base/check.js";
import { AcpRetryError } from "./core/errors.js";
import { submissionOf } from "./delivery/submission.js";
import { parseEntry } from "./inbox/entry.js";
import { checkSchemaName } from "./store/postgres/address.js";
import { addArrival } from "./store/postgres/intake.js";
import { OUTBOX_SCHEMA } from "./store/postgres/migrations.js";
import { inspect } from "./store/postgres/open-schema.js";
import { type Queryable, sqlOn } from "./store/postgres/sql.js";

export interface SendOptions {
  /** The outbox's schema, as in `?schema=` of its URL. Default: `acp_retry`. */
  schema?: string;
  /** The folder for a conversation that names none, as the outbox's option `cwd`. */
  cwd?: string;
  /** Default: `process.emitWarning`. */
  onWarning?: (message: string) => void;
}

const optionsSchema = z
  .strictObject({ schema: z.string(), cwd: z.string().min(1), onWarning: callable })
  .partial();

/** Sends on one client keep their order, also when they are not awaited one by one. */
const locks = new WeakMap<Queryable, AsyncLock>();

/**
 * Stores a prompt inside the transaction that `client` has open. It is delivered once that commits, and never
 * if it rolls back. Await it before you commit. The driver's errors come through as they are.
 */
export async function send(client: Queryable, input: PromptInput, options: SendOptions = {}): Promise<void> {
  check(optionsSchema, options, "options");
  // A pool would run the statements on some other connection, where they would commit at once.
  if (typeof client?.query !== "function" || "totalCount" in client) {
    throw new AcpRetryError(
      "bad-input",
      "send needs the pg client that has your transaction open, not a pool",
    );
  }
  const schema = checkSchemaName(options.schema ?? OUTBOX_SCHEMA.defaultName);
  const cwd = options.cwd === undefined ? null : resolve(options.cwd);
  const submission = submissionOf(parseEntry(input, warnerOf(options)), cwd, "");
  const sql = sqlOn(client, schema);
  const own = locks.get(client) ?? new AsyncLock({ maxPending: Number.POSITIVE_INFINITY });
  locks.set(client, own);
  await own.acquire("send", async () => {
    const found = await inspect(sql, schema, OUTBOX_SCHEMA);
    if (typeof found !== "object" || found.format !== OUTBOX_SCHEMA.migrations.length) {
      throw new AcpRetryError(
        "store-refused",
        `this database has no up-to-date outbox in the schema ${schema}. Open it once with openOutbox first.`,
      );
    }
    await addArrival(sql, schema, submission);
  });
}
