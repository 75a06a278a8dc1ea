// One scratch cluster for a test file, with a schema for each case.
import { after } from "node:test";
import pg from "pg";
import { NO_POSTGRES, postgresBin, startPostgres } from "../servers/postgres.mjs";
import { skipUnless } from "../servers/skip.mjs";

export const skip = skipUnless(postgresBin, NO_POSTGRES);

let started = null;
let schemas = 0;
after(async () => (await started)?.stop());

export function cluster() {
  started ??= startPostgres({ fsync: "off" });
  return started;
}

/** The URL of a schema that does not exist yet. */
export const newUrl = async () => `${(await cluster()).url}?schema=case_${++schemas}`;
export const schemaOf = (url) => new URL(url).searchParams.get("schema");

/** A connection of the test's own, in which the URL's schema comes first. */
export async function connect(url) {
  const client = new pg.Client({
    connectionString: url,
    options: `-c search_path=${schemaOf(url) ?? "public"}`,
  });
  await client.on("error", () => {}).connect();
  return client;
}

export async function query(url, text, values) {
  const client = await connect(url);
  return (await client.query(text, values).finally(() => client.end())).rows;
}
