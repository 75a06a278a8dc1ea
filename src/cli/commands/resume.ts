import type { Command } from "commander";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { log } from "../terminal.js";

const HELP = `
After an outage or a spent quota, the workers send nothing until the next try. Use this once you have mended the cause.

Example:
  acp-retry resume`;

export function addResume(program: Command): void {
  const command = program
    .command("resume")
    .description("let a paused agent be tried again now")
    .addHelpText("after", HELP);
  command.action(() =>
    withOutbox(command.optsWithGlobals<GlobalFlags>(), "decide", "error", async (outbox) => {
      const wasPaused = await outbox.tryNow();
      log(wasPaused ? "The next try is due now. A run will make it." : "The agent is not paused.");
    }),
  );
}
