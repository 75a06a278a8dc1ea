import type { McpServer, SessionNotification, Stream } from "@agentclientprotocol/sdk";
import { closest, distance } from "fastest-levenshtein";
import * as z from "zod";
import type { FileHandlers, PermissionPolicy, TerminalHandlers } from "../acp/client-options.js";
import { callable, check } from "../base/check.js";
import { ASSUMPTION_NAMES, type Assumption } from "../core/assumptions.js";
import { AcpRetryError } from "../core/errors.js";
import { AGENT_NAMES, type AgentName } from "../core/processes.js";
import type { PromptRecord } from "../core/record.js";
import { OutboxTarget } from "./outbox-target.js";
import type { Verify } from "./policy.js";

export interface OutboxOptions {
  /**
   * A SQLite file, a `postgres://` URL, or ":memory:", which ends with the process. Default: the variable
   * ACP_RETRY_DB, or else `.acp-retry/outbox.db`.
   */
  db?: string;
  /**
   * The agent to deliver to: a known one by its name, a command, or a function that gives a new stream each time it is called. `env`
   * is added to our own environment, less our own secrets. Without an agent the outbox only stores, for another
   * process to deliver.
   */
  agent?:
    | AgentName
    | { command: string; args?: readonly string[]; env?: Readonly<Record<string, string | undefined>> }
    | (() => Stream | Promise<Stream>);
  /**
   * Claude, Codex, OpenCode and Gemini are started so that each action is recorded before it runs. `false` turns
   * that off. A name says which of them a command starts, where we cannot tell, as with a wrapper script.
   */
  witness?: AgentName | false;
  /**
   * In place of `agent`, the address of one that is running: `unix:PATH`, `ws://…` or `http://…`. With several,
   * conversations are spread over them, and each stays with the host that has its session.
   */
  connect?: string | readonly string[];
  /** In place of `agent`, one that speaks another protocol: `a2aTarget(url)` from "acp-retry/a2a". */
  target?: OutboxTarget;
  /** The bearer token for `connect`. Default: the variable ACP_RETRY_TOKEN. */
  token?: string;
  /** Runs the agent's command behind a server of its own, so that a turn goes on when this process dies. */
  keepAlive?: boolean;
  /** The version of ACP to ask for. An agent that lacks 2 is spoken to in 1. Default: 1. */
  protocol?: 1 | 2;
  /** The folder of conversations that name none. Default: the current one. */
  cwd?: string;
  /** How many conversations are worked on at once. Default: 1. */
  concurrency?: number;
  /** How many of those may work in one folder. Each worker counts its own. Default: no limit. */
  perCwd?: number;
  /** How often a prompt is sent, follow-ups included. Default: 5. */
  maxAttempts?: number;
  /** The most sends in a period, such as "50/m" or "10/30s", spread evenly over all workers that have a rate. */
  rate?: string;
  /** How long to wait out an outage before prompts settle as queued: seconds, or such as "30m". Default: "6h". */
  maxPause?: number | string;
  /**
   * Starts no more turns once those since this outbox was opened have cost this much, in the currency that the agent
   * reports. Running turns end as usual. Each worker counts its own. Default: no limit.
   */
  maxCost?: number;
  /** Moves an outbox that belongs to another agent over to this one. */
  retarget?: boolean;
  /**
   * Goes on where an outbox is gone or was replaced, a CI job is a re-run that has none, or another folder's outbox
   * has delivered the inbox file. Prompts that are done may then be sent again. It deletes nothing.
   */
  startAfresh?: boolean;
  /** Delivers from a backup or an older copy, which may not know all that was sent, or from another checkout's. */
  acceptRestored?: boolean;
  /** Default: reads are granted, and a turn that asks for more is denied and then held. */
  permissions?: PermissionPolicy;
  /**
   * Calls that wait for `approve` or `deny`, whatever `permissions` says. A pattern, such as "git push*", matches a
   * tool's name or any part of a command. This is no sandbox: it does not see inside scripts.
   */
  ask?: readonly string[];
  /** Calls that are refused. It wins over `ask`. A command that cannot be read is asked. */
  deny?: readonly string[];
  /** How long a call waits before its prompt is held: seconds, or a duration of up to "7d". Default: "24h". */
  askTimeout?: number | string;
  /** The id of the agent's login method to use after each start. */
  auth?: string;
  mcpServers?: readonly McpServer[];
  mode?: string;
  config?: Readonly<Record<string, string | boolean>>;
  /** Seconds that a turn may take. Default: no limit. */
  timeout?: number;
  /** Seconds of silence in a turn or a load; six times that while a tool call is open. Default: 600. */
  idleTimeout?: number;
  /** Seconds to wait for tool calls and commands that outlast their turn, before they are stopped. Default: 60. */
  backgroundTimeout?: number;
  /** "new" lets a conversation go on in a fresh session, without its history. Default: "hold". */
  onSessionLost?: "hold" | "new";
  /** When to send a follow-up after a turn was cut short: "auto" (the default) if each action's result is known, "continue" wherever that is safe, "hold" never. */
  onInterrupted?: "auto" | "hold" | "continue";
  /** Facts about the agent that you vouch for. */
  assume?: readonly Assumption[];
  verify?: Verify;
  /** Asks `verify` before a prompt's first send too, for a job that keeps no disk. Only "not-done" lets it go. */
  verifyFirst?: boolean;
  /**
   * Hears of each prompt that is newly held or has new `approvals`, at least once, also across a crash. If it throws or takes over a minute,
   * it is called again later. `signal` aborts when its time is up.
   */
  onHeld?: (record: Parameters<Verify>[0], context: { readonly signal: AbortSignal }) => unknown;
  fs?: FileHandlers;
  terminal?: TerminalHandlers;
  /** Each live update of a turn, with the key of its prompt. Replay is never passed on. */
  onUpdate?: (notification: SessionNotification, key: string) => void;
  /** Each change of state that this outbox makes, once it is durable. */
  onChange?: (record: PromptRecord) => void;
  /** Default: `process.emitWarning`. */
  onWarning?: (message: string) => void;
}

