// Reads a `postgres://` URL. No error from here quotes it, since it may hold a password.
import { AcpRetryError } from "../../core/errors.js";
import { OUTAGE_SECONDS, POOL_SIZE } from "./limits.js";

export interface Address {
  /** For the driver only. */
  readonly url: string;
  /** For messages. */
  readonly shown: string;
  readonly schema: string;
  readonly poolSize: number;
  readonly outageMs: number;
}

/** An `@` after the host means a password with a bare `/`, `?` or `#`, whose parts would pass for the host. */
const POSTGRES_URL = /^postgres(?:ql)?:\/\/(?:[^/?#]*@)?([^/?#@]*(?:\/[^?#@]*)?)(?:\?([^#@]*))?$/i;

/** Any scheme counts, or a misspelt one would make a folder with the password in its name. */
export function isUrl(db: string): boolean {
  return /^\s*[a-z][a-z0-9+.:-]+:\/\//i.test(db);
}

/** Takes the password out of each Postgres URL in a text. What is left works with `PGPASSWORD`. */
export function hidePasswords(text: string): string {
  return text.replace(/postgres(?:ql)?:\/\/.*/gi, (url) => {
    const [place, ...query] = url.replace(/^([^/]*\/\/[^:/?]*):.*@/, "$1@").split("?");
    const kept = query
      .join("?")
      .split("&")
      .filter((pair) => pair !== "" && !isSecret(pair));
    return kept.length === 0 ? `${place}` : `${place}?${kept.join("&")}`;
  });
}

function isSecret(pair: string): boolean {
  return [...new URLSearchParams(pair).keys()].some((name) => /password/i.test(name));
}

export function parseAddress(url: string, defaultSchema: string): Address {
  const match = POSTGRES_URL.exec(url);
  if (match === null) {
    throw new AcpRetryError(
      "bad-input",
      "db: expected a file, or a URL such as postgres://USER:PASSWORD@HOST:PORT/DATABASE. " +
        "In a password, percent-encode the characters / ? # @ and %.",
    );
  }
  const parameters = new URLSearchParams(match[2]);
  refuseIgnored(match[1] ?? "", match[2] ?? "", parameters);
  const whole = (name: string, otherwise: number): number => {
    const text = parameters.get(name) ?? String(otherwise);
    if (/^[1-9]\d{0,3}$/.test(text)) return Number(text);
    throw new AcpRetryError("bad-input", `db: ${name} must be a whole number from 1 to 9999`);
  };
  return {
    url,
    shown: hidePasswords(url),
    schema: checkSchemaName(parameters.get("schema") ?? defaultSchema),
    poolSize: whole("pool_size", POOL_SIZE),
    outageMs: whole("outage_timeout", OUTAGE_SECONDS) * 1_000,
  };
}

/** Each of our parameters, and the names that people write for it. */
const OWN_PARAMETERS = {
  schema: /s[ch]{1,2}em|search.?path/i,
  pool_size: /pool.?size/i,
  outage_timeout: /outage/i,
};

/** The driver ignores what it does not know, so a test that misplaced its `schema` would use the real outbox. */
function refuseIgnored(place: string, query: string, parameters: URLSearchParams): void {
  const refusal = (why: string): AcpRetryError =>
    new AcpRetryError(
      "bad-input",
      `db: ${why}. Write it as in postgres://HOST/DATABASE?sslmode=require&schema=NAME`,
    );
  if (/[&;]\w+=/.test(place)) throw refusal("the URL's first parameter must follow a ?");
  if (/\?\w+=/.test(query)) throw refusal("the URL has a second ?, and what follows that would be ignored");
  for (const [own, alike] of Object.entries(OWN_PARAMETERS)) {
    if (new Set(parameters.getAll(own)).size > 1) throw refusal(`the URL has two values for ${own}`);
    if (parameters.has(own)) continue;
    for (const [name, value] of parameters) {
      if (alike.test(name) || value.includes(`${own}=`))
        throw refusal(`the URL seems to set ${own}, but in a form that would be ignored`);
    }
  }
}

/** The name goes into SQL as it is. Postgres would cut a longer one short without a word. */
export function checkSchemaName(name: string): string {
  if (/^(?!pg_)[a-z_][a-z0-9_]{0,62}$/.test(name)) return name;
  throw new AcpRetryError(
    "bad-input",
    "schema: expected up to 63 of a-z, 0-9 and _, with neither a digit nor pg_ at the start",
  );
}
