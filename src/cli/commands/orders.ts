// The user's orders: resolve and cancel, of one prompt or of many.
import type { Command } from "commander";
import { type Filter, type Order, orderMany } from "../../api/selection.js";
import { AcpRetryError } from "../../core/errors.js";
import type { Resolution } from "../../core/model.js";
import { RESOLUTIONS } from "../../core/orders.js";
import { type PromptView, recordOf } from "../../core/record.js";
import { phaseOf } from "../../core/states.js";
import type { Outbox } from "../../delivery/outbox.js";
import { EXIT } from "../exit-codes.js";
import { commandFor } from "../explain.js";
import { addOrderFlags, keysOrFilter, type OrderFlags } from "../filter-flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { printHeadline } from "../results.js";
import { count, log, print, printJson } from "../terminal.js";

const RESOLVE_HELP = `
Look at "acp-retry show KEY", and at your own system, first: a resend can make the agent act twice.

Examples:
  acp-retry resolve ticket-4711 --done       (the refund went through)
  acp-retry resolve ticket-4711 --resend     (it did not)
  acp-retry resolve ticket-4711 --continue   (part of the work is done)
  acp-retry resolve --all --cause agent-exited --since 12h --continue --dry-run`;

const CANCEL_HELP = `
It rolls nothing back. A prompt that may have acted stays held until you resolve it.

Examples:
  acp-retry cancel ticket-4711 ticket-4712
  acp-retry cancel --all --conversation ada --dry-run`;

export function addResolve(program: Command): void {
  const command = program
    .command("resolve")
    .description("settle held prompts on your word")
    .option("--resend", "queue it again, with a fresh budget of attempts; also for a rejected one")
    .option("--continue", "queue a follow-up, which tells the agent what it did and asks it to finish")
    .option("--done", "mark it completed")
    .option("--drop", "mark it cancelled")
    .addHelpText("after", RESOLVE_HELP);
  addOrderFlags(command).action((keys: string[]) => {
    const flags = command.optsWithGlobals<OrderFlags & Partial<Record<Resolution, boolean>>>();
    const which = keysOrFilter(keys, flags);
    const [resolution, another] = RESOLUTIONS.filter((word) => flags[word]);
    if (resolution === undefined || another !== undefined) {
      throw new AcpRetryError("bad-input", "give exactly one of --resend, --continue, --done and --drop");
    }
    return withOutbox(flags, flags.dryRun ? "look" : "decide", "error", async (outbox) => {
      let needsRun = false;
      for await (const view of carryOut(outbox, which, resolution, flags)) needsRun ||= view.owner === null;
      if (flags.format === "text" && needsRun && (await outbox.count()).queued)
        log("Run again to deliver what is queued.");
    });
  });
}

export function addCancel(program: Command): void {
  const command = program
    .command("cancel")
    .description("bar any further attempt, and end the turn if it is running")
    .addHelpText("after", CANCEL_HELP);
  addOrderFlags(command).action((keys: string[]) => {
    const flags = command.optsWithGlobals<OrderFlags>();
    const which = keysOrFilter(keys, flags);
    return withOutbox(flags, flags.dryRun ? "look" : "decide", "error", async (outbox) => {
      for await (const { prompt } of carryOut(outbox, which, "cancel", flags)) {
        const phase = phaseOf(prompt.state);
        if (prompt.state === "completed") log("It had completed already.");
        if (phase === "in-flight")
          log("The cancel is recorded. The run that has the turn asks the agent to end it.");
        if (phase !== "held") continue;
        const next = commandFor("resolve", prompt.key, flags.db, "--done | --drop");
        log(`It will not be sent again, but it may have acted, so it stays held.\n  Next: ${next}`);
        process.exitCode = EXIT.held;
      }
    });
  });
}

/** Prints each prompt that the order touches, and yields it unless this is a dry run. */
async function* carryOut(
  outbox: Outbox,
  which: readonly string[] | Filter,
  order: Order,
  { format, all, dryRun = false }: OrderFlags,
): AsyncGenerator<PromptView> {
  let touched = 0;
  for await (const view of orderMany(outbox, which, order, dryRun)) {
    touched++;
    if (format === "json") printJson(recordOf(view));
    else if (format === "text") printHeadline(recordOf(view));
    else if (dryRun) print(view.prompt.key);
    if (!dryRun) yield view;
  }
  if (format !== "text") return;
  const verb = order === "cancel" ? "cancelled" : "resolved";
  if (dryRun) log(`${count(touched, "prompt")} would be ${verb}. This was a dry run: nothing was changed.`);
  else if (all) log(`${count(touched, "prompt")} ${verb}.`);
}
