import type { Command } from "commander";
import { AcpRetryError } from "../../core/errors.js";
import { statesIn } from "../../core/states.js";
import { Batch } from "../batch.js";
import { addDeliveryFlags, type DeliveryFlags, requireTarget } from "../flags.js";
import { readInboxFile, streamInbox } from "../inbox-input.js";

const HELP = `
An inbox has one prompt a line. Only "key" and "prompt" are required:
  {"key": "ticket-4711", "conversation": "ada", "cwd": "shop", "prompt": "Refund order 4711"}
Running the same inbox again is safe: a key that is done is only printed.

Examples:
  acp-retry run inbox.jsonl --approve-all -- gemini --acp
  producer | acp-retry run - --format json --concurrency 4 -- opencode acp
  acp-retry run inbox.jsonl --keep-alive --on-interrupted continue --verify ./is-done -- gemini --acp
  acp-retry run inbox.jsonl --a2a https://agent.example.com
  acp-retry run -- gemini --acp        (no inbox: deliver what is open)`;

export function addRun(program: Command, target: readonly string[]): void {
  addDeliveryFlags(program.command("run"))
    .description("store an inbox, deliver all that is open, and print the results")
    .usage("[inbox] [options] -- <agent> [args...]")
    .argument("[inbox]", "a JSON Lines file, or - for stdin")
    .allowExcessArguments()
    .addHelpText("after", HELP)
    .action((inbox: string | undefined, _own: unknown, command: Command) =>
      run(inbox, command.args.slice(1), command.optsWithGlobals<DeliveryFlags>(), target),
    );
}

async function run(
  inbox: string | undefined,
  extra: readonly string[],
  flags: DeliveryFlags,
  target: readonly string[],
): Promise<void> {
  requireTarget(flags, target, "acp-retry run inbox.jsonl");
  if (extra.length > 0)
    throw new AcpRetryError("bad-input", `run takes one inbox, and ${extra[0]} is a second`);
  if (inbox === "-") return Batch.run(flags, target, { feed: streamInbox });
  if (inbox === undefined) return Batch.run(flags, target, { feed: followAllOpen });
  const { keys, entries } = await readInboxFile(inbox);
  return Batch.run(flags, target, { first: entries, feed: (batch) => batch.follow(keys) });
}

async function followAllOpen(batch: Batch): Promise<void> {
  for await (const { prompt } of batch.outbox.list(statesIn("waiting", "in-flight", "held"), {
    texts: false,
  }))
    batch.follow([prompt.key]);
}
