// The flags that commands share, and the library options that they stand for.
import { existsSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { AcpRetryError } from "../core/errors.js";
import { DEFAULT_IDLE_SECONDS, DEFAULT_MAX_ATTEMPTS, openEngine } from "../library/open-engine.js";
import type { OutboxOptions } from "../library/options.js";
import type { Engine } from "../outbox/engine.js";
import { IN_MEMORY } from "../store/open-store.js";
import { readMcpConfig } from "./mcp-config.js";

export interface GlobalFlags {
  readonly db: string;
  readonly format: "text" | "json" | "quiet";
}

export interface DeliveryFlags extends GlobalFlags {
  readonly cwd?: string;
  readonly concurrency: number;
  readonly maxAttempts: number;
  readonly retarget?: boolean;
  readonly approveAll?: boolean;
  readonly approveReads?: boolean;
  readonly denyAll?: boolean;
  readonly auth?: string;
  readonly mcpConfig?: string;
  readonly mode?: string;
  readonly config?: Record<string, string>;
  readonly timeout?: number;
  readonly idleTimeout: number;
  readonly onSessionLost: "hold" | "new";
}

export function addDeliveryFlags(command: Command): Command {
  return command
    .option("--cwd <dir>", "folder of conversations that name none (default: the current one)")
    .option("--concurrency <n>", "conversations at once", wholeNumber, 1)
    .option(
      "--max-attempts <n>",
      "sends of a prompt that is refused safely",
      wholeNumber,
      DEFAULT_MAX_ATTEMPTS,
    )
    .option("--retarget", "move an outbox that belongs to another agent to this one")
    .addOption(
      new Option("--approve-all", "grant every permission request").conflicts(["approveReads", "denyAll"]),
    )
    .addOption(
      new Option(
        "--approve-reads",
        "grant reads, deny the rest (so does the default, and it holds the prompt)",
      ).conflicts("denyAll"),
    )
    .option("--deny-all", "deny every permission request")
    .option("--auth <method>", "log in with this method of the agent's, after each start")
    .option("--mcp-config <file>", "JSON file of MCP servers for each session")
    .option("--mode <id>", "session mode")
    .option("--config <id=value>", "session config option; may be repeated", configPair)
    .option("--timeout <seconds>", "limit on a turn (default: none)", positiveNumber)
    .option(
      "--idle-timeout <seconds>",
      "limit on silence; six times it in a tool call",
      positiveNumber,
      DEFAULT_IDLE_SECONDS,
    )
    .addOption(
      new Option("--on-session-lost <what>", "when a session will not load")
        .choices(["hold", "new"])
        .default("hold"),
    );
}

export function optionsFrom(flags: DeliveryFlags, target: readonly string[]): OutboxOptions {
  const {
    db,
    cwd,
    concurrency,
    maxAttempts,
    retarget,
    auth,
    mode,
    config,
    timeout,
    idleTimeout,
    onSessionLost,
  } = flags;
  const [command, ...args] = target;
  const chosen = flags.approveAll ? "approve-all" : flags.approveReads ? "approve-reads" : undefined;
  return {
    ...{
      db,
      cwd,
      concurrency,
      maxAttempts,
      retarget,
      auth,
      mode,
      config,
      timeout,
      idleTimeout,
      onSessionLost,
    },
    agent: command === undefined ? undefined : { command, args },
    permissions: flags.denyAll ? "deny-all" : chosen,
    mcpServers: flags.mcpConfig === undefined ? undefined : readMcpConfig(flags.mcpConfig),
  };
}

/** For commands that only look or decide. They create no outbox: a missing one is "empty", or an error. */
export async function withOutbox(
  { db }: GlobalFlags,
  ifMissing: "empty" | "error",
  work: (engine: Engine) => Promise<void>,
): Promise<void> {
  const exists = existsSync(db);
  if (!exists && ifMissing === "error") {
    throw new AcpRetryError("bad-input", `there is no outbox at ${db}; name yours with --db`);
  }
  const engine = await openEngine({ db: exists ? db : IN_MEMORY });
  try {
    await work(engine);
  } finally {
    await engine.close();
  }
}

function positiveNumber(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Expected a number above 0.");
}

function wholeNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a whole number above 0.");
}

function configPair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Expected ID=VALUE.");
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}
