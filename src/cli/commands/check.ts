import type { Command } from "commander";
import { Endpoint } from "../../a2a/endpoint.js";
import type { Route } from "../../acp/target.js";
import { checkOptions } from "../../api/options.js";
import { routeOf } from "../../api/route.js";
import { describeDrill, describeFindings } from "../../check/describe.js";
import type { DrillResult, Report } from "../../check/report.js";
import { credentials, needingSdk } from "../a2a.js";
import { EXIT } from "../exit-codes.js";
import {
  addTargetFlags,
  configPair,
  type DeliveryFlags,
  type GlobalFlags,
  positiveNumber,
  requireTarget,
  type TargetFlags,
  targetFrom,
  tokenFrom,
} from "../flags.js";
import { onStopSignals } from "../signals.js";
import { log, print, printJson, warn } from "../terminal.js";

interface CheckFlags extends GlobalFlags, TargetFlags, Pick<DeliveryFlags, "auth" | "mode" | "config"> {
  readonly timeout: number;
}

const DEFAULT_TIMEOUT_SECONDS = 120;

const NOTICE =
  "This check spends model turns: about a dozen short ones. It approves the agent's requests in them.";

const A2A_NOTICE = "This check sends the agent up to six short messages, which ask for no action.";

const HELP = `
${NOTICE}
Each prompt asks for one line in a scratch file. The agent is killed several times; with --connect
the link is cut instead. A drill can refute an assumption, and can never prove one.
With --a2a it sends up to six messages that ask for no action, and counts the tasks that they make.

Exit codes:
  0    no drill failed
  1    the agent breaks the extension that it advertises, or could not be reached
  6    inconclusive: the agent did nothing that could be counted

Examples:
  acp-retry check -- gemini --acp
  acp-retry check --protocol 2 --format json -- codex-acp
  acp-retry check --connect unix:agent.sock
  acp-retry check --a2a https://agent.example.com`;

const EXITS: Readonly<Record<Report["outcome"], number>> = {
  passed: EXIT.ok,
  failed: EXIT.failed,
  unreachable: EXIT.failed,
  inconclusive: EXIT.held,
};

export function addCheck(program: Command, target: readonly string[]): void {
  // The drills never witness the agent, so there is nothing to turn off.
  const command = addTargetFlags(program.command("check"), { witness: false })
    .description("drill an agent: how does it fail, and what may be assumed? (spends model turns)")
    .usage("[options] -- <agent> [args...]")
    .option("--auth <method>", "log in with this method of the agent's, after each start")
    .option("--mode <id>", "session mode")
    .option("--config <id=value>", "session config option; may be repeated", configPair)
    .option("--timeout <seconds>", "limit on a turn", positiveNumber, DEFAULT_TIMEOUT_SECONDS)
    .addHelpText("after", HELP);
  command.action(() => check(command.optsWithGlobals<CheckFlags>(), target));
}

/** Gives null if it was interrupted. */
type Drills = (signal: AbortSignal, onDrill: (drill: DrillResult) => void) => Promise<Report | null>;

async function acpDrills(flags: CheckFlags, target: readonly string[]): Promise<Drills> {
  const { auth = null, mode, config = {}, timeout } = flags;
  const options = targetFrom(flags, target);
  checkOptions(options);
  // The drills are about what the agent itself promises.
  const route = routeOf({ ...options, witness: false }) as Route;
  log(NOTICE);
  const { checkAcp } = await import("../../check/acp/check-acp.js");
  const settings = { ...(mode !== undefined && { mode }), config };
  const setup = { route, protocol: options.protocol ?? 1, auth, settings, warn, turnMs: timeout * 1_000 };
  return (signal, onDrill) => checkAcp({ ...setup, signal }, onDrill);
}

async function a2aDrills(flags: CheckFlags, url: string): Promise<Drills> {
  const endpoint = new Endpoint(url, credentials(tokenFrom(flags)));
  const { checkA2a } = await needingSdk(import("../../check/a2a/check-a2a.js"));
  log(A2A_NOTICE);
  return (signal, onDrill) => checkA2a({ endpoint, turnMs: flags.timeout * 1_000, signal }, onDrill);
}

async function check(flags: CheckFlags, target: readonly string[]): Promise<void> {
  requireTarget(flags, target, "acp-retry check");
  const { format, a2a } = flags;
  const drills = await (a2a === undefined ? acpDrills(flags, target) : a2aDrills(flags, a2a));
  const interrupt = new AbortController();
  const unwatch = onStopSignals(() => interrupt.abort());
  const report = await drills(interrupt.signal, (drill) => {
    if (format !== "quiet") (format === "json" ? log : print)(describeDrill(drill));
  }).finally(unwatch);

  process.exitCode = report === null ? EXIT.interrupted : EXITS[report.outcome];
  if (report === null) return log("Interrupted.");
  if (format === "json") printJson(report);
  if (format === "text" && report.drills.length > 0) print(describeFindings(report));
  if (report.error !== null) log(`error: ${report.error}`);
}
