import { type Command, Option } from "commander";
import { type PromptRecord, recordOf } from "../../core/record.js";
import { STATE_NAMES, type State, statesIn } from "../../core/states.js";
import type { Outbox } from "../../delivery/outbox.js";
import { hidePasswords } from "../../store/postgres/address.js";
import { Attention } from "../attention.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { describeCounts, printHeadline } from "../results.js";
import { printSheet } from "../sheet.js";
import { print, printJson } from "../terminal.js";

interface StatusFlags extends GlobalFlags {
  readonly state?: State | "held";
}

const HELP = `
With --format json it prints a line for each prompt, with --format csv a sheet, and with --format quiet each key.

Examples:
  acp-retry status
  acp-retry status --state held --format json`;

export function addStatus(program: Command): void {
  const command = program
    .command("status")
    .description("count the prompts, and explain those that need someone")
    .addOption(new Option("--state <state>", "list only these prompts").choices([...STATE_NAMES, "held"]))
    .addHelpText("after", HELP);
  command.action(() => {
    const flags = command.optsWithGlobals<StatusFlags>();
    const lists = flags.state !== undefined || flags.format !== "text";
    return withOutbox(flags, "look", "empty", (outbox) =>
      lists ? list(outbox, flags) : overview(outbox, flags),
    );
  });
}

async function list(outbox: Outbox, { state, format }: StatusFlags): Promise<void> {
  const states = state === undefined ? null : state === "held" ? statesIn("held") : [state];
  async function* records(): AsyncGenerator<PromptRecord> {
    const texts = format === "json" || format === "csv";
    for await (const view of outbox.list(states, { texts })) yield recordOf(view);
  }
  if (format === "csv") return printSheet(records);
  let listed = 0;
  for await (const record of records()) {
    listed++;
    if (format === "json") printJson(record);
    else if (format === "quiet") print(record.key);
    else printHeadline(record);
  }
  if (listed === 0 && format === "text") print(`No prompt is ${state}.`);
}

async function overview(outbox: Outbox, { db }: StatusFlags): Promise<void> {
  print(`${describeCounts(await outbox.count()) || `No prompts in ${hidePasswords(db)}`}.`);
  const attention = new Attention();
  const states: State[] = [...statesIn("waiting", "held"), "rejected"];
  for await (const view of outbox.list(states, { texts: false })) attention.add(view);
  for (const paragraph of await attention.paragraphs(outbox, db)) print(`\n${paragraph}`);
}
