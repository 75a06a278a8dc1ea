// `--mcp-config`: finds the servers in a settings file of Claude, Cursor, VS Code, Gemini or Zed, and leaves
// out those that are turned off. mcp-server.ts puts each into ACP's form.
//
// These files hold secrets, so a message names places (a line, a server, a field) and never quotes a value.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import type { McpServer } from "@agentclientprotocol/sdk";
import { type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import * as z from "zod";
import { AcpRetryError, messageOf } from "../../core/errors.js";
import { decoderFor } from "../../inbox/lines.js";
import { warn } from "../terminal.js";
import { type Origin, parseAt, restrictionError, toAcpServer } from "./server.js";
import type { Product } from "./variables.js";

export interface McpConfigOptions {
  /** The folder of sessions that name none. */
  readonly cwd?: string | undefined;
  /** False for an agent that we connect to. It has a PATH of its own, so commands are sent as written. */
  readonly isLocal?: boolean;
  readonly env?: NodeJS.ProcessEnv;
  readonly home?: string;
  readonly warn?: (message: string) => void;
}

/** Where each product keeps its servers. If two of these places have the same name, the first wins. */
const SERVER_LISTS = [
  ["mcpServers"], // Claude, Cursor, Gemini
  ["servers"], // VS Code's mcp.json
  ["mcp", "servers"], // VS Code's settings.json, nested or with a dot
  ["mcp.servers"],
  ["settings", "mcp", "servers"], // a .code-workspace file
  ["customizations", "vscode", "mcp", "servers"], // devcontainer.json
  ["context_servers"], // Zed
];

const SETTINGS_FOLDERS = [".claude", ".cursor", ".devcontainer", ".gemini", ".vscode", ".zed"];
const GEMINI_FIELDS = ["httpUrl", "trust", "includeTools", "excludeTools"];

const serverList = z.union(
  [z.array(z.unknown()), z.record(z.string(), z.unknown())],
  "must be an object that has each server under its name",
);
const hasName = z.object({ name: z.string("is missing").min(1, "is empty") }, "must be an object");
const nameList = z.array(z.string("must be text"), "must be a list of names").nullish();

type Named = [name: string, server: unknown];

/** A settings file. Besides the one that is named, a product may have others that turn its servers off. */
interface Settings {
  readonly path: string;
  readonly value: unknown;
}

export function readMcpConfig(path: string, options: McpConfigOptions = {}): McpServer[] {
  const { env = process.env, home = homedir(), isLocal = true } = options;
  const file = readSettings(path);
  const project = projectOf(resolve(path), resolve(options.cwd ?? "."), home);
  const servers = serversIn(file, project);
  const product = productOf(file, servers);
  const settings = [file, ...relatedSettings(path, product, project, home)];
  const scope = { product, project, home, env, fileFolder: dirname(resolve(path)) };

  const isOn = ([name, server]: Named): boolean =>
    at(server, "disabled") !== true &&
    at(server, "enabled") !== false &&
    !settings.some((each) => turnsOff(each, name, project));

  return servers.filter(isOn).map(([name, server]) => {
    const where = `${path}: server ${JSON.stringify(name)}`;
    for (const each of settings) {
      const rule = ruleThatRestricts(each, name);
      if (rule !== undefined) throw restrictionError(where, `"${rule}" in ${each.path}`);
    }
    const origin: Origin = { ...scope, where, isLocal, warn: options.warn ?? warn };
    return toAcpServer(name, server, origin);
  });
}

function readSettings(path: string): Settings {
  let text: string;
  try {
    const bytes = readFileSync(path);
    text = decoderFor(bytes).decode(bytes);
  } catch (error) {
    const advice = error instanceof TypeError ? ". Save it as UTF-8." : "";
    throw new AcpRetryError("bad-input", `cannot read ${path}: ${messageOf(error)}${advice}`);
  }
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  const [fault] = errors;
  if (fault === undefined) return { path, value: tree && toValue(tree, text) };
  const lines = text.slice(0, fault.offset).split(/\r\n?|\n/);
  const place = `line ${lines.length}, column ${(lines.at(-1) ?? "").length + 1}`;
  const cause = text.startsWith("```", fault.offset)
    ? "remove the Markdown fence"
    : printParseErrorCode(fault.error)
        .replace(/\B[A-Z]/g, " $&")
        .toLowerCase();
  throw new AcpRetryError("bad-input", `cannot read ${path}: not valid JSON at ${place}: ${cause}`);
}

/** A number that a server gets as text keeps its spelling: 3.10 is not 3.1, and a long id is not rounded. */
function toValue(node: Node, text: string): unknown {
  const children = node.children ?? [];
  if (node.type === "array" || node.type === "property") return children.map((child) => toValue(child, text));
  if (node.type === "object")
    return Object.fromEntries(children.map((child) => toValue(child, text) as [string, unknown]));
  const holder = node.parent?.type === "property" ? node.parent.parent : node.parent;
  const field = holder?.parent?.children?.[0]?.value;
  const isText = node.type === "number" && ["env", "headers", "args"].includes(field);
  return isText ? text.slice(node.offset, node.offset + node.length) : node.value;
}

/** The value at a path of field names, if there is one. */
function at(value: unknown, ...path: string[]): unknown {
  return path.reduce(
    (inner, name) => (Object.hasOwn(Object(inner), name) ? Object(inner)[name] : undefined),
    value,
  );
}

/** The project that a file belongs to. A user's own settings belong to whichever project is being worked on. */
function projectOf(path: string, cwd: string, home: string): string {
  const folder = dirname(path);
  if (SETTINGS_FOLDERS.includes(basename(folder))) return dirname(folder) === home ? cwd : dirname(folder);
  return basename(path) === ".mcp.json" || path.endsWith(".code-workspace") ? folder : cwd;
}

function serversIn({ path, value }: Settings, project: string): Named[] {
  // ~/.claude.json also has servers for each project, which win over the user's.
  const places = Array.isArray(value) ? [[]] : [["projects", project, "mcpServers"], ...SERVER_LISTS];
  const found = places.filter((place) => at(value, ...place) !== undefined);
  if (found.length === 0) {
    const keys = '"mcpServers", "servers", "mcp.servers" or "context_servers"';
    throw new AcpRetryError("bad-input", `${path} names no MCP servers: it has no ${keys}`);
  }
  const servers: Named[] = [];
  for (const place of found) {
    const list = parseAt(serverList, at(value, ...place), path, place);
    const named = Array.isArray(list)
      ? list.map(
          (server, index): Named => [parseAt(hasName, server, `${path}: server ${index + 1}`).name, server],
        )
      : Object.entries(list);
    servers.push(...named.filter(([name]) => !servers.some(([earlier]) => earlier === name)));
  }
  return servers;
}

/** The products differ in what `$NAME` means, and the file's name or its fields tell which one wrote it. */
function productOf({ path, value }: Settings, servers: Named[]): Product {
  const [folder, name] = [basename(dirname(resolve(path))), basename(path)];
  if (Array.isArray(value) || Array.isArray(at(value, "mcpServers"))) return "acp";
  if (name === "claude_desktop_config.json") return "claude-desktop";
  if (name === ".mcp.json" || name === ".claude.json" || folder === ".claude") return "claude-code";
  if (folder === ".cursor") return "cursor";
  if (at(value, "mcpServers") === undefined) return at(value, "context_servers") ? "zed" : "vscode";
  const hasGeminiField = servers.some(([, server]) =>
    GEMINI_FIELDS.some((field) => at(server, field) !== undefined),
  );
  return folder === ".gemini" || name === "settings.json" || hasGeminiField ? "gemini" : "unknown";
}

/** Claude Code and Gemini record elsewhere that a server is off. Cursor and VS Code do so in a private database. */
function relatedSettings(path: string, product: Product, project: string, home: string): Settings[] {
  const related: Partial<Record<Product, string[]>> = {
    "claude-code": [
      join(project, ".claude", "settings.json"),
      join(project, ".claude", "settings.local.json"),
      join(home, ".claude", "settings.json"),
      join(home, ".claude.json"),
    ],
    gemini: [join(home, ".gemini", "settings.json"), join(home, ".gemini", "mcp-server-enablement.json")],
  };
  return (related[product] ?? [])
    .filter((each) => each !== resolve(path) && existsSync(each))
    .map(readSettings);
}

function namesAt({ path, value }: Settings, ...place: string[]): string[] {
  return parseAt(nameList, at(value, ...place), path, place) ?? [];
}

function turnsOff(settings: Settings, name: string, project: string): boolean {
  // Gemini compares names in lower case.
  const lowerName = name.trim().toLowerCase();
  const has = (names: string[]): boolean => names.some((each) => each.trim().toLowerCase() === lowerName);
  if (basename(settings.path) === "mcp-server-enablement.json") {
    return at(settings.value, lowerName, "enabled") === false;
  }
  const allowed = [...namesAt(settings, "mcp", "allowed"), ...namesAt(settings, "allowMCPServers")];
  const excluded = [...namesAt(settings, "mcp", "excluded"), ...namesAt(settings, "excludeMCPServers")];
  const disabled = ["disabledMcpjsonServers", "disabledMcpServers"].flatMap((field) => [
    ...namesAt(settings, field),
    ...namesAt(settings, "projects", project, field),
  ]);
  const denied = namesAt(settings, "permissions", "deny");
  return (
    (allowed.length > 0 && !has(allowed)) ||
    has(excluded) ||
    disabled.includes(name) ||
    [`mcp__${name}`, `mcp__${name}__*`, "mcp__*"].some((rule) => denied.includes(rule))
  );
}

/** The setting, outside the server's own entry, that forbids some of its tools. */
function ruleThatRestricts(settings: Settings, name: string): string | undefined {
  const prefixes = [`mcp__${name}__`, `mcp_${name}_`, `${name}__`];
  // Claude Code's list, and Gemini's under its present and its former name.
  const list = [["permissions", "deny"], ["tools", "exclude"], ["excludeTools"]].find((place) =>
    namesAt(settings, ...place).some((tool) => prefixes.some((prefix) => tool.startsWith(prefix))),
  );
  if (list !== undefined) return list.join(".");

  // Zed has a rule for each tool, and profiles that choose among the tools.
  const agent = at(settings.value, "agent");
  const isDenied = Object.entries(at(agent, "tool_permissions", "tools") ?? {}).some(
    ([tool, rule]) => tool.startsWith(`mcp:${name}:`) && at(rule, "default") === "deny",
  );
  if (isDenied) return "agent.tool_permissions";
  const profileName = String(at(agent, "default_profile") ?? "write");
  const profile = at(agent, "profiles", profileName);
  const choices = Object.values(at(profile, "context_servers", name, "tools") ?? {});
  const isLimited = choices.includes(false) || at(profile, "enable_all_context_servers") === false;
  return isLimited ? `agent.profiles.${profileName}` : undefined;
}
