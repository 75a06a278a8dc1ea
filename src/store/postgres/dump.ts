// Backs a store up with `pg_dump`, which takes one snapshot and holds up no writer.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { AcpRetryError } from "../../core/errors.js";
import { codeOf } from "../failures.js";
import type { Address } from "./address.js";

/** Parameters of ours, or of the driver's, that Postgres's own programs refuse. */
const NOT_FOR_LIBPQ = /^(schema|pool_size|outage_timeout|uselibpqcompat|\w+(?<!connect|user)_timeout)=/;

/** The URL as `pg_dump` and `psql` take it, with no password. */
export function libpqUrl({ shown }: Address): string {
  const [place, query = ""] = shown.split("?");
  const kept = query
    .split("&")
    .filter((pair) => pair !== "" && !NOT_FOR_LIBPQ.test(pair))
    .map((pair) => (pair === "sslmode=no-verify" ? "sslmode=require" : pair.replaceAll("+", "%20")));
  return kept.length === 0 ? `${place}` : `${place}?${kept.join("&")}`;
}

export async function dump(address: Address, schemas: readonly string[], to: string): Promise<void> {
  const { default: pg } = await import("pg");
  // The driver's own reading of the URL. It goes in the environment, since every user can see a command line.
  const { password } = new pg.Client({ connectionString: address.url });
  const env = { ...process.env, ...(password && { PGPASSWORD: password }) };
  const flags = ["--clean", "--if-exists", "--no-owner", "--no-password", `--file=${to}`];
  const what = [...schemas.map((schema) => `--schema=${schema}`), `--dbname=${libpqUrl(address)}`];
  try {
    await promisify(execFile)("pg_dump", [...flags, ...what], { env });
  } catch (error) {
    const reason =
      codeOf(error) === "ENOENT"
        ? "pg_dump is not on the PATH. Install Postgres's client programs, of the server's version or newer"
        : (error as { stderr?: string }).stderr?.trim() || "pg_dump was stopped";
    throw new AcpRetryError("store-failed", `cannot back up ${address.shown}: ${reason}`);
  }
}
