// One server of an MCP settings file, in ACP's form: a command with its arguments and environment, or a URL
// with its headers. ACP carries nothing else, so each other setting is applied here, refused, or harmless.
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";

import type { McpServer } from "@agentclientprotocol/sdk";
import { parse as parseDotenv } from "dotenv";
import which from "which";
import * as z from "zod";
import { AcpRetryError } from "../../core/errors.js";
import { decoderFor } from "../../inbox/lines.js";
import { expand, type Scope } from "./variables.js";

export interface Origin extends Scope {
  /** The file and the server, to open a message with. */
  readonly where: string;
  readonly isLocal: boolean;
  readonly warn: (message: string) => void;
}

const TRANSPORTS = new Map<string, "stdio" | "http" | "sse">([
  ["stdio", "stdio"],
  ["local", "stdio"],
  ["http", "http"],
  ["streamablehttp", "http"],
  ["sse", "sse"],
]);

const text = z.string("must be text");
const scalar = z
  .union([z.string(), z.number(), z.boolean()], "must be text, a number, true or false")
  .transform(String);
const flag = z.boolean("must be true or false").nullish();
const pair = z.object({ name: text, value: scalar });
/** An object, as the products write it, or ACP's list of names and values. */
const pairs = z.preprocess(
  (given) => (Array.isArray(given) ? Object.fromEntries(given.map(entryOfPair)) : (given ?? {})),
  z.record(z.string(), scalar.nullable(), "must be an object of names and values"),
);

function entryOfPair(given: unknown, index: number): [string, unknown] {
  const { data } = pair.safeParse(given);
  // An object is no value, so the schema refuses this item under its number.
  return data === undefined ? [String(index), {}] : [data.name, data.value];
}

const serverSchema = z.looseObject(
  {
    name: text.min(1, "is empty").optional(),
    type: text.nullish(),
    disabled: flag,
    enabled: flag,
    command: text.nullish(),
    args: z.array(scalar, "must be a list").nullish(),
    env: pairs,
    envFile: text.nullish(),
    cwd: text.nullish(),
    url: text.nullish(),
    httpUrl: text.nullish(),
    serverUrl: text.nullish(),
    headers: pairs,
  },
  "must be an object",
);
type Server = z.infer<typeof serverSchema>;

const hasItems = (value: unknown): boolean => !Array.isArray(value) || value.length > 0;
const omitsTools = (value: unknown): boolean => !Array.isArray(value) || !value.includes("*");

/** Settings that limit what a server may do, each with the test of whether its value does so. */
const RESTRICTIONS: Record<string, (value: unknown) => boolean> = {
  excludeTools: hasItems,
  disabledTools: hasItems,
  includeTools: omitsTools,
  enabledTools: omitsTools,
  allowedTools: omitsTools,
  tools: omitsTools,
  sandboxEnabled: (value) => value !== false,
};

/** Without these a server may turn the agent away, unless the agent has a login of its own. */
const LOGIN_FIELDS = ["oauth", "auth", "authProviderType", "headersHelper"];

/** Parses a part of a settings file. The error names the field, and quotes no value. */
export function parseAt<T>(schema: z.ZodType<T>, value: unknown, where: string, path: string[] = []): T {
  const { data, error } = schema.safeParse(value);
  if (error === undefined) return data;
  const field = [...path, ...(error.issues[0]?.path ?? [])].join(".");
  throw new AcpRetryError("bad-input", `${where}${field && `: "${field}"`} ${error.issues[0]?.message}`);
}

export function restrictionError(where: string, setting: string): AcpRetryError {
  return new AcpRetryError(
    "bad-input",
    `${where}: ${setting} restricts the server, and ACP cannot pass that on, so the agent would get it ` +
      'unrestricted. Give the server "disabled": true, or copy it to a file without that setting.',
  );
}

function refuse({ where }: Origin, field: string, problem: string): never {
  throw new AcpRetryError("bad-input", `${where}: "${field}" ${problem}`);
}

export function toAcpServer(key: string, given: unknown, origin: Origin): McpServer {
  const server = parseAt(serverSchema, withFlatCommand(given), origin.where);
  for (const [field, restricts] of Object.entries(RESTRICTIONS)) {
    const value = server[field] ?? undefined;
    if (value !== undefined && restricts(value)) throw restrictionError(origin.where, `"${field}"`);
  }
  for (const field of LOGIN_FIELDS.filter((each) => server[each])) {
    origin.warn(
      `${origin.where}: ACP cannot pass on "${field}". If the agent cannot log in, put a token in "headers".`,
    );
  }
  const common = { name: server.name ?? key, ...(server._meta === undefined ? {} : { _meta: server._meta }) };

  const urlField = (["httpUrl", "url", "serverUrl"] as const).find((field) => server[field]);
  const transport = server.command && urlField === undefined ? "stdio" : transportOf(server, origin);
  if (transport === "stdio" || (transport === undefined && urlField === undefined)) {
    return { ...common, ...stdioServer(server, origin) } as McpServer;
  }
  if (urlField === undefined) return refuse(origin, "url", "is missing");
  const url = expandField(server[urlField] ?? "", urlField, origin);
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    refuse(origin, urlField, "must be an http or https URL");
  // Given no type, the editors try HTTP and then SSE. ACP wants one, and SSE servers go by this path.
  const usual = origin.product !== "acp" && /\/sse\/?$/.test(new URL(url).pathname) ? "sse" : "http";
  const type = urlField === "httpUrl" ? "http" : (transport ?? usual);
  return { ...common, type, url, headers: asList(expandPairs(server, "headers", origin)) } as McpServer;
}

