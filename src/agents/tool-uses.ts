// Tool calls in the form that the guard compares, whichever agent made them.
import { fieldsOf } from "../core/fields.js";
import type { Keepers, McpServer, ToolUse } from "./profile.js";

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** A tool's output as text: a string, MCP's content blocks, ACP's wrapping of those, or any other JSON. */
export function textOf(output: unknown): string {
  if (typeof output === "string") return output;
  if (Array.isArray(output)) return output.map(textOf).join("\n");
  const { text, content } = fieldsOf(output);
  if (text !== undefined || content !== undefined) return textOf(text ?? content);
  return output === undefined || output === null ? "" : JSON.stringify(output);
}

export function commandUse(command: string, cwd: string): ToolUse {
  return { kind: "execute", title: command, input: { command, cwd }, command };
}

export function otherUse(tool: string, args: unknown): ToolUse {
  const title = `${tool} ${JSON.stringify(args ?? {})}`;
  return { kind: "other", title, input: { tool, arguments: args ?? {} }, mcp: { tool, args: args ?? {} } };
}

export function writeUse(path: string, content: string): ToolUse {
  const edit = { path, apply: () => content };
  return { kind: "edit", title: `Write ${path}`, input: { path, content }, edits: [edit] };
}

export function replaceUse(path: string, oldText: string, newText: string, all: boolean): ToolUse {
  const apply = (before: string): string =>
    all ? before.replaceAll(oldText, () => newText) : before.replace(oldText, () => newText);
  const input = { path, oldText, newText, all };
  return { kind: "edit", title: `Edit ${path}`, input, edits: [{ path, apply }] };
}

/** An agent in a container does not have the relay, and then starts the server itself. */
export function behindRelay({ relay }: Keepers, server: McpServer, name: string): McpServer {
  const script = '[ -x "$0" ] && exec "$0" "$@"; shift; exec "$@"';
  return { ...server, command: "/bin/sh", args: ["-c", script, relay, name, server.command, ...server.args] };
}

/** Shell text without its quoting and spacing, which differ each time that an agent wraps a command. */
export function unquoted(text: string): string {
  return text.replace(/['"\\\s]/g, "").replaceAll("</dev/null", "");
}

/** A word for a POSIX shell. */
export function quoted(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}
