// Puts a proxy's parts together.
import * as z from "zod";
import type { ClientOptions } from "../acp/client-options.js";
import { fieldsOf } from "../acp/extension.js";
import { openerFor, type Route } from "../acp/target.js";
import { policyOf } from "../api/open-engine.js";
import type { OutboxOptions } from "../api/options.js";
import { warnerOf } from "../base/callbacks.js";
import { callable, check } from "../base/check.js";
import { systemClock as clock } from "../base/clock.js";
import type { ClientListener, Target } from "../core/agent-client.js";
import { ASSUMPTION_NAMES } from "../core/assumptions.js";
import type { Failure } from "../core/verdicts.js";
import { type ProcessRecord, stopOrphan } from "../process/process-tree.js";
import type { LinkListener, Message } from "../rpc/link.js";
import { agentRecordsInMemory } from "./agents.js";
import { Caller } from "./caller.js";
import { RetryProxy } from "./proxy.js";
import { Relay } from "./relay.js";
import { RelayedClient } from "./relayed-client.js";

export interface RetryOptions
  extends Pick<
    OutboxOptions,
    "maxAttempts" | "timeout" | "idleTimeout" | "onSessionLost" | "assume" | "verify" | "token" | "onWarning"
  > {
  /** "ask" asks the user, by a permission request, whether to send a follow-up. Default: "hold", which fails the prompt. */
  onInterrupted?: "hold" | "continue" | "ask";
}

const optionsSchema = z
  .strictObject({
    maxAttempts: z.int().positive(),
    timeout: z.number().positive(),
    idleTimeout: z.number().positive(),
    onSessionLost: z.enum(["hold", "new"]),
    onInterrupted: z.enum(["hold", "continue", "ask"]),
    assume: z.array(z.enum(ASSUMPTION_NAMES)),
    verify: callable,
    token: z.string().min(1),
    onWarning: callable,
  } satisfies Record<keyof RetryOptions, z.ZodType>)
  .partial();

export function checkRetryOptions(options: RetryOptions): void {
  check(optionsSchema, options, "options");
}

export interface ProxyEnds {
  toCaller(message: Message): void;
  /** Hears of each agent's processes, as they become known. */
  recordProcesses?(processRecord: unknown): void;
}

export async function openProxy(route: Route, options: RetryOptions, ends: ProxyEnds): Promise<RetryProxy> {
  const warn = warnerOf(options);
  const { onInterrupted, ...shared } = options;
  const own = policyOf(
    { ...shared, onInterrupted: onInterrupted === "continue" ? "continue" : "hold" },
    "",
    warn,
    clock,
  );
  const policy = { ...own, interactive: true };
  const caller = new Caller(ends.toCaller);
  const target: Target = {
    name: route.name,
    logsIn: false,
    async connect(listener: ClientListener): Promise<RelayedClient> {
      const recordProcesses = (processTag: string, processRecord: unknown): Promise<void> => {
        ends.recordProcesses?.(processRecord);
        return listener.recordProcesses(processTag, processRecord);
      };
      const { processTag, openLink } = await openerFor(route, clock, { ...listener, recordProcesses });
      const client: ClientOptions = {
        protocol: Number(fieldsOf(caller.greeting?.request.params).protocolVersion) >= 2 ? 2 : 1,
        ...{ isLocal: false, permissions: null, auth: null, mcpServers: [], fs: {}, terminal: null },
        ...{ settings: { config: {} }, idleMs: policy.idleMs, warn },
        onUpdate: () => connection.relay.noteNews(),
      };
      const down = (failure: Failure): void => {
        if (caller.present) warn(failure.detail);
        listener.down(failure);
      };
      const relayed = (recovery: LinkListener): Relay => new Relay(caller, openLink, recovery, clock);
      const connection = new RelayedClient(
        { processTag, openLink: relayed, options: client, clock, down },
        caller,
      );
      return connection;
    },
    stopOrphan: (processRecord, stopOptions) => stopOrphan(processRecord as ProcessRecord, stopOptions),
  };
  return new RetryProxy(
    { records: agentRecordsInMemory(), target, clock, policy, warn, changed: () => {} },
    caller,
    onInterrupted === "ask",
  );
}
