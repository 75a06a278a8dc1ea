// The flags that commands share. Every command loads this file, so it imports nothing that is slow to load.
import { readFileSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import {
  DEFAULT_ASK_TIMEOUT,
  DEFAULT_IDLE_SECONDS,
  DEFAULT_MAX_ATTEMPTS,
  DEFAULT_MAX_PAUSE,
} from "../api/defaults.js";
import { HEADERS_VARIABLE } from "../api/environment.js";
import type { OutboxOptions } from "../api/options.js";
import { ASSUMPTION_NAMES, type Assumption } from "../core/assumptions.js";
import { AcpRetryError, messageOf } from "../core/errors.js";
import { AGENT_NAMES, type AgentName } from "../core/processes.js";
import { TOKEN_VARIABLE } from "../rpc/address.js";

export interface GlobalFlags {
  readonly db: string;
  readonly format: "text" | "json" | "csv" | "quiet";
}

export interface AgentFlags {
  readonly agent?: AgentName;
  readonly witness?: boolean;
}

export interface TargetFlags extends AgentFlags {
  readonly connect?: string[];
  readonly a2a?: string;
  readonly tokenFile?: string;
  readonly protocol: "1" | "2";
}

export interface DeliveryFlags extends GlobalFlags, TargetFlags {
  readonly keepAlive?: boolean;
  readonly onInterrupted: "auto" | "hold" | "continue";
  readonly assume?: Assumption[];
  readonly verify?: string;
  readonly cwd?: string;
  readonly concurrency: number;
  readonly perCwd?: number;
  readonly verifyFirst?: boolean;
  readonly onHeld?: string;
  readonly maxAttempts: number;
  readonly rate?: string;
  readonly maxPause: number | string;
  readonly maxCost?: number;
  /** Only `run` has it. */
  readonly watch?: boolean;
  readonly retarget?: boolean;
  readonly startAfresh?: boolean;
  readonly acceptRestored?: boolean;
  readonly approveAll?: boolean;
  readonly approveReads?: boolean;
  readonly denyAll?: boolean;
  readonly ask?: string[];
  readonly deny?: string[];
  readonly askTimeout?: number | string;
  readonly auth?: string;
  readonly mcpConfig?: string;
  readonly mode?: string;
  readonly config?: Record<string, string>;
  readonly timeout?: number;
  readonly idleTimeout: number;
  readonly backgroundTimeout?: number;
  readonly onSessionLost: "hold" | "new";
}

const ACP_ONLY = [
  ...["agent", "connect", "protocol", "keepAlive", "assume", "auth"],
  ...["mcpConfig", "mode", "config", "approveReads", "denyAll", "ask", "deny"],
];

export function a2aOption(): Option {
  const description = `an A2A agent; credentials come from ${TOKEN_VARIABLE} or ${HEADERS_VARIABLE}`;
  return new Option("--a2a <url>", description).conflicts(ACP_ONLY);
}

export function addAgentFlags(command: Command, witness: boolean = true): Command {
  command.addOption(
    new Option(
      "--agent <name>",
      "the agent to start; with a command after --, the agent that it wraps",
    ).choices(AGENT_NAMES),
  );
  if (!witness) return command;
  return command.option("--no-witness", "start a known agent as it is, without recording its actions first");
}

/** A proxy has neither `--protocol` nor `--a2a`, since its caller chooses. */
export function addTargetFlags(
  command: Command,
  {
    protocol = true,
    manyHosts = false,
    witness = true,
  }: Partial<Record<"protocol" | "manyHosts" | "witness", boolean>> = {},
): Command {
  addAgentFlags(command, witness)
    .option(
      "--connect <address>",
      `an agent that is running: unix:PATH, ws://… or http://…${manyHosts ? "; may be repeated" : ""}`,
      repeated,
    )
    .option("--token-file <file>", `the bearer token for an address (default: ${TOKEN_VARIABLE})`);
  if (!protocol) return command;
  return command
    .addOption(a2aOption())
    .addOption(
      new Option("--protocol <version>", "the version of ACP to ask for").choices(["1", "2"]).default("1"),
    );
}

export function addRecoveryFlags(command: Command): Command {
  return command
    .option("--assume <facts>", `what you vouch for: ${ASSUMPTION_NAMES.join(", ")}`, assumptions)
    .option("--verify <command>", "gets a held prompt as JSON; prints done, not-done, partial or unknown")
    .option(
      "--max-attempts <n>",
      "sends of one prompt, follow-ups included",
      wholeNumber,
      DEFAULT_MAX_ATTEMPTS,
    )
    .option("--timeout <seconds>", "limit on a turn (default: none)", positiveNumber)
    .option(
      "--idle-timeout <seconds>",
      "limit on silence in a turn; six times as long during a tool call",
      positiveNumber,
      DEFAULT_IDLE_SECONDS,
    )
    .addOption(
      new Option(
        "--on-session-lost <what>",
        "if a session will not load: keep its prompts back, or go on in a new one",
      )
        .choices(["hold", "new"])
        .default("hold"),
    );
}

export function addDeliveryFlags(command: Command): Command {
  addTargetFlags(command, { manyHosts: true })
    .option("--keep-alive", "keep the agent and its turns going when this process dies")
    .addOption(
      new Option(
        "--on-interrupted <what>",
        "when a broken turn gets a follow-up: if each action's result is known (auto), never (hold), or wherever that is safe (continue)",
      )
        .choices(["auto", "hold", "continue"])
        .default("auto"),
    );
  return addRecoveryFlags(command)
    .option(
      "--background-timeout <seconds>",
      "wait for work that outlasts its turn (default: 60)",
      positiveNumber,
    )
    .option("--verify-first", "ask --verify before the first send too, for a job that keeps no disk")
    .option("--on-held <command>", "gets each prompt that is held or awaits approval, as a line of JSON")
    .option("--cwd <dir>", "folder of conversations that name none (default: the current one)")
    .option("--concurrency <n>", "conversations at once", wholeNumber, 1)
    .option("--per-cwd <n>", "conversations at once in one folder (default: no limit)", wholeNumber)
    .option("--rate <n/period>", "the most sends in a period, over all runs of the outbox, such as 50/m")
    .option("--max-cost <amount>", "start no more turns once this run has cost that much", amountOfMoney)
    .option(
      "--max-pause <duration>",
      "end the run if an outage lasts longer",
      secondsOrDuration,
      DEFAULT_MAX_PAUSE,
    )
    .option("--retarget", "move an outbox that belongs to another agent to this one")
    .option("--start-afresh", "go on without an outbox that is gone, though done prompts may be sent again")
    .option("--accept-restored", "deliver from a backup, an older copy, or another checkout's outbox")
    .addOption(
      new Option("--approve-all", "grant every permission request").conflicts(["approveReads", "denyAll"]),
    )
    .addOption(
      new Option(
        "--approve-reads",
        "grant reads and deny the rest; with no such flag, a denial also holds the prompt",
      ).conflicts("denyAll"),
    )
    .option("--deny-all", "deny every permission request")
    .option(
      "--ask <pattern>",
      "a command or tool that must wait for a person's approval; may be repeated",
      repeated,
    )
    .option("--deny <pattern>", "a command or tool that is refused; may be repeated", repeated)
    .option(
      "--ask-timeout <duration>",
      `how long a call may wait for approval before its prompt is held (default: ${DEFAULT_ASK_TIMEOUT})`,
      secondsOrDuration,
    )
    .option("--auth <method>", "log in with this method of the agent's, after each start")
    .option("--mcp-config <file>", "JSON file of MCP servers for each session")
    .option("--mode <id>", "session mode")
    .option("--config <id=value>", "session config option; may be repeated", configPair);
}

export function hasTarget(flags: TargetFlags, target: readonly string[]): boolean {
  return (
    target.length > 0 || flags.agent !== undefined || flags.connect !== undefined || flags.a2a !== undefined
  );
}

export function requireTarget(flags: TargetFlags, target: readonly string[], example: string): void {
  if (flags.a2a !== undefined && target.length > 0)
    throw new AcpRetryError("bad-input", "give an agent after -- or --a2a, not both");
  if (hasTarget(flags, target)) return;
  throw new AcpRetryError(
    "bad-input",
    `name the agent after --, or with --agent or --connect, as in: ${example} --agent claude`,
  );
}

export function agentFrom(
  { agent, witness }: AgentFlags,
  [command, ...args]: readonly string[],
): { agent: AgentName | { command: string; args: string[] } | undefined; witness: OutboxOptions["witness"] } {
  return {
    agent: command === undefined ? agent : { command, args },
    witness: witness === false ? false : agent,
  };
}

export function targetFrom(flags: TargetFlags, target: readonly string[]): OutboxOptions {
  return {
    ...agentFrom(flags, target),
    connect: flags.connect,
    token: tokenFrom(flags),
    protocol: flags.protocol === "2" ? 2 : 1,
  };
}

export function tokenFrom({ tokenFile }: Pick<TargetFlags, "tokenFile">): string | undefined {
  if (tokenFile === undefined) return process.env[TOKEN_VARIABLE] || undefined;
  try {
    return readFileSync(tokenFile, "utf8").trim();
  } catch (error) {
    throw new AcpRetryError("bad-input", `cannot read ${tokenFile}: ${messageOf(error)}`);
  }
}

export function positiveNumber(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Expected a number above 0.");
}

/** The other limits are in seconds, so a bare number is here too. */
function secondsOrDuration(text: string): number | string {
  return /^\d*\.?\d+$/.test(text) ? Number(text) : text;
}

function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

function wholeNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a whole number above 0.");
}

export function configPair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Expected ID=VALUE.");
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

function assumptions(text: string, earlier: Assumption[] = []): Assumption[] {
  const given = text.split(",").map((word) => word.trim() as Assumption);
  if (given.every((word) => ASSUMPTION_NAMES.includes(word))) return [...earlier, ...given];
  throw new InvalidArgumentError(`Expected some of ${ASSUMPTION_NAMES.join(", ")}.`);
}

function amountOfMoney(text: string): number {
  const amount = Number(/^\$?(\d+\.?\d*|\.\d+)$/.exec(text)?.[1]);
  if (amount > 0) return amount;
  throw new InvalidArgumentError(
    "Expected an amount above zero in the agent's currency, such as 20 or 2.50.",
  );
}
