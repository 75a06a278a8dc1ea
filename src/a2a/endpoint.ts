// Where an A2A agent is, and the credentials that go there.
import { validateHeaderName, validateHeaderValue } from "node:http";
import { AcpRetryError } from "../core/errors.js";
import { TOKEN_VARIABLE } from "../rpc/address.js";

export const HEADERS_VARIABLE = "ACP_RETRY_A2A_HEADERS";
/** A shorter word, such as "Bearer" or "1", is no secret, and hiding it would garble a message. */
const SHORTEST_SECRET = 7;

export interface EndpointOptions {
  /** Sent with every request. Default: from the variables ACP_RETRY_TOKEN and ACP_RETRY_A2A_HEADERS. */
  headers?: Readonly<Record<string, string>>;
  /** The binding to prefer. Default: the first of these two on the agent's card. */
  transport?: "JSONRPC" | "HTTP+JSON";
}

export class Endpoint {
  /** Without the query, which can hold a secret. */
  readonly name: string;
  readonly card: URL;
  readonly transport: EndpointOptions["transport"];
  /** Private to the runtime too, so that printing a target does not print them. */
  readonly #headers: Readonly<Record<string, string>>;

  /** `address` is the agent's base URL, or that of its card. */
  constructor(address: string, options: EndpointOptions = {}) {
    const url = URL.canParse(address) ? new URL(address) : null;
    if (url === null || !/^https?:$/.test(url.protocol))
      throw refusal("an A2A agent's address is an http(s) URL");
    if (url.username !== "" || url.password !== "")
      throw refusal(`an address holds no password; set ${TOKEN_VARIABLE} or ${HEADERS_VARIABLE}`);
    const path = url.pathname.replace(/\/+$/, "");
    this.name = url.origin + path;
    if (!path.endsWith(".json")) url.pathname = `${path}/.well-known/agent-card.json`;
    this.card = url;
    this.transport = options.transport;
    this.#headers = checked(options.headers ?? headersInEnvironment());
  }

  get headers(): Readonly<Record<string, string>> {
    return this.#headers;
  }

  /** For text of the server's that we are about to print or store. */
  redact(text: string): string {
    const words = Object.values(this.#headers).flatMap((value) => [value, ...value.split(/[\s;]+/)]);
    return [...words, this.card.search]
      .filter((word) => word.length >= SHORTEST_SECRET)
      .reduce((rest, word) => rest.replaceAll(word, "[hidden]"), text);
  }
}

export function headersInEnvironment(
  token: string | undefined = process.env[TOKEN_VARIABLE],
): Record<string, string> {
  const lines = (process.env[HEADERS_VARIABLE] ?? "").split("\n").filter((line) => line.trim() !== "");
  const pairs = lines.map((line, index) => {
    const at = line.indexOf(":");
    if (at < 1) throw refusal(`line ${index + 1} of ${HEADERS_VARIABLE} is not "Name: value"`);
    return [line.slice(0, at).trim().toLowerCase(), line.slice(at + 1).trim()];
  });
  return { ...(token && { authorization: `Bearer ${token}` }), ...Object.fromEntries(pairs) };
}

/** Quotes neither name nor value: a line with its colon misplaced has the secret in its name. */
function checked(headers: Readonly<Record<string, string>>): Record<string, string> {
  for (const [index, [name, value]] of Object.entries(headers).entries()) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw refusal(`header ${index + 1} for the A2A agent has a character that HTTP does not allow`);
    }
  }
  return { ...headers };
}

function refusal(message: string): AcpRetryError {
  return new AcpRetryError("bad-input", message);
}
