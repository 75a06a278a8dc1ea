import type { Command } from "commander";
import { wireOutbox } from "../../api/wiring.js";
import { recordOf } from "../../core/record.js";
import { parseEntry } from "../../inbox/entry.js";
import { Batch } from "../batch.js";
import { addDeliveryFlags, configPair, type DeliveryFlags, hasTarget, requireTarget } from "../flags.js";
import { optionsFrom } from "../outbox-from-flags.js";
import { printResult } from "../results.js";
import { printSheet } from "../sheet.js";
import { warn } from "../terminal.js";

interface SendFlags extends DeliveryFlags {
  readonly key: string;
  readonly conversation?: string;
  readonly priority?: string;
  readonly runAt?: string;
  readonly meta?: Record<string, string>;
}

const HELP = `
Examples:
  acp-retry send --key ticket-4711 "Refund order 4711" --approve-all -- gemini --acp
  acp-retry send --key ticket-4712 --conversation ada "Tell the customer"     (only store it)`;

export function addSend(program: Command, target: readonly string[]): void {
  const command = program
    .command("send")
    .description("store one prompt and, given an agent, deliver it")
    .usage("--key <key> [options] <text> [-- <agent> [args...]]")
    .argument("<text>", "the prompt")
    .requiredOption("--key <key>", "names this prompt, for good")
    .option("--conversation <name>", "prompts with the same name share a session, in order")
    .option("--priority <n>", "a higher one goes first (default: 0)")
    .option("--run-at <time>", "do not send it before this time, in ISO 8601")
    .option("--meta <name=value>", "a field to keep with its record; may be repeated", configPair);
  addDeliveryFlags(command)
    .addHelpText("after", HELP)
    .action((text: string) => send(text, command.optsWithGlobals<SendFlags>(), target));
}

async function send(prompt: string, flags: SendFlags, target: readonly string[]): Promise<void> {
  const { key, conversation, priority, runAt, meta } = flags;
  const entry = parseEntry({ key, conversation, prompt, meta }, warn, { priority, runAt });
  const arrivals = [{ entry, origin: "" }];
  if (hasTarget(flags, target)) {
    requireTarget(flags, target, "acp-retry send");
    return Batch.run(flags, target, { first: arrivals, feed: (batch) => batch.follow([entry.key]) });
  }
  const outbox = await wireOutbox(await optionsFrom(flags, target));
  try {
    await outbox.add(arrivals);
    const record = recordOf(await outbox.read(entry.key));
    if (flags.format === "csv") await printSheet(() => [record]);
    else printResult(record, flags.format);
  } finally {
    await outbox.close();
  }
}