const word = z.string().min(1);
const pattern = z.string().regex(/\S/, 'expected a pattern, such as "git push*"');
const pairs = z.array(z.object({ name: z.string(), value: z.string() }));
const command = z.strictObject({
  command: word,
  args: z.array(z.string()).optional(),
  env: z.custom((env) => typeof env === "object" && env !== null, "expected an object").optional(),
});

const mcpServerSchema = z.union(
  [
    z.looseObject({ type: z.enum(["http", "sse"]), name: word, url: word, headers: pairs }),
    z.looseObject({ name: word, command: word, args: z.array(z.string()), env: pairs }),
  ],
  "expected {name, command, args, env} or {type, name, url, headers}",
);

export const witnessSchema = z.literal([false, ...AGENT_NAMES]);

const optionsSchema = z
  .object({
    db: word,
    agent: z.union(
      [z.enum(AGENT_NAMES), callable, command],
      `expected {command, args?, env?} or a function that gives a Stream, or one of ${AGENT_NAMES.join(", ")}`,
    ),
    witness: witnessSchema,
    connect: z.union([word, z.array(word).min(1)], "expected an address, or a list of at least one"),
    target: z.custom((value) => value instanceof OutboxTarget, "expected the result of a2aTarget(url)"),
    token: word,
    keepAlive: z.boolean(),
    protocol: z.literal([1, 2]),
    cwd: word,
    concurrency: z.int().positive(),
    perCwd: z.int().positive(),
    maxAttempts: z.int().positive(),
    rate: z.string('expected a rate, such as "50/m"'),
    maxPause: z.union([z.number().nonnegative(), z.string()], 'expected seconds, or a duration such as "6h"'),
    maxCost: z.number().positive(),
    retarget: z.boolean(),
    startAfresh: z.boolean(),
    acceptRestored: z.boolean(),
    permissions: z.union(
      [z.enum(["approve-all", "approve-reads", "deny-all"]), callable],
      'expected "approve-all", "approve-reads", "deny-all" or a function',
    ),
    ask: z.array(pattern),
    deny: z.array(pattern),
    askTimeout: z.union([z.number(), z.string()], 'expected seconds, or a duration such as "24h"'),
    auth: word,
    mcpServers: z.array(mcpServerSchema),
    mode: word,
    config: z.record(word, z.union([z.string(), z.boolean()])),
    timeout: z.number().positive(),
    idleTimeout: z.number().positive(),
    backgroundTimeout: z.number().positive(),
    onSessionLost: z.enum(["hold", "new"]),
    onInterrupted: z.enum(["auto", "hold", "continue"]),
    assume: z.array(z.enum(ASSUMPTION_NAMES)),
    verify: callable,
    verifyFirst: z.boolean(),
    onHeld: callable,
    fs: z.object({ readTextFile: callable.optional(), writeTextFile: callable.optional() }),
    terminal: z.object({
      createTerminal: callable,
      terminalOutput: callable,
      waitForTerminalExit: callable,
      killTerminal: callable,
      releaseTerminal: callable,
    }),
    onUpdate: callable,
    onChange: callable,
    onWarning: callable,
  } satisfies Record<keyof OutboxOptions, z.ZodType>)
  .partial();

/** A misspelt option is an error: a `permission` that was ignored would change what the agent may do. */
export function checkOptions(options: OutboxOptions): void {
  check(optionsSchema, options, "options");
  if (options.verifyFirst && options.verify === undefined)
    throw new AcpRetryError("bad-input", "the option verifyFirst needs the option verify");
  const known = Object.keys(optionsSchema.shape);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  const near = closest(unknown, known);
  const hint = distance(unknown, near) <= 3 ? `; did you mean ${near}?` : "";
  throw new AcpRetryError("bad-input", `options.${unknown}: no such option${hint}`);
}
