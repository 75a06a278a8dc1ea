import { readFileSync } from "node:fs";
import type { McpServer } from "@agentclientprotocol/sdk";
import * as z from "zod";
import { mcpServerSchema } from "../api/options.js";
import { check } from "../base/check.js";
import { AcpRetryError, messageOf } from "../core/errors.js";

const object = z.record(z.string(), z.unknown());

/** Reads ACP's own list of servers, or the `{"mcpServers": {NAME: {...}}}` that editors and agents use. */
export function readMcpConfig(path: string): McpServer[] {
  let file: unknown;
  try {
    file = JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
  } catch (error) {
    throw new AcpRetryError("bad-input", `cannot read ${path}: ${messageOf(error)}`);
  }
  const servers = Array.isArray(file) ? file : check(object, file, path).mcpServers;
  const listed = Array.isArray(servers)
    ? servers
    : Object.entries(check(object, servers, `${path}: mcpServers`)).map(([name, server]) => ({
        name,
        ...Object(server),
      }));
  return listed.map((server, index) => {
    const where = `${path}: server ${index + 1}`;
    return check(mcpServerSchema, inAcpForm(check(object, server, where)), where) as McpServer;
  });
}

function inAcpForm({ type, ...server }: Record<string, unknown>): unknown {
  if (server.url === undefined) return { ...server, args: server.args ?? [], env: pairsOf(server.env) };
  return {
    ...server,
    type: type === "streamable-http" ? "http" : (type ?? "http"),
    headers: pairsOf(server.headers),
  };
}

function pairsOf(given: unknown = {}): unknown {
  if (typeof given !== "object" || given === null || Array.isArray(given)) return given;
  return Object.entries(given).map(([name, value]) => ({ name, value }));
}
