import type { Command } from "commander";
import { AcpRetryError } from "../../core/errors.js";
import type { Resolution } from "../../core/model.js";
import { RESOLUTIONS } from "../../core/orders.js";
import { recordOf } from "../../core/record.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { printDecision } from "../results.js";
import { log } from "../terminal.js";

type ResolveFlags = GlobalFlags & Partial<Record<Resolution, boolean>>;

const HELP = `
Look at "acp-retry show KEY", and at your own system, first: a resend can make the agent act twice.

Examples:
  acp-retry resolve ticket-4711 --done       (the refund went through)
  acp-retry resolve ticket-4711 --resend     (it did not)
  acp-retry resolve ticket-4711 --continue   (part of the work is done)`;

export function addResolve(program: Command): void {
  const command = program
    .command("resolve")
    .description("settle a held prompt on your word")
    .argument("<key>")
    .option("--resend", "queue it again, with a fresh budget of attempts; also for a rejected one")
    .option("--continue", "queue a follow-up, which tells the agent what it did and asks it to finish")
    .option("--done", "mark it completed")
    .option("--drop", "mark it cancelled")
    .addHelpText("after", HELP);
  command.action((key: string) => {
    const flags = command.optsWithGlobals<ResolveFlags>();
    const [resolution, another] = RESOLUTIONS.filter((word) => flags[word]);
    if (resolution === undefined || another !== undefined) {
      throw new AcpRetryError("bad-input", "give exactly one of --resend, --continue, --done and --drop");
    }
    return withOutbox(flags, "decide", "error", async (outbox) => {
      const view = await outbox.resolve(key, resolution);
      printDecision(recordOf(view), flags.format);
      const waiting = (await outbox.count()).queued;
      if (flags.format === "text" && waiting && view.owner === null)
        log("Run again to deliver what is queued.");
    });
  });
}
