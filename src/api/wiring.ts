// Puts the parts together: the one place that picks the store, the agent's protocol and the clock.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { ClientOptions } from "../acp/client-options.js";
import { acpTarget } from "../acp/target.js";
import { guarded, type Warn, warnerOf } from "../base/callbacks.js";
import { type Clock, systemClock } from "../base/clock.js";
import type { Target } from "../core/agent-client.js";
import { AcpRetryError } from "../core/errors.js";
import type { Processes, ProcessRecord } from "../core/processes.js";
import { recordOf } from "../core/record.js";
import { setOf } from "../delivery/agent-pool.js";
import { Budget } from "../delivery/budget.js";
import type { ClaimFilter } from "../delivery/claim-filter.js";
import type { OnHeld } from "../delivery/hold-notices.js";
import { Outbox } from "../delivery/outbox.js";
import type { Delivery } from "../delivery/worker-runner.js";
import { systemProcesses } from "../process/system-processes.js";
import type { Store } from "../store/store.js";
import { witnessing } from "../witness/processes.js";
import { defaultDb } from "./environment.js";
import type { InboxMemory } from "./memory/inbox-memory.js";
import { openRememberedStore } from "./memory/remembered-store.js";
import { checkOptions, type OutboxOptions } from "./options.js";
import { OutboxTarget } from "./outbox-target.js";
import { policyOf } from "./policy.js";
import { routesOf, startsAgent } from "./route.js";

/** What our own callers may set beside the user's options. The simulation gives its own clock, processes and store. */
export interface Wiring {
  readonly clock?: Clock;
  readonly processes?: Processes;
  /** An open store, in place of `db`. */
  readonly store?: Store;
  readonly filter?: ClaimFilter;
  /** For a caller that adds no prompts. It creates no outbox, and finds a missing one empty. */
  readonly purpose?: "look" | "decide";
  readonly inbox?: InboxMemory | undefined;
  readonly keepsTrying?: boolean;
  readonly onAsking?: () => void;
  readonly onPause?: Delivery["onPause"];
}

/** Opens the store. Delivery begins with `outbox.start()`. */
export async function wireOutbox(options: OutboxOptions, wiring: Wiring = {}): Promise<Outbox> {
  const { clock = systemClock, processes = witnessing(systemProcesses), filter, inbox } = wiring;
  checkOptions(options);
  const db = options.db ?? defaultDb();
  const folders = foldersOf(options.cwd, startsAgent(options));
  const warn = warnerOf(options);
  const delivery = deliveryOf(
    { ...options, db },
    folders.defaultCwd ?? process.cwd(),
    warn,
    clock,
    processes,
  );
  const onChange = options.onChange && guarded("onChange", options.onChange, warn);
  const { acceptRestored } = options;
  // With `verifyFirst` it is the user's system that knows what is done, and an outbox is expected to be missing.
  const startAfresh = options.startAfresh || options.verifyFirst;
  const budget = options.maxCost === undefined ? undefined : new Budget(options.maxCost, warn);
  const purpose = wiring.purpose ?? (delivery === null ? "store" : "deliver");
  return new Outbox({
    store:
      wiring.store ??
      (await openRememberedStore({ db, clock, warn, purpose, startAfresh, acceptRestored, inbox })),
    clock,
    ...folders,
    warn,
    delivery: delivery && { ...delivery, budget, filter, processes, onPause: wiring.onPause },
    keepsTrying: wiring.keepsTrying,
    onChange: onChange === undefined ? null : (view) => onChange(recordOf(view)),
    onHeld: options.onHeld as OnHeld | undefined,
    onAsking: wiring.onAsking,
    isAgents: async (records) => (await import("../process/caller.js")).isAgents(records as ProcessRecord[]),
  });
}

export interface Folders {
  /** The option `cwd`, as an absolute path. */
  readonly defaultCwd: string | null;
  readonly isFolder: (path: string) => boolean;
}

/** Folders are checked only for an agent that `isLocal`, since another machine may have those that this one lacks. */
export function foldersOf(cwd: string | undefined, isLocal: boolean): Folders {
  const defaultCwd = cwd === undefined ? null : resolve(cwd);
  if (defaultCwd !== null && isLocal && !isFolder(defaultCwd))
    throw new AcpRetryError("bad-input", `cwd: ${defaultCwd} is not a folder`);
  return { defaultCwd, isFolder: isLocal ? isFolder : () => true };
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

function deliveryOf(
  options: OutboxOptions,
  cwd: string,
  warn: Warn,
  clock: Clock,
  processes: Processes,
): Omit<Delivery, "processes"> | null {
  const { mode } = options;
  const routes = routesOf(options);
  const policy = policyOf(options, cwd, warn, clock);
  const other = OutboxTarget.open(options, clock, warn);
  if (other) return { target: other, warn, policy };
  if (routes.length === 0) return null;
  const client: ClientOptions = {
    protocol: options.protocol ?? 1,
    isLocal: startsAgent(options),
    permissions: options.permissions ?? null,
    auth: options.auth ?? null,
    mcpServers: options.mcpServers ?? [],
    settings: { ...(mode !== undefined && { mode }), config: options.config ?? {} },
    fs: options.fs ?? {},
    terminal: options.terminal ?? null,
    idleMs: policy.idleMs,
    onUpdate: options.onUpdate === undefined ? () => {} : guarded("onUpdate", options.onUpdate, warn),
    warn,
  };
  const targets = routes.map((route) => acpTarget(route, client, clock, processes));
  return {
    target: options.connect === undefined ? (targets[0] as Target) : setOf(targets),
    warn,
    policy,
  };
}
