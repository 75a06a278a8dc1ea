import type { Command } from "commander";
import { type Filter, select } from "../../api/selection.js";
import { type PromptRecord, recordOf } from "../../core/record.js";
import type { Outbox } from "../../delivery/outbox.js";
import { hidePasswords } from "../../store/postgres/address.js";
import { describeApproval } from "../approvals.js";
import { describeGroups } from "../attention.js";
import { explainPause } from "../explain.js";
import { addFilterFlags, filterFrom, hasFilter } from "../filter-flags.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { describeCounts, printHeadline } from "../results.js";
import { printSheet } from "../sheet.js";
import { print, printJson } from "../terminal.js";

const HELP = `
With a filter it lists the prompts. With --format json it prints a line for each, with --format csv a sheet, and
with --format quiet each key.

Examples:
  acp-retry status
  acp-retry status --state held --format json
  acp-retry status --since 12h --format csv > results.csv`;

export function addStatus(program: Command): void {
  const command = program
    .command("status")
    .description("count the prompts, and group those that need someone by cause")
    .addHelpText("after", HELP);
  addFilterFlags(command).action(() => {
    const flags = command.optsWithGlobals<GlobalFlags & Filter>();
    const { db, format } = flags;
    const filter = filterFrom(flags);
    return withOutbox(flags, "look", "empty", async (outbox) => {
      if (hasFilter(filter) || format !== "text") await list(outbox, filter, format);
      else print(`${describeCounts(await outbox.count()) || `No prompts in ${hidePasswords(db)}`}.`);
      if (format !== "text" || filter.state !== undefined) return;
      if (!hasFilter(filter))
        for (const approval of await outbox.approvals()) print(`\n${describeApproval(approval, db)}`);
      const pause = await outbox.pause();
      if (pause !== null && (await outbox.count()).queued) print(`\n${explainPause(pause, db)}`);
      const views = select(outbox, { ...filter, only: "not-done" }, false);
      for (const paragraph of await describeGroups(outbox, views, db, filter)) print(`\n${paragraph}`);
    });
  });
}

async function list(outbox: Outbox, filter: Filter, format: GlobalFlags["format"]): Promise<void> {
  async function* records(): AsyncGenerator<PromptRecord> {
    for await (const view of select(outbox, filter, format === "json" || format === "csv"))
      yield recordOf(view);
  }
  if (format === "csv") return printSheet(records);
  let listed = 0;
  for await (const record of records()) {
    listed++;
    if (format === "json") printJson(record);
    else if (format === "quiet") print(record.key);
    else printHeadline(record);
  }
  const isOnlyState = !hasFilter({ ...filter, state: undefined });
  if (listed === 0 && format === "text")
    print(isOnlyState ? `No prompt is ${filter.state}.` : "No prompt matches.");
}