/** Zed used to write `"command": {"path": …, "args": …, "env": …}`. */
function withFlatCommand(given: unknown): unknown {
  const { command } = Object(given);
  if (typeof command?.path !== "string") return given;
  return { ...Object(given), ...command, command: command.path };
}

function transportOf(server: Server, origin: Origin): "stdio" | "http" | "sse" | undefined {
  const field = server.type ? "type" : "transport";
  const written = server[field];
  if (typeof written !== "string") return undefined;
  const transport = TRANSPORTS.get(written.toLowerCase().replace(/[-_]/g, ""));
  return transport ?? refuse(origin, field, "must be stdio, http or sse, the transports that ACP has");
}

function stdioServer(server: Server, origin: Origin): object {
  if (!server.command) {
    const problem =
      origin.product === "zed"
        ? 'is missing, and only Zed can start the server of an extension: add one, or "enabled": false'
        : 'is missing: a server needs a "command" or a "url"';
    return refuse(origin, "command", problem);
  }
  const variables = { ...readEnvFile(server, origin), ...expandPairs(server, "env", origin) };
  const env = asList(variables);
  const ownNames = Object.keys(variables);
  const args = (server.args ?? []).map((arg, index) => expandField(arg, `args.${index}`, origin, ownNames));
  const written = expandPath(server.command, "command", origin);
  if (written.trim() === "") refuse(origin, "command", "is empty");
  const cwd = server.cwd ? absolutePath(server.cwd, "cwd", origin) : undefined;
  const isAsWritten = !origin.isLocal || origin.product === "acp";
  const [command = written, ...first] = isAsWritten ? [] : findCommand(written, cwd, variables.PATH, origin);
  if (cwd === undefined) return { command, args: [...first, ...args], env };

  if (origin.isLocal && !statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
    refuse(origin, "cwd", "is not a folder");
  }
  if (process.platform === "win32") {
    refuse(origin, "cwd", "cannot be passed on by ACP: remove it, or use a script that changes folder");
  }
  // ACP has no field for the folder. The values are the script's arguments, so the shell never interprets them.
  return { command: "/bin/sh", args: ["-c", 'cd "$0" && exec "$@"', cwd, command, ...first, ...args], env };
}

/** The absolute command that ACP asks for, and any arguments that were written in the same field. */
function findCommand(
  written: string,
  cwd: string | undefined,
  path: string | undefined,
  origin: Origin,
): string[] {
  const find = (name: string): string | null => {
    const file = /[/\\]/.test(name) ? resolve(cwd ?? origin.project, name) : name;
    const found = which.sync(file, { nothrow: true, path: path ?? origin.env.PATH ?? "" });
    return found === null ? null : resolve(found);
  };
  const whole = find(written);
  if (whole !== null) return [whole];
  // People also write a whole command line here, as in "npx -y server".
  const [program = "", ...args] = written.trim().split(/\s+/);
  const found = find(program);
  if (found !== null && /["']/.test(written))
    refuse(origin, "command", 'has quoted arguments: put them in "args"');
  if (found !== null) return [found, ...args];
  // No error, since the agent may run elsewhere, as under `docker run` or `ssh`.
  origin.warn(
    `${origin.where}: "command" is no program on this machine, and goes to the agent as it is written`,
  );
  return [];
}

function readEnvFile({ envFile }: Server, origin: Origin): Record<string, string> {
  if (!envFile) return {};
  const path = absolutePath(envFile, "envFile", origin);
  try {
    const bytes = readFileSync(path);
    return parseDotenv(decoderFor(bytes).decode(bytes));
  } catch (error) {
    return refuse(origin, "envFile", `cannot be read (${(error as NodeJS.ErrnoException).code})`);
  }
}

/** A value of null takes the name away, also from `envFile`. */
function expandPairs(
  server: Server,
  field: "env" | "headers",
  origin: Origin,
): Record<string, string | undefined> {
  const entries = Object.entries(server[field]).map(([name, value]) => {
    if (value !== null) return [name, expandField(value, `${field}.${name}`, origin)];
    if (field === "env" && origin.env[name] !== undefined) {
      origin.warn(
        `${origin.where}: "env.${name}" is null, but ACP cannot unset it, so the server may inherit it`,
      );
    }
    return [name, undefined];
  });
  return Object.fromEntries(entries);
}

function asList(values: Record<string, string | undefined>): { name: string; value: string }[] {
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [{ name, value }]));
}

function expandField(value: string, field: string, origin: Origin, ownNames?: string[]): string {
  return expand(value, origin, (problem) => refuse(origin, field, problem), ownNames);
}

function absolutePath(value: string, field: string, origin: Origin): string {
  return resolve(origin.project, expandPath(value, field, origin));
}

function expandPath(value: string, field: string, origin: Origin): string {
  const startsAtHome = origin.product !== "acp" && /^~(?=$|[/\\])/.test(value);
  return startsAtHome
    ? origin.home + expandField(value.slice(1), field, origin)
    : expandField(value, field, origin);
}
