// The `fetch` that the SDK's client is given. Node's own cannot say whether a request left: it reuses
// connections and follows redirects, and after either a "connection refused" can follow a request that ran.
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { messageOf } from "../core/errors.js";

/** Lets the system notice a peer that has vanished under a quiet stream. */
const KEEP_ALIVE_PROBE_MS = 30_000;
/** Statuses that come from in front of an agent as often as from it, and whose body is then no A2A error. */
const GATE_STATUSES: readonly number[] = [401, 403, 413, 429, 502, 503, 504];

/** The connection failed. Unless it was `connected`, no byte of the request left. */
export class LinkError extends Error {
  constructor(
    readonly connected: boolean,
    cause: unknown,
  ) {
    super(messageOf(cause) || String((cause as NodeJS.ErrnoException).code), { cause });
  }
}

/** Its body is left unread, since a gateway may echo our credentials in it. */
export class StatusError extends Error {
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  constructor({ statusCode = 0, headers }: IncomingMessage) {
    super(`HTTP ${statusCode}${isRedirect(statusCode) ? ", a redirect, which is not followed" : ""}`);
    this.status = statusCode;
    const after = headers["retry-after"] ?? "";
    const ms = /^\d+$/.test(after) ? Number(after) * 1_000 : Date.parse(after) - Date.now();
    this.retryAfterMs = ms > 0 ? ms : undefined;
  }
}

function isRedirect(status: number): boolean {
  return status >= 300 && status < 400;
}

/** Each call is one request, on a connection of its own. */
export function fetchWith(headers: Readonly<Record<string, string>>): typeof fetch {
  return (input, init = {}) =>
    new Promise((resolve, reject) => {
      const url = new URL(String(input));
      const isSecure = url.protocol === "https:";
      let connected = false;
      const request = (isSecure ? httpsRequest : httpRequest)(url, {
        agent: false,
        method: init.method ?? "GET",
        headers: {
          ...headers,
          ...Object.fromEntries(new Headers(init.headers)),
          "cache-control": "no-store",
        },
        signal: init.signal ?? undefined,
      });
      request.on("error", (error) => reject(new LinkError(connected, error)));
      request.on("socket", (socket) => {
        // Nothing is written before this, so that `connected` errs only toward "may have left".
        socket.once(isSecure ? "secureConnect" : "connect", () => {
          connected = true;
          socket.setKeepAlive(true, KEEP_ALIVE_PROBE_MS);
          request.end(init.body ?? undefined);
        });
      });
      request.on("response", (response) => {
        try {
          resolve(responseOf(response));
        } catch (error) {
          response.destroy();
          reject(error);
        }
      });
    });
}

function responseOf(response: IncomingMessage): Response {
  const status = response.statusCode ?? 0;
  if (isRedirect(status) || GATE_STATUSES.includes(status)) throw new StatusError(response);
  const headers = { "content-type": response.headers["content-type"] ?? "" };
  return new Response(response, { status, headers });
}
