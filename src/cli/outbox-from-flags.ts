// Turns flags into the library's options, and opens the outbox for commands that deliver nothing.

import type { OutboxOptions } from "../api/options.js";
import { wireOutbox } from "../api/wiring.js";
import { AcpRetryError } from "../core/errors.js";
import type { Outbox } from "../delivery/outbox.js";
import { outboxExists } from "../store/open-store.js";
import { hidePasswords } from "../store/postgres/address.js";
import { type DeliveryFlags, type GlobalFlags, targetFrom, tokenFrom } from "./flags.js";
import { warn } from "./terminal.js";
import { runWith, verifyCommand } from "./user-commands.js";

/** The flags that are options of the same name and value. */
const AS_THEY_ARE = [
  ...["db", "cwd", "concurrency", "maxAttempts", "retarget", "auth", "mode", "config"],
  ...["timeout", "idleTimeout", "backgroundTimeout", "onSessionLost", "onInterrupted", "assume", "keepAlive"],
  ...["ask", "deny", "askTimeout"],
  ...["startAfresh", "acceptRestored", "perCwd", "verifyFirst", "rate", "maxPause", "maxCost"],
] as (keyof DeliveryFlags & keyof OutboxOptions)[];

export async function optionsFrom(flags: DeliveryFlags, target: readonly string[]): Promise<OutboxOptions> {
  const { a2a, mcpConfig, verify, onHeld } = flags;
  const chosen = flags.approveAll ? "approve-all" : flags.approveReads ? "approve-reads" : undefined;
  return {
    ...Object.fromEntries(AS_THEY_ARE.map((name) => [name, flags[name]])),
    ...(a2a === undefined
      ? targetFrom(flags, target)
      : { target: await (await import("./a2a.js")).a2aTargetAt(a2a, tokenFrom(flags)) }),
    permissions: flags.denyAll ? "deny-all" : chosen,
    mcpServers:
      mcpConfig === undefined
        ? undefined
        : (await import("./mcp/config.js")).readMcpConfig(mcpConfig, {
            cwd: flags.cwd,
            isLocal: flags.connect === undefined,
          }),
    verify: verify === undefined ? undefined : verifyCommand(verify),
    onHeld: onHeld === undefined ? undefined : (record, { signal }) => runWith(onHeld, record, signal),
    onWarning: warn,
  };
}

/** For commands that add no prompts. They create no outbox: a missing one is "empty", or an error. */
export async function withOutbox(
  { db }: GlobalFlags,
  purpose: "look" | "decide",
  ifMissing: "empty" | "error",
  work: (outbox: Outbox) => Promise<void>,
): Promise<void> {
  if (ifMissing === "error" && !(await outboxExists(db)))
    throw new AcpRetryError("bad-input", `there is no outbox at ${hidePasswords(db)}; name yours with --db`);
  const outbox = await wireOutbox({ db, onWarning: warn }, { purpose });
  try {
    await work(outbox);
  } finally {
    await outbox.close();
  }
}
