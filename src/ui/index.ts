// `acp-retry/ui`: the page as a handler, to mount in the user's own server.
import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener } from "@hono/node-server";
import type { Context } from "hono";
import * as z from "zod";
import { innerOf, type Outbox } from "../api/open-outbox.js";
import { callable, check } from "../base/check.js";
import { ANONYMOUS, appFor } from "./app.js";
import { hasToken, hostsSchema, tokenSchema } from "./guard.js";

/** Give `authorize` or `token`. With both, a call must pass both. */
export interface UiOptions {
  /**
   * Your own login, asked at every call of the page. Give the user's name, which the timeline records, or true.
   * Anything else refuses the call. `incoming` is Node's own request, with whatever your middleware has put on it.
   */
  authorize?: (request: Request, incoming: IncomingMessage | undefined) => Admission | Promise<Admission>;
  /** A secret of at least 16 characters, which the page asks for. */
  token?: string;
  /** The names by which browsers reach it, such as "ops.example.com". Loopback's own always count. */
  allowedHosts?: readonly string[];
  /** The path that it is mounted on, such as "/outbox". */
  basePath?: string;
}

export type Admission = string | boolean | null | undefined;

export interface UiHandler {
  /** For `node:http`, Express and the like. */
  (request: IncomingMessage, response: ServerResponse): Promise<void>;
  /** For servers that speak in `Request` and `Response`, such as Hono and Next.js. */
  fetch(request: Request): Promise<Response>;
}

const optionsSchema = z
  .strictObject({
    authorize: callable.optional(),
    token: tokenSchema.optional(),
    allowedHosts: hostsSchema.default([]),
    basePath: z
      .string()
      .regex(/^(\/[\w.~-]+)*\/?$/, 'expected a path, such as "/outbox"')
      .default(""),
  })
  .refine(
    ({ authorize, token }) => authorize !== undefined || token !== undefined,
    "the page can approve and resend, so give authorize or token",
  );

/** Serves the outbox's page. It works for as long as the outbox is open. */
export function createUiHandler(outbox: Outbox, options: UiOptions): UiHandler {
  const { token, allowedHosts, basePath } = check(optionsSchema, options ?? {}, "options");
  const { authorize = () => true } = options;
  const identify = async (c: Context): Promise<string | null> => {
    if (token !== undefined && !hasToken(c, token)) return null;
    const user = await authorize(c.req.raw, c.env?.incoming);
    return user === true ? ANONYMOUS : typeof user === "string" && user !== "" ? user : null;
  };
  const app = appFor(innerOf(outbox), {
    hosts: { names: allowedHosts, anyAddress: false },
    basePath: basePath.replace(/\/$/, ""),
    identify,
  });
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const handle = (request: Mounted, response: ServerResponse): Promise<void> => {
    // Express takes the mount's path off the URL, and its JSON parser may have read the body.
    request.url = request.originalUrl ?? request.url;
    if (request.readableEnded && request.body !== undefined)
      request.rawBody ??= Buffer.isBuffer(request.body)
        ? request.body
        : Buffer.from(JSON.stringify(request.body));
    return listener(request, response);
  };
  return Object.assign(handle, { fetch: async (request: Request) => app.fetch(request) });
}

type Mounted = IncomingMessage & { originalUrl?: string; body?: unknown; rawBody?: Buffer };
