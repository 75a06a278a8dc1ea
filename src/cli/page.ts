// The flags of the web page, which `ui`, `run --ui` and `demo --ui` share.
import { type Command, InvalidArgumentError, Option } from "commander";
import { UI_TOKEN_VARIABLE } from "../api/environment.js";
import type { Outbox } from "../delivery/outbox.js";
import type { Served } from "../ui/listen.js";
import type { GlobalFlags } from "./flags.js";
import { onStopSignals } from "./signals.js";
import { log, print, printJson } from "./terminal.js";

export interface PageFlags {
  readonly ui?: boolean;
  readonly port?: number;
  readonly host?: string;
  readonly allowHost?: string[];
}

export function addPageFlags(command: Command): Command {
  const options = [
    new Option("--port <number>", "the page's port; 0 for any (default: 4747, if it is free)").argParser(
      portOf,
    ),
    new Option(
      "--host <address>",
      `the page's address (default: 127.0.0.1); a public one needs ${UI_TOKEN_VARIABLE}`,
    ),
    new Option(
      "--allow-host <name>",
      "a name by which browsers reach the page, as behind a proxy; repeatable",
    ).argParser((name, names: string[] = []) => [...names, name]),
  ];
  for (const option of options) command.addOption(option);
  return command;
}

/** For a command that serves the page only with `--ui`. */
export function addUiFlag(command: Command, description: string): Command {
  return addPageFlags(command.option("--ui", description)).hook("preAction", () => {
    const { ui, port, host, allowHost } = command.opts<PageFlags>();
    if (!ui && (port ?? host ?? allowHost) !== undefined)
      command.error("error: --port, --host and --allow-host are for the web page; add --ui");
  });
}

function portOf(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Expected a number from 0 to 65535.");
}

export async function openPage(outbox: Outbox, { port, host, allowHost = [] }: PageFlags): Promise<Served> {
  // Imported here, so that no command loads the server unless it serves.
  const { servePage } = await import("../ui/listen.js");
  const token = process.env[UI_TOKEN_VARIABLE]?.trim() || undefined;
  return servePage(outbox, { host: host || "127.0.0.1", port, token, allowedHosts: allowHost });
}

/** Resolves at Ctrl-C. */
export function untilStopped(): Promise<void> {
  return new Promise((resolve) => {
    onStopSignals(() => resolve());
  });
}

export function printAddress({ url }: Served, format: GlobalFlags["format"]): void {
  if (format === "json") printJson({ url });
  else print(url);
  if (format === "text") log("Open that address in a browser. Press Ctrl-C to stop.");
}
