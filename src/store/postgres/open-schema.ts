import { systemClock } from "../../base/clock.js";
import { AcpRetryError } from "../../core/errors.js";
import { ledgerWasRestored, newStoreId } from "../identity.js";
import { type Address, parseAddress } from "./address.js";
import { Connections } from "./connections.js";
import { BEGIN, Database } from "./database.js";
import { IS_COPY, type Marker, markAsRestored, NEW_ORIGIN } from "./marker.js";
import { FOUNDATION, FOUNDATION_2, type SchemaKind } from "./migrations.js";
import { type Sql, sqlOn } from "./sql.js";

/** Every value is text, since a caller's client may have parsers of its own. */
const SURVEY = `SELECT current_setting('server_encoding') AS encoding, CASE
    WHEN n.oid IS NULL THEN 'missing'
    WHEN 3 = (SELECT count(*) FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
      WHERE c.relnamespace = n.oid AND c.relname = 'acp_retry' AND a.attname IN ('kind', 'format', 'id')) THEN 'marked'
    WHEN EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = n.oid
      AND classid <> 'pg_default_acl'::regclass) THEN 'foreign'
    ELSE 'empty' END AS finding
  FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = $1`;

/** What a schema holds, found without a statement that could fail. Throws if we must not touch it. */
export async function inspect(
  sql: Sql,
  schema: string,
  kind: SchemaKind,
): Promise<Marker | "missing" | "empty"> {
  type Survey = { encoding: string; finding: "missing" | "empty" | "foreign" | "marked" };
  const [{ encoding, finding }] = (await sql<Survey>(SURVEY, schema)) as [Survey];
  const refusal = (why: string): AcpRetryError =>
    new AcpRetryError("store-refused", `the schema ${schema} ${why}`);
  const another = "Name another in the URL, with ?schema=NAME (or &schema=NAME after another parameter).";
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    throw refusal(`needs a UTF8 database, and this one is ${encoding}`);
  }
  if (finding === "missing" || finding === "empty") return finding;
  const [row] =
    finding === "marked" ? await sql<Marker>("SELECT kind, format::text, id FROM @.acp_retry") : [];
  if (row === undefined)
    throw refusal(`is not an acp-retry ${kind.noun}, and was left untouched. ${another}`);
  if (row.kind !== kind.noun)
    throw refusal(`holds an acp-retry ${row.kind}, which is no ${kind.noun}. ${another}`);
  const format = Number(row.format);
  if (format > kind.migrations.length) {
    throw refusal(
      `has format ${format}, from a newer acp-retry; this one reads up to ${kind.migrations.length}. Upgrade acp-retry.`,
    );
  }
  return { ...row, format };
}

export async function schemaExists(url: string, kind: SchemaKind): Promise<boolean> {
  const address = parseAddress(url, kind.defaultName);
  const connections = await Connections.to(address, () => {});
  const found = await connections
    .persist((client) => inspect(sqlOn(client, address.schema), address.schema, kind))
    .finally(() => connections.close());
  return typeof found === "object";
}

/** Creates or migrates the schema as needed. One that is up to date needs neither a lock nor the right to create. */
export async function openSchema(
  url: string,
  kind: SchemaKind,
  warn: (message: string) => void,
): Promise<Database> {
  const address = parseAddress(url, kind.defaultName);
  const connections = await Connections.to(address, warn);
  try {
    const marker = await connections.persist(async (client) => {
      const sql = sqlOn(client, address.schema);
      const found = await inspect(sql, address.schema, kind);
      const isCurrent = typeof found === "object" && found.format === kind.migrations.length;
      if (isCurrent && !(await isCopy(sql))) return found;
      return prepare(sql, address, kind, warn);
    });
    return new Database(connections, marker);
  } catch (error) {
    await connections.close();
    throw error;
  }
}

async function isCopy(sql: Sql): Promise<boolean> {
  return (await sql(`SELECT FROM @.acp_retry WHERE ${IS_COPY}`)).length > 0;
}

/** Creates, migrates and marks in one transaction, so that a kill leaves the schema as it was. */
async function prepare(
  sql: Sql,
  { schema, shown }: Address,
  kind: SchemaKind,
  warn: (message: string) => void,
): Promise<Marker> {
  await sql(BEGIN);
  await sql("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", `acp-retry migrates ${schema}`);
  // Looked at again under the lock: of many that start at once, all but the first find the work done.
  const found = await inspect(sql, schema, kind);
  const old = typeof found === "object" ? found : { kind: kind.noun, format: 0, id: newStoreId(systemClock) };
  if (found === "missing") await sql(`CREATE SCHEMA "${schema}"`);
  if (typeof found !== "object") {
    await sql(FOUNDATION);
    await sql("INSERT INTO @.acp_retry VALUES ($1, $2, $3)", old.kind, old.format, old.id);
  }
  if (old.format < 2) await sql(FOUNDATION_2);
  const wasCopy = await isCopy(sql);
  if (wasCopy) await markAsRestored(sql, old);
  for (const step of kind.migrations.slice(old.format))
    await (typeof step === "string" ? sql(step) : step(sql));
  const [marker] = await sql<Marker>(
    `UPDATE @.acp_retry SET format = $1, origin = ${NEW_ORIGIN} RETURNING kind, format, id`,
    kind.migrations.length,
  );
  await sql("COMMIT");
  if (wasCopy && kind.noun === "ledger") warn(ledgerWasRestored(shown));
  return marker as Marker;
}
