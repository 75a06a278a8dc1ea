// The whole site: the guards, then the page's files, then the calls behind the login.
import { readFile } from "node:fs/promises";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { html } from "hono/html";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { AcpRetryError, type ErrorCode, messageOf } from "../core/errors.js";
import { oneLine } from "../core/harmless.js";
import type { Outbox } from "../delivery/outbox.js";
import { apiOver, type Caller } from "./api.js";
import { type Hosts, refuse, sameSite, strictHeaders } from "./guard.js";
import { sentence } from "./verdict.js";

export interface Site {
  readonly hosts: Hosts;
  /** The path under which it is mounted, with no slash at the end. */
  readonly basePath: string;
  /** Gives a name for the timeline, or null to refuse the call. */
  readonly identify: (c: Context) => string | null | Promise<string | null>;
}

/** The name in the timeline of a caller who has no other. */
export const ANONYMOUS = "the web page";

const MAX_BODY_BYTES = 64 * 1024;
const VIEWS = ["/", "/needs-you", "/prompts", "/prompt"];
const ASSETS: Readonly<Record<string, string>> = {
  "page.js": "text/javascript; charset=utf-8",
  "page.css": "text/css; charset=utf-8",
  "icon.svg": "image/svg+xml",
};
const STATUSES: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  "bad-input": 400,
  "unknown-key": 404,
  "wrong-state": 409,
};

export function appFor(outbox: Outbox, { hosts, basePath, identify }: Site): Hono<Caller> {
  const app = new Hono<Caller>({ strict: false }).basePath(basePath);
  app.use(strictHeaders, sameSite(hosts), (c, next) => {
    c.header("Cache-Control", "no-store");
    return next();
  });
  // The page itself holds nothing of the outbox.
  app.on("GET", VIEWS, (c) => c.html(shell(basePath)));
  for (const [name, type] of Object.entries(ASSETS)) {
    const file = new URL(`assets/${name}`, import.meta.url);
    app.get(`/assets/${name}`, async (c) =>
      c.body(await readFile(file, "utf8"), 200, { "Content-Type": type }),
    );
  }
  app.use("/api/*", async (c, next) => {
    const user = await identify(c);
    if (user === null)
      return refuse(c, 401, "unauthorized", "The token or the login is missing, or not right.");
    c.set("user", user);
    return next();
  });
  const onError = (c: Context): Response => refuse(c, 413, "bad-input", "The body is over 64 KiB.");
  app.use("/api/*", bodyLimit({ maxSize: MAX_BODY_BYTES, onError }));
  app.route("/api", apiOver(outbox));
  app.notFound((c) => refuse(c, 404, "not-found", "There is nothing at this address."));
  app.onError((error, c) =>
    error instanceof AcpRetryError
      ? refuse(c, STATUSES[error.code] ?? 503, error.code, `${oneLine(error.message)}.`)
      : refuse(c, 500, "failed", sentence(messageOf(error))),
  );
  return app;
}

function shell(basePath: string): ReturnType<typeof html> {
  return html`<!doctype html>
<html lang="en" data-base="${basePath}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>acp-retry</title>
<link rel="icon" href="${basePath}/assets/icon.svg">
<link rel="stylesheet" href="${basePath}/assets/page.css">
<script type="module" src="${basePath}/assets/page.js"></script>
</head>
<body><noscript>This page needs JavaScript. The command acp-retry status tells the same.</noscript></body>
</html>`;
}
