import type { Command } from "commander";
import type { Crash, DemoResult, Tally } from "../../demo/demo.js";
import type { GlobalFlags } from "../flags.js";
import { addUiFlag, type PageFlags } from "../page.js";
import { print, printJson } from "../terminal.js";

const HELP = `
It needs no key and no network, and leaves nothing behind.

Examples:
  acp-retry demo
  acp-retry demo --ui`;

const COLUMNS = ["client", "refunded once", "refunded twice", "lost", "held"];

export function addDemo(program: Command): void {
  const command = program
    .command("demo")
    .description("crash an agent in mid-command, and count what it did")
    .addHelpText("after", HELP);
  addUiFlag(command, "serve the web page on a filled outbox, until Ctrl-C").action(async () => {
    const flags = command.optsWithGlobals<GlobalFlags & PageFlags>();
    const { format } = flags;
    if (flags.ui) return (await import("../demo-page.js")).serveDemo(flags);
    // Imported here, so that no other command pays for loading the SDK.
    const { runCrash, runDemo } = await import("../../demo/demo.js");
    if (format !== "json") print(describeCrash(await runCrash()));
    const result = await runDemo();
    if (format === "json") for (const tally of result.tallies) printJson(tally);
    else print(describe(result));
  });
}

function describeCrash({ command, state, attempts, tries, effects }: Crash): string {
  return [
    "An agent is asked to deploy, and is killed in the middle of this command:",
    `  ${command}`,
    "acp-retry lets the command finish, and tells a new agent its result. That agent asks for it again anyway.",
    "",
    `  prompt: ${state}   attempts: ${attempts}   times asked for: ${tries}   times deployed: ${effects}`,
    "",
  ].join("\n");
}

function describe({ orders, faults, tallies, resolved }: DemoResult): string {
  const rows = tallies.map(({ client, once, twice, lost, held }: Tally) => [client, once, twice, lost, held]);
  const width = Math.max(...tallies.map(({ client }) => client.length));
  const table = [COLUMNS, ...rows].map(([client, ...numbers]) =>
    [
      String(client).padEnd(width),
      ...numbers.map((n, at) => String(n).padStart(COLUMNS[at + 1]?.length ?? 0)),
    ].join("   "),
  );
  return [
    `Now an agent whose actions nobody can witness. Three clients each ask it for ${orders} refunds. It fails once on ${faults.length} of them:`,
    ...faults.map((fault) => `  ${fault}`),
    "",
    "Counted in the agent's own books:",
    "",
    ...table.map((line) => `  ${line}`),
    "",
    "acp-retry resent only what it could prove safe. It held the rest for a look at the books:",
    ...resolved.steps.map((step) => `  ${step}`),
    `After that: ${resolved.tally.once} of ${orders} refunded once, ${resolved.tally.twice} twice.`,
  ].join("\n");
}
