import type { Command } from "commander";
import { UI_TOKEN_VARIABLE } from "../../api/environment.js";
import type { GlobalFlags } from "../flags.js";
import { withOutbox } from "../outbox-from-flags.js";
import { addPageFlags, openPage, type PageFlags, printAddress, untilStopped } from "../page.js";

const HELP = `
It prints an address with a random token. Whoever has that can approve and resend, so keep it from the agent.
To use a token of your own, set ${UI_TOKEN_VARIABLE}; the page then asks for it. The page delivers nothing itself.

Examples:
  acp-retry ui
  acp-retry ui --db postgres://db.example.com/shop --port 0
  acp-retry run inbox.jsonl --ui --agent claude        (deliver, and serve the page)`;

export function addUi(program: Command): void {
  const command = program
    .command("ui")
    .description("serve a web page to watch the outbox, and to settle what needs you")
    .addHelpText("after", HELP);
  addPageFlags(command).action(() => {
    const flags = command.optsWithGlobals<GlobalFlags & PageFlags>();
    return withOutbox(flags, "decide", "error", async (outbox) => {
      const page = await openPage(outbox, flags);
      const stopped = untilStopped();
      printAddress(page, flags.format);
      await stopped;
      await page.close();
    });
  });
}
