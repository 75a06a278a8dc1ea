import { createReadStream } from "node:fs";
import { type Command, Option } from "commander";
import { type Diagnosis, diagnose, LINKS, type Link } from "../../a2a/diagnosis/links.js";
import { readLog } from "../../a2a/diagnosis/log.js";
import { Endpoint } from "../../a2a/endpoint.js";
import { DEFAULT_IDLE_SECONDS } from "../../api/defaults.js";
import { AgentFault } from "../../core/agent-client.js";
import { AcpRetryError, messageOf } from "../../core/errors.js";
import { TOKEN_VARIABLE } from "../../rpc/address.js";
import { credentials, needingSdk } from "../a2a.js";
import { EXIT } from "../exit-codes.js";
import { a2aOption, type GlobalFlags, type TargetFlags, tokenFrom } from "../flags.js";
import { count, log, oneLine, print, printJson, warn } from "../terminal.js";

interface DiagnoseFlags extends GlobalFlags, Pick<TargetFlags, "a2a" | "tokenFile"> {
  readonly log?: string;
}

/** For each link. `--format json` has them all. */
const FINDINGS_SHOWN = 5;

const CURES: Readonly<Record<Link, string>> = {
  context: "Send one contextId with every message of a conversation.",
  "task-id": "Give an answer the taskId of the task that asked.",
  references: "Give a refinement or a retry the referenceTaskIds of what it builds on.",
  "task-end":
    "Follow an ended task with a new one. After a closed stream, subscribe again and read the task.",
  "message-id": "Look for the task before a resend, or have the server deduplicate.",
};

const HELP = `
The contexts that you name are taken as one conversation. So is a whole log, if you name none.

Exit codes:
  0    no link is broken
  1    the agent could not be reached, or cannot list its tasks
  2    usage, or there is nothing to diagnose
  6    a link is broken

Examples:
  acp-retry diagnose 7d0c1b52 --a2a https://agent.example.com
  acp-retry diagnose --log messages.jsonl`;

export function addDiagnose(program: Command): void {
  const command = program
    .command("diagnose")
    .description("name the first broken link of an A2A conversation, and list its duplicate tasks")
    .argument("[contextId...]")
    .addOption(a2aOption())
    .option("--token-file <file>", `the bearer token for --a2a (default: ${TOKEN_VARIABLE})`)
    .addOption(
      new Option("--log <file>", "JSON Lines of messages and tasks, or - for stdin").conflicts("a2a"),
    )
    .addHelpText("after", HELP);
  command.action((contexts: string[]) => run(contexts, command.optsWithGlobals<DiagnoseFlags>()));
}

async function run(contexts: readonly string[], flags: DiagnoseFlags): Promise<void> {
  let diagnosis: Diagnosis;
  try {
    diagnosis = await (flags.log === undefined ? ofServer(contexts, flags) : ofLog(contexts, flags.log));
  } catch (error) {
    if (!(error instanceof AgentFault)) throw error;
    process.exitCode = EXIT.failed;
    return log(`error: ${error.message}`);
  }
  if (diagnosis.messages + diagnosis.tasks === 0) {
    const where = contexts.length === 0 ? flags.log : `the context ${contexts.join(", ")}`;
    throw new AcpRetryError("bad-input", `found no A2A message or task in ${where}`);
  }
  process.exitCode = diagnosis.firstBroken === null ? EXIT.ok : EXIT.held;
  if (flags.format === "json") printJson(diagnosis);
  if (flags.format === "text") print(describe(diagnosis));
}

async function ofServer(contexts: readonly string[], flags: DiagnoseFlags): Promise<Diagnosis> {
  if (flags.a2a === undefined || contexts.length === 0 || contexts.includes(""))
    throw new AcpRetryError("bad-input", "give a contextId and --a2a URL, or --log FILE");
  const endpoint = new Endpoint(flags.a2a, credentials(tokenFrom(flags)));
  const { readTasks } = await needingSdk(import("../../a2a/diagnosis/live.js"));
  return diagnose(await readTasks(endpoint, contexts), Date.now() - DEFAULT_IDLE_SECONDS * 1_000);
}

async function ofLog(contexts: readonly string[], path: string): Promise<Diagnosis> {
  const input = path === "-" ? process.stdin : createReadStream(path);
  const { steps, skipped } = await readLog(input, contexts).catch((error: unknown) => {
    throw new AcpRetryError("bad-input", `cannot read ${path}: ${messageOf(error)}`);
  });
  if (skipped > 0) warn(`skipped ${count(skipped, "line")} with no A2A message, task or update`);
  return diagnose(steps, Number.POSITIVE_INFINITY);
}

function describe({ messages, tasks, links, duplicates, firstBroken }: Diagnosis): string {
  const rows = links.flatMap(({ name, findings }) => [
    `${name.padEnd(11)} ${findings.length === 0 ? "ok" : `broken  ${LINKS[name]}`}`,
    ...findings.slice(0, FINDINGS_SHOWN).map((finding) => `  ${oneLine(finding)}`),
    ...(findings.length > FINDINGS_SHOWN ? [`  and ${findings.length - FINDINGS_SHOWN} more`] : []),
  ]);
  const toReconcile = duplicates.flatMap((duplicate) => [
    "",
    `Duplicate tasks of the message ${oneLine(duplicate.messageId)}, to reconcile:`,
    ...duplicate.tasks.map(({ id, state }) => oneLine(`  ${id}  ${state ?? "unknown"}`)),
  ]);
  const alone = messages === 1 ? " If the conversation had more messages, they went to other contexts." : "";
  const conclusion =
    firstBroken === null
      ? `No link is broken.${alone}`
      : `First broken link: ${firstBroken}. ${CURES[firstBroken]}`;
  const head = `${count(messages, "message")}, ${count(tasks, "task")}.`;
  return [head, "", ...rows, ...toReconcile, "", conclusion].join("\n");
}
