// Backups, and the mark by which a store is known to lack what happened later. Each function takes a file or a URL.
import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { AcpRetryError, hasCode } from "../core/errors.js";
import { cannot } from "./failures.js";
import { keepOutOfGit } from "./git-ignore.js";
import type { StoreContext, StoreKind } from "./identity.js";
import { outboxExists } from "./open-store.js";
import { isUrl, parseAddress } from "./postgres/address.js";
import type { Database } from "./postgres/database.js";
import { dump, libpqUrl } from "./postgres/dump.js";
import { LEDGER_SCHEMA, OUTBOX_SCHEMA } from "./postgres/migrations.js";
import { openSchema, schemaExists } from "./postgres/open-schema.js";
import { changeStamp, copyFile, kindOfFile, markAsRestored } from "./sqlite/copies.js";
import { LEDGER, OUTBOX } from "./sqlite/migrations.js";

export interface Backup {
  /** `outbox` also where a dump has a ledger beside it. */
  readonly kind: StoreKind;
  readonly path: string;
  /** A sentence on how to put it back. */
  readonly restore: string;
}

interface Source {
  readonly kind: StoreKind;
  readonly restore: string;
  copyTo(file: string): Promise<void>;
}

/** Copies an outbox or a ledger, also while it is in use, to a file that does not exist yet. */
export async function backUp(db: string, to: string, context: StoreContext): Promise<Backup> {
  if (isUrl(to)) throw new AcpRetryError("bad-input", "a backup goes to a file, and not to a URL");
  const path = resolve(to);
  // The side files of a deleted database would be laid over the copy.
  const taken = [path, `${path}-wal`].find((file) => existsSync(file));
  if (taken !== undefined)
    throw new AcpRetryError("bad-input", `${taken} exists, and was not changed. Name a new file.`);
  const { kind, restore, copyTo } = await (isUrl(db) ? schemasAt : fileAt)(db, context);
  // It gets its name only when it is whole and marked, so that a kill leaves nothing that passes for a backup.
  const partial = `${path}.partial-${context.clock.uniqueId().slice(0, 8)}`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    keepOutOfGit(join(realpathSync(dirname(path)), basename(path)));
    const descriptor = openSync(partial, "wx", 0o600);
    try {
      await copyTo(partial);
      fsyncSync(descriptor);
      renameSync(partial, path);
    } finally {
      closeSync(descriptor);
      rmSync(partial, { force: true });
    }
  } catch (error) {
    throw cannot(`write ${path}`, error);
  }
  return { kind, path, restore };
}

async function fileAt(db: string, context: StoreContext): Promise<Source> {
  if (!existsSync(db)) throw nothingAt(db);
  const kind = kindOfFile(db);
  return {
    kind: kind.noun,
    restore: `To restore it, stop all that uses ${resolve(db)}, and copy the backup over that file.`,
    copyTo: (file) => copyFile(db, kind, file, context),
  };
}

async function schemasAt(url: string, { warn }: StoreContext): Promise<Source> {
  const kinds = [];
  const refusals = [];
  for (const kind of [OUTBOX_SCHEMA, LEDGER_SCHEMA]) {
    try {
      if (await schemaExists(url, kind)) kinds.push(kind);
    } catch (error) {
      if (!hasCode(error, "store-refused")) throw error;
      refusals.push(error);
    }
  }
  const address = parseAddress(url, OUTBOX_SCHEMA.defaultName);
  if (kinds[0] === undefined) throw refusals[0] ?? nothingAt(address.shown);
  // A dump of format 1 would not be known as one.
  for (const kind of kinds) await (await openSchema(url, kind, warn)).close();
  const schemas = kinds.map(({ defaultName }) => parseAddress(url, defaultName).schema);
  const target = `'${libpqUrl(address).replaceAll("'", "%27")}'`;
  return {
    kind: kinds[0].noun,
    restore: `To restore it, stop all that uses the database, and run: psql -1 -v ON_ERROR_STOP=1 -f BACKUP ${target}`,
    copyTo: (file) => dump(address, schemas, file),
  };
}

function nothingAt(name: string): AcpRetryError {
  return new AcpRetryError("bad-input", `there is no outbox or ledger at ${name}`);
}

/** For a store that has gone back in time and cannot tell so itself, as after a restore of a whole disk. */
export async function markRestored(
  db: string,
  context: StoreContext,
  kind: StoreKind = "outbox",
): Promise<void> {
  if (!isUrl(db)) {
    if (!existsSync(db)) throw nothingAt(db);
    return markAsRestored(db, kind === "outbox" ? OUTBOX : LEDGER, context);
  }
  const schema = kind === "outbox" ? OUTBOX_SCHEMA : LEDGER_SCHEMA;
  if (!(await schemaExists(db, schema))) throw nothingAt(parseAddress(db, schema.defaultName).shown);
  await using(openSchema(db, schema, context.warn), (database) => database.markAsRestored());
}

/** Lets workers use a restored outbox. It does nothing to any other, and creates none. */
export async function acceptRestored(db: string, context: StoreContext): Promise<void> {
  if (!(await outboxExists(db))) return;
  if (isUrl(db))
    await using(openSchema(db, OUTBOX_SCHEMA, context.warn), (database) => database.acceptRestored());
  else await changeStamp(db, OUTBOX, context, { restoredAt: null });
}

async function using(opening: Promise<Database>, work: (database: Database) => Promise<void>): Promise<void> {
  const database = await opening;
  await work(database).finally(() => database.close());
}
