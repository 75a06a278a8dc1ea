import { randomBytes } from "node:crypto";
import { AcpRetryError } from "../../core/errors.js";
import { parseAddress } from "./address.js";
import { Connections } from "./connections.js";
import { BEGIN, Database, type Identity } from "./database.js";
import { FOUNDATION, type SchemaKind } from "./migrations.js";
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
): Promise<Identity | "missing" | "empty"> {
  type Survey = { encoding: string; finding: "missing" | "empty" | "foreign" | "marked" };
  const [{ encoding, finding }] = (await sql<Survey>(SURVEY, schema)) as [Survey];
  const refusal = (why: string): AcpRetryError =>
    new AcpRetryError("store-refused", `the schema ${schema} ${why}`);
  const another = "Name another, with ?schema=NAME at the end of the URL.";
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    throw refusal(`needs a UTF8 database, and this one is ${encoding}`);
  }
  if (finding === "missing" || finding === "empty") return finding;
  const [row] =
    finding === "marked" ? await sql<Identity>("SELECT kind, format::text, id FROM @.acp_retry") : [];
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
    const identity = await connections.persist(async (client) => {
      const sql = sqlOn(client, address.schema);
      const found = await inspect(sql, address.schema, kind);
      const isCurrent = typeof found === "object" && found.format === kind.migrations.length;
      return isCurrent ? found : migrate(sql, address.schema, kind);
    });
    return new Database(connections, identity);
  } catch (error) {
    await connections.close();
    throw error;
  }
}

async function migrate(sql: Sql, schema: string, kind: SchemaKind): Promise<Identity> {
  await sql(BEGIN);
  await sql("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", `acp-retry migrates ${schema}`);
  // Looked at again under the lock: of many that start at once, all but the first find the work done.
  const found = await inspect(sql, schema, kind);
  const old = typeof found === "object" ? found : { format: 0, id: randomBytes(16).toString("hex") };
  const format = kind.migrations.length;
  if (found === "missing") await sql(`CREATE SCHEMA "${schema}"`);
  if (typeof found !== "object") await sql(FOUNDATION);
  for (const migration of kind.migrations.slice(old.format)) await sql(migration);
  await sql(
    "INSERT INTO @.acp_retry VALUES ($1, $2, $3) ON CONFLICT (kind) DO UPDATE SET format = $2",
    kind.noun,
    format,
    old.id,
  );
  await sql("COMMIT");
  return { kind: kind.noun, format, id: old.id };
}
