// The proxy's options, and the one place that gives it a real clock and real processes.
import * as z from "zod";
import type { Route } from "../acp/target.js";
import { warnerOf } from "../base/callbacks.js";
import { callable, check } from "../base/check.js";
import { systemClock } from "../base/clock.js";
import { ASSUMPTION_NAMES } from "../core/assumptions.js";
import { systemProcesses } from "../process/system-processes.js";
import { type ProxyParts, RetryProxy } from "../proxy/proxy.js";
import { witnessing } from "../witness/processes.js";
import { type OutboxOptions, witnessSchema } from "./options.js";
import { policyOf } from "./policy.js";

export interface RetryOptions
  extends Pick<
    OutboxOptions,
    | "maxAttempts"
    | "timeout"
    | "idleTimeout"
    | "onSessionLost"
    | "assume"
    | "verify"
    | "token"
    | "witness"
    | "onWarning"
  > {
  /** The default, "auto", continues a witnessed turn and fails any other. "ask" asks the user about those others. */
  onInterrupted?: "auto" | "hold" | "continue" | "ask";
}

const optionsSchema = z
  .strictObject({
    maxAttempts: z.int().positive(),
    timeout: z.number().positive(),
    idleTimeout: z.number().positive(),
    onSessionLost: z.enum(["hold", "new"]),
    onInterrupted: z.enum(["auto", "hold", "continue", "ask"]),
    assume: z.array(z.enum(ASSUMPTION_NAMES)),
    verify: callable,
    witness: witnessSchema,
    token: z.string().min(1),
    onWarning: callable,
  } satisfies Record<keyof RetryOptions, z.ZodType>)
  .partial();

export function checkRetryOptions(options: RetryOptions): void {
  check(optionsSchema, options, "options");
}

export type ProxyWiring = Pick<ProxyParts, "output" | "adaptGreeting"> &
  Partial<Pick<ProxyParts, "clock" | "processes">>;

export function openProxy(route: Route, options: RetryOptions, wiring: ProxyWiring): RetryProxy {
  const { clock = systemClock, processes = witnessing(systemProcesses) } = wiring;
  const warn = warnerOf(options);
  const onInterrupted = options.onInterrupted === "ask" ? "auto" : options.onInterrupted;
  const policy = {
    ...policyOf({ ...options, onInterrupted }, "", warn, clock),
    offersFollowUp: options.onInterrupted === "ask",
  };
  return new RetryProxy({ ...wiring, route, policy, clock, processes, warn });
}
