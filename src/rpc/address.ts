import { resolve } from "node:path";
import { AcpRetryError } from "../core/errors.js";

export const TOKEN_VARIABLE = "ACP_RETRY_TOKEN";
/** The least that any system allows. Node would cut a longer path short without a word. */
export const SOCKET_PATH_BYTES = 103;

export type Address =
  { readonly type: "unix"; readonly path: string } | { readonly type: "ws" | "http"; readonly url: URL };

export function parseAddress(text: string): Address {
  const refuse = (why: string): AcpRetryError => new AcpRetryError("bad-input", why);
  if (/^unix:./.test(text)) {
    const path = resolve(text.slice("unix:".length));
    if (Buffer.byteLength(path) <= SOCKET_PATH_BYTES) return { type: "unix", path };
    throw refuse(`the socket's path ${path} is over ${SOCKET_PATH_BYTES} bytes long`);
  }
  const url = URL.canParse(text) ? new URL(text) : null;
  const type = /^(ws|http)s?:$/.exec(url?.protocol ?? "")?.[1] as "ws" | "http" | undefined;
  if (url === null || type === undefined)
    throw refuse("an address is unix:PATH, ws://HOST:PORT or an http(s) URL");
  // It is stored and printed.
  if (url.username !== "" || url.password !== "")
    throw refuse(`an address holds no password; set ${TOKEN_VARIABLE}`);
  return { type, url };
}

/** Without the query, which can hold a secret. */
export function nameOf(address: Address): string {
  return address.type === "unix" ? `unix:${address.path}` : `${address.url.origin}${address.url.pathname}`;
}
