import type { Command } from "commander";
import { recordOf } from "../../core/record.js";
import { phaseOf } from "../../core/states.js";
import { EXIT } from "../exit-codes.js";
import { commandFor } from "../explain.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { printDecision } from "../results.js";
import { log } from "../terminal.js";

const HELP = `
It rolls nothing back. A prompt that may have acted stays held until you resolve it.

Example:
  acp-retry cancel ticket-4711`;

export function addCancel(program: Command): void {
  const command = program
    .command("cancel")
    .description("bar any further attempt, and end the turn if it is running")
    .argument("<key>")
    .addHelpText("after", HELP);
  command.action((key: string) => {
    const flags = command.optsWithGlobals<GlobalFlags>();
    return withOutbox(flags, "decide", "error", async (outbox) => {
      const record = recordOf(await outbox.cancel(key));
      printDecision(record, flags.format);
      const phase = phaseOf(record.state);
      if (record.state === "completed") log("It had completed already.");
      if (phase === "in-flight")
        log("The cancel is recorded. The run that has the turn asks the agent to end it.");
      if (phase !== "held") return;
      const next = commandFor("resolve", key, flags.db, "--done | --drop");
      log(`It will not be sent again, but it may have acted, so it stays held.\n  Next: ${next}`);
      process.exitCode = EXIT.held;
    });
  });
}
