import type { Command } from "commander";
import { parseDuration } from "../../core/duration.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { count, print, printJson } from "../terminal.js";

const HELP = `
The key and the outcome stay, so a pruned prompt is never sent again. Held and open prompts are not touched.

Example:
  acp-retry prune --older-than 30d`;

export function addPrune(program: Command): void {
  const command = program
    .command("prune")
    .description("drop the text and the timeline of old, final prompts")
    .requiredOption("--older-than <age>", "a number and s, m, h, d or w")
    .addHelpText("after", HELP);
  command.action(() => {
    const flags = command.optsWithGlobals<GlobalFlags & { olderThan: string }>();
    const age = parseDuration(flags.olderThan);
    return withOutbox(flags, "decide", "empty", async (outbox) => {
      const pruned = await outbox.prune(age);
      if (flags.format === "json") printJson({ pruned });
      if (flags.format === "text") print(`Pruned ${count(pruned, "prompt")}.`);
    });
  });
}
