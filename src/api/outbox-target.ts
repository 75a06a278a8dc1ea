import type { Warn } from "../base/callbacks.js";
import type { Clock } from "../base/clock.js";
import type { Target } from "../core/agent-client.js";
import { AcpRetryError } from "../core/errors.js";
import type { OutboxOptions } from "./options.js";

/** Refused and not ignored: a user who gives one relies on it. */
const ACP_ONLY = [
  ...["agent", "witness", "connect", "keepAlive", "auth", "mcpServers", "mode", "config"],
  ...["assume", "fs", "terminal", "onUpdate", "permissions", "token", "protocol", "ask", "deny"],
] as (keyof OutboxOptions)[];

/** An agent that speaks another protocol than ACP. Its insides are no part of the interface. */
export class OutboxTarget {
  private readonly make: (clock: Clock, warn: Warn) => Target;

  /** @internal */
  constructor(make: (clock: Clock, warn: Warn) => Target) {
    this.make = make;
  }

  /** @internal */
  static open({ target, ...rest }: OutboxOptions, clock: Clock, warn: Warn): Target | null {
    if (target === undefined) return null;
    // An agent that never asks is as good as approved in all.
    const given: OutboxOptions =
      rest.permissions === "approve-all" ? { ...rest, permissions: undefined } : rest;
    const stray = ACP_ONLY.find((name) => given[name] !== undefined);
    if (stray !== undefined)
      throw new AcpRetryError("bad-input", `${stray} is for ACP agents, and this one is not`);
    return target.make(clock, warn);
  }
}
