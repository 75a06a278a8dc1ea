// Serves the page on a port of its own, for the command.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { UI_TOKEN_VARIABLE } from "../api/environment.js";
import { check } from "../base/check.js";
import { AcpRetryError, messageOf } from "../core/errors.js";
import type { Outbox } from "../delivery/outbox.js";
import { ANONYMOUS, appFor } from "./app.js";
import { hasToken, hostsSchema, isLoopback, tokenSchema } from "./guard.js";

const DEFAULT_PORT = 4747;

export interface Listening {
  readonly host: string;
  /** Without it, the default port, or any other if that is taken. */
  readonly port: number | undefined;
  /** The user's own. Without it, a random one. */
  readonly token: string | undefined;
  readonly allowedHosts: readonly string[];
}

export interface Served {
  /** It carries the token if that is ours. The user's own is never printed. */
  readonly url: string;
  close(): Promise<void>;
}

export async function servePage(
  outbox: Outbox,
  { host, port, token, allowedHosts }: Listening,
): Promise<Served> {
  const isPublic = !isLoopback(host);
  if (isPublic && token === undefined) {
    const next = `Set ${UI_TOKEN_VARIABLE} to a secret of at least 16 characters`;
    throw new AcpRetryError(
      "bad-input",
      `other machines can reach ${host}, so it needs a token of your own. ${next}`,
    );
  }
  const secret = check(tokenSchema, token ?? randomBytes(24).toString("base64url"), "the page's token");
  const names = check(hostsSchema, allowedHosts, "--allow-host");
  const app = appFor(outbox, {
    hosts: { names: isPublic ? [...names, host] : names, anyAddress: isPublic },
    basePath: "",
    identify: (c) => (hasToken(c, secret) ? ANONYMOUS : null),
  });
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  const listen = (on: number): Promise<unknown> => once(server.listen(on, host), "listening");
  try {
    await (port === undefined ? listen(DEFAULT_PORT).catch(() => listen(0)) : listen(port));
  } catch (error) {
    throw new AcpRetryError(
      "bad-input",
      `cannot serve the page: ${messageOf(error)}. Choose another --port or --host`,
    );
  }
  const shown = ["0.0.0.0", "::"].includes(host) ? "127.0.0.1" : isIPv6(host) ? `[${host}]` : host;
  return {
    url: `http://${shown}:${(server.address() as AddressInfo).port}/${token === undefined ? `?token=${secret}` : ""}`,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
