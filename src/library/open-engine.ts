// Puts the parts together: the one place that knows the store, the dialect and the clock.
import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { ClientOptions } from "../acp/client-options.js";
import { acpTarget } from "../acp/target.js";
import { AcpRetryError, messageOf } from "../core/errors.js";
import { recordOf } from "../core/record.js";
import { type Clock, systemClock } from "../outbox/clock.js";
import type { Delivery } from "../outbox/courier.js";
import { Engine } from "../outbox/engine.js";
import { DEFAULT_DB, openStore } from "../store/open-store.js";
import { checkOptions, type OutboxOptions } from "./options.js";

export const DEFAULT_MAX_ATTEMPTS = 5;
export const DEFAULT_IDLE_SECONDS = 600;

type Warn = (message: string) => void;

/** Opens the store. Delivery begins with `courier.start()`. */
export async function openEngine(options: OutboxOptions, clock: Clock = systemClock): Promise<Engine> {
  checkOptions(options);
  const defaultCwd = options.cwd === undefined ? null : resolve(options.cwd);
  const isLocal = typeof options.agent === "object";
  if (defaultCwd !== null && isLocal && !(existsSync(defaultCwd) && statSync(defaultCwd).isDirectory())) {
    throw new AcpRetryError("bad-input", `cwd: ${defaultCwd} is not a folder`);
  }
  const warn = warnerOf(options);
  const onChange = options.onChange && guarded("onChange", options.onChange, warn);
  return new Engine({
    store: await openStore(options.db ?? DEFAULT_DB, () => clock.now()),
    clock,
    defaultCwd,
    delivery: deliveryOf(options, defaultCwd ?? process.cwd(), warn, clock),
    onChange: onChange === undefined ? null : (standing) => onChange(recordOf(standing)),
  });
}

function deliveryOf(options: OutboxOptions, cwd: string, warn: Warn, clock: Clock): Delivery | null {
  const { agent, mode, timeout } = options;
  if (agent === undefined) return null;
  const idleMs = (options.idleTimeout ?? DEFAULT_IDLE_SECONDS) * 1_000;
  const client: ClientOptions = {
    permissions: options.permissions ?? null,
    auth: options.auth ?? null,
    mcpServers: options.mcpServers ?? [],
    settings: { ...(mode !== undefined && { mode }), config: options.config ?? {} },
    fs: options.fs ?? {},
    terminal: options.terminal ?? null,
    idleMs,
    onUpdate: options.onUpdate === undefined ? () => {} : guarded("onUpdate", options.onUpdate, warn),
    warn,
  };
  const source =
    typeof agent === "function" ? agent : { ...agent, args: agent.args ?? [], env: agent.env ?? {} };
  return {
    target: acpTarget(source, client, clock),
    warn,
    policy: {
      cwd,
      concurrency: options.concurrency ?? 1,
      maxAttempts: options.maxAttempts ?? DEFAULT_MAX_ATTEMPTS,
      retarget: options.retarget ?? false,
      turnMs: timeout === undefined ? null : timeout * 1_000,
      idleMs,
      onSessionLost: options.onSessionLost ?? "hold",
    },
  };
}

export function warnerOf({ onWarning }: OutboxOptions): Warn {
  const emit: Warn = (message) => process.emitWarning(message, "AcpRetryWarning");
  return onWarning === undefined ? emit : guarded("onWarning", onWarning, emit);
}

/** A caller's callback must not be able to break a delivery, by throwing or by rejecting. */
function guarded<A extends unknown[]>(
  name: string,
  callback: (...args: A) => unknown,
  warn: Warn,
): (...args: A) => void {
  const report = (error: unknown): void => warn(`${name} threw: ${messageOf(error)}`);
  return (...args) => {
    try {
      const result = callback(...args);
      if (result instanceof Promise) result.catch(report);
    } catch (error) {
      report(error);
    }
  };
}
