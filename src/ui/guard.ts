// The page can approve a deploy, so every request must show where it comes from, and every call who makes it.
import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import type { Context, MiddlewareHandler } from "hono";
import { secureHeaders } from "hono/secure-headers";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import * as z from "zod";
import type { Refusal } from "./wire.js";

export interface Hosts {
  /** Names beside loopback's, each as `name` or `name:port`. */
  readonly names: readonly string[];
  /** Any IP address will do too. A foreign page can rebind only a name. */
  readonly anyAddress: boolean;
}

export const tokenSchema: z.ZodType<string> = z
  .string()
  .regex(/^[!-~]{16,512}$/, "expected 16 to 512 characters of ASCII, with no space");
export const hostsSchema: z.ZodType<string[]> = z.array(
  z
    .string()
    .regex(/^([\w.-]+|\[[\da-f:]+\])(:\d+)?$/i, "expected a host, such as ops.example.com, and not a URL"),
);

export function refuse(c: Context, status: ContentfulStatusCode, code: string, message: string): Response {
  return c.json({ error: { code, message } } satisfies Refusal, status);
}

export function isLoopback(hostname: string): boolean {
  return (
    ["localhost", "::1", "[::1]"].includes(hostname) || (isIP(hostname) === 4 && hostname.startsWith("127."))
  );
}

/** The page's own files are all that may load or run, so even markup that got into it would do nothing. */
export const strictHeaders: MiddlewareHandler = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: ["'self'"],
    styleSrc: ["'self'"],
    imgSrc: ["'self'"],
    connectSrc: ["'self'"],
    baseUri: ["'none'"],
    formAction: ["'none'"],
    frameAncestors: ["'none'"],
    requireTrustedTypesFor: ["'script'"],
  },
  xFrameOptions: "DENY",
  // That would bind the whole of the user's domain.
  strictTransportSecurity: false,
});

export function sameSite({ names, anyAddress }: Hosts): MiddlewareHandler {
  const named = names.map((name) => name.toLowerCase());
  return async (c, next) => {
    const here = urlOf(`http://${c.req.header("host") ?? new URL(c.req.url).host}`);
    const isKnown =
      here !== null &&
      (isLoopback(here.hostname) ||
        named.includes(here.hostname) ||
        named.includes(here.host) ||
        (anyAddress && isIP(here.hostname.replace(/^\[|\]$/g, "")) !== 0));
    if (!isKnown) {
      const next = "If it is yours, allow it with --allow-host, or with the option allowedHosts.";
      return refuse(c, 403, "wrong-host", `This page is not served under that host name. ${next}`);
    }
    // A proxy may have put its own Host in place of the name that the browser used.
    const origin = c.req.header("origin");
    if (origin !== undefined && ![here.host, ...named].includes(urlOf(origin)?.host ?? "no host"))
      return refuse(c, 403, "wrong-origin", "The request came from another site.");
    // No form can send JSON, and no other site's script may.
    if (c.req.method === "POST" && !/^application\/json\s*(;|$)/i.test(c.req.header("content-type") ?? ""))
      return refuse(c, 415, "bad-input", "Send the body as application/json.");
    return next();
  };
}

function urlOf(text: string): URL | null {
  return URL.canParse(text) ? new URL(text) : null;
}

/** There is no cookie: a browser would send it to every port of this host, and so to a server that an agent runs. */
export function hasToken(c: Context, token: string): boolean {
  const given = /^Bearer (.+)$/i.exec(c.req.header("authorization") ?? "")?.[1] ?? c.req.query("token") ?? "";
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given), digest(token));
}
