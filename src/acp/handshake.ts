// What the two sides tell each other in `initialize`, and what follows from it.
import type { InitializeRequest } from "@agentclientprotocol/sdk";
import type { Block } from "../core/model.js";
import type { Trouble } from "../core/verdicts.js";
import { AgentFault } from "../outbox/dialect.js";
import { VERSION } from "../version.js";
import type { ClientOptions } from "./client-options.js";
import { type Greeting, initializeResult } from "./schemas.js";
import { offers } from "./session-settings.js";

const PROTOCOL_VERSION = 1;
const NEEDS = { image: "image", audio: "audio", resource: "embeddedContext" } as const;

export function initializeParams({ fs, terminal }: ClientOptions): InitializeRequest {
  return {
    protocolVersion: PROTOCOL_VERSION,
    clientInfo: { name: "acp-retry", version: VERSION },
    clientCapabilities: {
      fs: { readTextFile: fs.readTextFile !== undefined, writeTextFile: fs.writeTextFile !== undefined },
      terminal: terminal !== null,
      session: { configOptions: { boolean: {} } },
    },
  };
}

/** Throws for a mismatch that no retry can mend. */
export function greetingFrom(result: unknown, { auth, mcpServers }: ClientOptions): Greeting {
  const unfit = (detail: string): AgentFault => new AgentFault({ cause: "start-failed", detail }, true);
  const { data: greeting } = initializeResult.safeParse(result);
  if (greeting === undefined) throw unfit("the agent's answer to initialize is not ACP");
  if (greeting.protocolVersion !== PROTOCOL_VERSION) {
    throw unfit(`the agent speaks ACP version ${greeting.protocolVersion}, not ${PROTOCOL_VERSION}`);
  }
  for (const server of mcpServers) {
    const type = "type" in server ? server.type : null;
    if ((type === "http" || type === "sse") && !greeting.agentCapabilities?.mcpCapabilities?.[type]) {
      throw unfit(`the agent cannot use the MCP server "${server.name}" over ${type}`);
    }
  }
  const methods = loginMethods(greeting);
  if (auth !== null && !methods.includes(auth)) {
    const detail = `the agent has no login method "${auth}" that works without a terminal${offers(methods)}`;
    throw new AgentFault({ cause: "auth-required", detail });
  }
  return greeting;
}

/** The spec forbids passing a terminal method to `authenticate`. */
function loginMethods({ authMethods }: Greeting): string[] {
  return authMethods.filter(({ type }) => type !== "terminal").map(({ id }) => id);
}

export function loginTrouble(message: string, greeting: Greeting | null): Trouble {
  const methods = greeting === null ? [] : loginMethods(greeting);
  const flag = methods.length === 0 ? "" : `, or pass --auth ${methods.join(" | ")}`;
  return {
    cause: "auth-required",
    detail: `the agent needs a login (${message}). Log in with its own command${flag}`,
  };
}

export function unsupportedIn(content: readonly Block[], greeting: Greeting | null): string | null {
  const capabilities = greeting?.agentCapabilities?.promptCapabilities;
  const block = content.find(
    ({ type }) => type in NEEDS && !capabilities?.[NEEDS[type as keyof typeof NEEDS]],
  );
  return block === undefined ? null : `the agent does not take ${block.type} blocks`;
}
