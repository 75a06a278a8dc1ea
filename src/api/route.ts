import which from "which";
import type { Route, StreamSource } from "../acp/target.js";
import { PROFILES, recognise } from "../agents/known.js";
import { isSameAgent } from "../agents/same-agent.js";
import { shellWord } from "../base/shell-word.js";
import { AcpRetryError } from "../core/errors.js";
import type { AgentCommand, AgentName } from "../core/processes.js";
import { nameOf, parseAddress, TOKEN_VARIABLE } from "../rpc/address.js";
import { dialerFor } from "../rpc/dial.js";
import { IN_MEMORY } from "../store/open-store.js";
import { isUrl } from "../store/postgres/address.js";
import { DEFAULT_DB } from "./defaults.js";
import { withheldVariables, withoutSecrets } from "./environment.js";
import type { OutboxOptions } from "./options.js";

/** One for each address, or the agent's. None if the options name no agent. */
export function routesOf(options: OutboxOptions): Route[] {
  return [options.connect].flat().flatMap((connect) => routeOf({ ...options, connect }) ?? []);
}

/** Null if the options name no agent. */
export function routeOf(options: OutboxOptions): Route | null {
  const { agent, connect, keepAlive, db = DEFAULT_DB } = options;
  if (agent !== undefined && connect !== undefined)
    throw refusal("give an agent or an address to connect to, not both");
  if (keepAlive) checkKeepAlive(options);
  if (connect !== undefined) {
    const [text = "", ...others] = [connect].flat();
    if (others.length > 0) throw refusal("only an outbox can use several addresses; give one");
    const address = parseAddress(text);
    const token = options.token ?? (process.env[TOKEN_VARIABLE] || null);
    return { name: nameOf(address), way: dialerFor(address, token) };
  }
  if (agent === undefined) return null;
  if (typeof agent === "function") return { name: "(a stream)", way: agent };
  const own = commandOf(agent, options.witness);
  const command = { ...own, env: { ...withheldVariables(db), ...own.env } };
  // The name is stored and printed, and an agent with a ledger may be given a database's URL.
  const name = [command.command, ...command.args].map(withoutSecrets).map(shellWord).join(" ");
  const named = { name, isSameAgent: (other: string): boolean => isSameAgent(name, other) };
  if (!keepAlive) return { ...named, way: command };
  return {
    ...named,
    way: async () => (await import("../ledger/serve/keep-alive.js")).dialKeptAlive(db, command),
  };
}

/** Whether the agent is a process that we start on this machine. */
export function startsAgent({ agent }: OutboxOptions): boolean {
  return agent !== undefined && typeof agent !== "function";
}

/** The command for an agent's name, or the given one, with the profile by which it is witnessed. */
export function commandOf(
  agent: Exclude<OutboxOptions["agent"], undefined | StreamSource>,
  witness: OutboxOptions["witness"],
): AgentCommand {
  const { command, args = [], env = {} } = typeof agent === "string" ? installed(agent) : agent;
  return { command, args, env, witness: (witness ?? recognise(command, args)) || undefined };
}

function installed(name: AgentName): AgentCommand {
  const { program, args, package: source } = PROFILES[name];
  if (which.sync(program, { nothrow: true }) !== null) return { command: program, args, env: {} };
  throw refusal(`${program} is not on the PATH. Install it with: npm install -g ${source}`);
}

function checkKeepAlive({ agent, db, fs, terminal }: OutboxOptions): void {
  if (!startsAgent({ agent })) throw refusal("the option keepAlive needs an agent's command");
  if (db === IN_MEMORY) throw refusal("the option keepAlive needs an outbox that outlives this process");
  if (isUrl(db ?? ""))
    throw refusal("the option keepAlive needs an outbox file; with Postgres, run serve and connect to it");
  if (fs ?? terminal)
    throw refusal("the option keepAlive rules out file and terminal handlers, which end with this process");
  if (process.platform === "win32")
    throw refusal("the option keepAlive needs Unix sockets; run serve on a WebSocket");
}

function refusal(message: string): AcpRetryError {
  return new AcpRetryError("bad-input", message);
}
