import { type Command, Option } from "commander";
import { DB_VARIABLE, defaultDb, withheldVariables } from "../../api/environment.js";
import { parseDuration } from "../../core/duration.js";
import { AcpRetryError } from "../../core/errors.js";
import { DEFAULT_RETAIN } from "../../ledger/limits.js";
import { parseAddress, TOKEN_VARIABLE } from "../../rpc/address.js";
import { DEFAULT_LEDGER } from "../../store/open-store.js";
import {
  type AgentFlags,
  addAgentFlags,
  agentFrom,
  type GlobalFlags,
  positiveNumber,
  tokenFrom,
} from "../flags.js";
import { onStopSignals } from "../signals.js";
import { log, printJson, warn } from "../terminal.js";

interface ServeFlags extends GlobalFlags, AgentFlags {
  readonly listen: string;
  readonly tokenFile?: string;
  readonly retain: string;
  readonly exitWhenIdle?: number;
  /** For `--keep-alive`, which has removed our secrets already, and added what the user gave the agent. */
  readonly inheritEnv?: boolean;
}

const HELP = `
Here --db is the ledger's file or postgres:// URL (default: ${DB_VARIABLE}, or else ${DEFAULT_LEDGER}).
A WebSocket needs a token, from ${TOKEN_VARIABLE} or --token-file.

Examples:
  acp-retry serve --listen unix:agent.sock -- gemini --acp
  acp-retry run inbox.jsonl --connect unix:agent.sock
  acp-retry serve --listen ws://127.0.0.1:8731 --token-file token -- gemini --acp`;

export function addServe(program: Command, target: readonly string[]): void {
  const command = addAgentFlags(program.command("serve"))
    .description("put a ledger in front of an agent, so that its turns outlive their client")
    .usage("--listen <address> [options] -- <agent> [args...]")
    .requiredOption("--listen <address>", "unix:PATH or ws://HOST:PORT")
    .option("--token-file <file>", "holds the token that WebSocket clients must give")
    .option("--retain <age>", "how long a turn can be replayed after its end", DEFAULT_RETAIN)
    .option("--exit-when-idle <seconds>", "end after this long with no client and no turn", positiveNumber)
    .addOption(new Option("--inherit-env").hideHelp())
    .addHelpText("after", HELP);
  command.action(() => {
    const flags = command.optsWithGlobals<ServeFlags>();
    return run(
      program.getOptionValueSource("db") === "default" ? { ...flags, db: defaultDb(DEFAULT_LEDGER) } : flags,
      target,
    );
  });
}

async function run(flags: ServeFlags, target: readonly string[]): Promise<void> {
  const { agent, witness } = agentFrom(flags, target);
  if (agent === undefined)
    throw new AcpRetryError("bad-input", "name the agent after --, or with --agent, as in: --agent claude");
  const { commandOf } = await import("../../api/route.js");
  const { serve } = await import("../../ledger/serve/serve.js");
  const { address, done, stop } = await serve({
    address: parseAddress(flags.listen),
    token: tokenFrom(flags) ?? null,
    db: flags.db,
    // The agent runs commands that a model chooses, so it gets no key to this server or to its ledger.
    command: { ...commandOf(agent, witness), env: flags.inheritEnv ? {} : withheldVariables(flags.db) },
    retainMs: parseDuration(flags.retain),
    idleMs: flags.exitWhenIdle === undefined ? null : flags.exitWhenIdle * 1_000,
    warn,
  });
  const unwatch = onStopSignals((how) => {
    if (how === "gently") log("Stopping when the running turns have ended. Press Ctrl-C again to stop now.");
    stop(how);
  });
  if (flags.format === "json") printJson({ address });
  if (flags.format === "text") log(`Listening on ${address}`);
  await done.finally(unwatch);
}
