import { existsSync, readFileSync } from "node:fs";
import { type Command, Option } from "commander";
import { type InboxOptions, readInboxFile } from "../../api/inbox-file.js";
import { InboxMemory } from "../../api/memory/inbox-memory.js";
import { AcpRetryError, messageOf } from "../../core/errors.js";
import { decoderFor } from "../../inbox/lines.js";
import { Template } from "../../inbox/template.js";
import { Batch } from "../batch.js";
import { addDeliveryFlags, type DeliveryFlags, requireTarget } from "../flags.js";
import { streamInbox } from "../inbox-stream.js";
import { addUiFlag } from "../page.js";
import { warn } from "../terminal.js";

interface RunFlags extends DeliveryFlags, Omit<InboxOptions, "cwd"> {
  readonly promptFile?: string;
  readonly dryRun?: boolean;
}

const HELP = `
An inbox is JSON Lines, or CSV or TSV with a header. Only "key" and "prompt" are required:
  {"key": "ticket-4711", "conversation": "ada", "cwd": "shop", "prompt": "Refund order 4711"}
If its fields have other names, give templates: {NAME} is a field or a column, {a.b} is a path into JSON, and {{ is a
brace. --cwd can be a template too.
Running the same inbox again is safe: a key that is done is only printed.

Examples:
  acp-retry run inbox.jsonl --agent claude --approve-all
  acp-retry run tickets.csv --key '{id}' --prompt 'Fix {Ticket title}' --cwd '{repo}' --dry-run
  producer | acp-retry run - --format json --concurrency 4 -- opencode acp
  acp-retry run inbox.jsonl --keep-alive --on-interrupted continue --verify ./is-done -- gemini --acp
  acp-retry run inbox.jsonl --a2a https://agent.example.com
  acp-retry run -- gemini --acp        (no inbox: deliver what is open)
  acp-retry run --watch -- gemini --acp`;

export function addRun(program: Command, target: readonly string[]): void {
  const command = program
    .command("run")
    .description("store an inbox, deliver all that is open, and print the results")
    .usage("[inbox] [options] -- <agent> [args...]")
    .argument("[inbox]", "a JSON Lines, CSV or TSV file, or - for stdin")
    .allowExcessArguments()
    .option("--key <template>", "makes each prompt's key, such as 'ticket-{id}'")
    .option("--prompt <template>", "makes each prompt, such as 'Fix {title}'")
    .addOption(new Option("--prompt-file <file>", "holds the template for --prompt").conflicts("prompt"))
    .option("--conversation <template>", "makes each prompt's conversation")
    .option("--priority <template>", "makes each prompt's priority; a higher one goes first")
    .option("--run-at <template>", "makes the time, in ISO 8601, before which a prompt is not sent")
    .option("--encoding <name>", "the inbox's code page, such as windows-1252 (default: UTF-8 or UTF-16)")
    .addOption(
      new Option(
        "--watch",
        "stay up, and deliver what any process sends; on SIGTERM, let running turns end",
      ).conflicts("dryRun"),
    )
    .option("--dry-run", "print what would be sent and what is done; store and start nothing");
  addUiFlag(command, "also serve the web page, and stay until Ctrl-C");
  addDeliveryFlags(command)
    .addHelpText("after", HELP)
    .action(() => run(command.args, command.optsWithGlobals<RunFlags>(), target));
}

async function run(
  [inbox, extra]: readonly string[],
  given: RunFlags,
  target: readonly string[],
): Promise<void> {
  if (!given.dryRun) requireTarget(given, target, "acp-retry run inbox.jsonl");
  if (extra !== undefined)
    throw new AcpRetryError("bad-input", `run takes one inbox, and ${extra} is a second`);
  if (given.watch && given.format === "csv")
    throw new AcpRetryError(
      "bad-input",
      "a run with --watch has no end for a sheet; use status --format csv",
    );
  const options = inboxOptionsFrom(given);
  const flags = options.cwd === undefined ? given : { ...given, cwd: undefined };
  if (inbox === undefined) {
    const stray = Object.entries({ ...options, dryRun: given.dryRun }).find(
      ([, value]) => value !== undefined,
    );
    if (stray !== undefined) throw new AcpRetryError("bad-input", `the option ${stray[0]} needs an inbox`);
    return Batch.run(flags, target, { followsOpen: !flags.watch });
  }
  if (flags.dryRun) {
    const file = await readInboxFile(inbox, options, warn, {
      source: inbox === "-" ? process.stdin : undefined,
    });
    return (await import("../dry-run.js")).dryRun(file, flags);
  }
  if (inbox === "-")
    return Batch.run(flags, target, { readsStdin: true, feed: (batch) => streamInbox(batch, options) });
  const memory = InboxMemory.of(inbox, flags.db, flags);
  const { keys, entries } = await readInboxFile(inbox, options, warn, { memory });
  return Batch.run(flags, target, { first: entries, memory, feed: (batch) => batch.follow(keys) });
}

function inboxOptionsFrom(flags: RunFlags): InboxOptions {
  const { key, prompt, promptFile, conversation, cwd, priority, runAt, encoding } = flags;
  // A folder may have braces in its name.
  const isTemplate = cwd !== undefined && new Template("cwd", cwd).fields.length > 0 && !existsSync(cwd);
  return {
    key,
    prompt: promptFile === undefined ? prompt : readPromptFile(promptFile),
    conversation,
    priority,
    runAt,
    cwd: isTemplate ? cwd : undefined,
    encoding,
  };
}

/** Line ends and the last line break are an editor's choice, and must not make a prompt look like a new one. */
function readPromptFile(path: string): string {
  try {
    const bytes = readFileSync(path);
    return decoderFor(bytes).decode(bytes).replace(/\r\n?/g, "\n").trimEnd();
  } catch (error) {
    throw new AcpRetryError("bad-input", `cannot read ${path}: ${messageOf(error)}`);
  }
}
