// What the two sides tell each other in `initialize`, and what follows from it.
import type { McpServer } from "@agentclientprotocol/sdk";
import { VERSION } from "../base/version.js";
import { AgentFault } from "../core/agent-client.js";
import type { Fields } from "../core/fields.js";
import type { Block } from "../core/model.js";
import type { Failure } from "../core/verdicts.js";
import type { ClientOptions } from "./client-options.js";
import { EXTENSION_VERSION, withMeta } from "./extension.js";
import { type Greeting, readGreeting } from "./greeting.js";
import { offers } from "./session-settings.js";

const NEEDS = { image: "image", audio: "audio", resource: "embeddedContext" } as const;

/** An agent that is asked for v2 may answer with v1, so it is then given the fields of both. */
export function initializeParams({ fs, terminal, protocol }: ClientOptions): Fields {
  const info = { name: "acp-retry", version: VERSION };
  const extension = { version: EXTENSION_VERSION };
  const services = {
    fs: { readTextFile: fs.readTextFile !== undefined, writeTextFile: fs.writeTextFile !== undefined },
    terminal: terminal !== null,
    // An agent that can send notices keeps its warnings out of the answer.
    session: { configOptions: { boolean: {} }, notices: {} },
  };
  const v1 = {
    protocolVersion: protocol,
    clientInfo: info,
    clientCapabilities: withMeta(services, extension),
  };
  return protocol === 1 ? v1 : { ...v1, info, capabilities: withMeta({}, extension) };
}

/** Throws for a mismatch that no retry can mend. */
export function greetingFrom(result: unknown, { auth, mcpServers, protocol }: ClientOptions): Greeting {
  const unfit = (detail: string): AgentFault => new AgentFault({ cause: "start-failed", detail }, true);
  const greeting = readGreeting(result);
  if (greeting === null) throw unfit("the agent's answer to initialize is not ACP");
  if (greeting.protocol !== 1 && greeting.protocol !== protocol) {
    const hint = greeting.protocol === 2 ? "; set the option protocol to 2" : "";
    throw unfit(`the agent speaks ACP version ${greeting.protocol}, not ${protocol}${hint}`);
  }
  for (const server of mcpServers) {
    const type = transportOf(server);
    if (!greeting.mcp[type]) throw unfit(`the agent cannot use the MCP server "${server.name}" over ${type}`);
  }
  if (auth !== null && !greeting.loginMethods.includes(auth)) {
    const detail = `the agent has no login method "${auth}" that works without a terminal${offers(greeting.loginMethods)}`;
    throw new AgentFault({ cause: "auth-required", detail });
  }
  return greeting;
}

function transportOf(server: McpServer): string {
  return "type" in server ? server.type : "stdio";
}

/** v2 names the transport of every server. */
export function serversFor({ protocol }: Greeting, servers: readonly McpServer[]): readonly object[] {
  return protocol === 1 ? servers : servers.map((server) => ({ ...server, type: transportOf(server) }));
}

export function loginFailure(message: string, greeting: Greeting | null): Failure {
  const methods = greeting?.loginMethods ?? [];
  const flag = methods.length === 0 ? "" : `, or give the option auth ${methods.join(" | ")}`;
  return {
    cause: "auth-required",
    detail: `the agent needs a login (${message}). Log in with its own command${flag}`,
  };
}

export function unsupportedIn(content: readonly Block[], { takes }: Greeting): string | null {
  const block = content.find(({ type }) => type in NEEDS && !takes[NEEDS[type as keyof typeof NEEDS]]);
  return block === undefined ? null : `the agent does not take ${block.type} blocks`;
}
