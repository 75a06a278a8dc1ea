import type { Stream } from "@agentclientprotocol/sdk";
import { type Clock, within } from "../base/clock.js";
import { AgentFault, type ClientListener, type Target } from "../core/agent-client.js";
import { seconds } from "../core/duration.js";
import { messageOf } from "../core/errors.js";
import { START_MS } from "../core/limits.js";
import type { AgentLink, LinkListener } from "../core/link.js";
import type { AgentCommand, Processes, ProcessRecord } from "../core/processes.js";
import { systemProcesses } from "../process/system-processes.js";
import { streamLink } from "../rpc/stream.js";
import { AcpClient } from "./client.js";
import type { ClientOptions } from "./client-options.js";

export type StreamSource = () => Stream | Promise<Stream>;

/** How an agent is reached: a command to start, or a function that gives a stream. */
export interface Route {
  /** What an outbox is tied to. */
  readonly name: string;
  readonly isSameAgent?: Target["isSameAgent"];
  readonly way: AgentCommand | StreamSource;
}

export interface Opener {
  readonly processTag: string | null;
  readonly openLink: (listener: LinkListener) => AgentLink;
}

export function acpTarget(route: Route, options: ClientOptions, clock: Clock, processes: Processes): Target {
  return {
    name: route.name,
    isSameAgent: route.isSameAgent,
    logsIn: options.auth !== null,
    async connect(listener: ClientListener): Promise<AcpClient> {
      return new AcpClient({
        ...(await openerFor(route, clock, listener, processes)),
        options,
        clock,
        down: listener.down,
        retiring: listener.retiring,
      });
    },
    keptResults: processes.keptResults,
    forget: processes.forget,
    stopOrphan: (processRecord, stopOptions) =>
      processes.stopOrphan(processRecord as ProcessRecord, stopOptions),
  };
}

export function openerFor(
  { name, way }: Route,
  clock: Clock,
  listener: ClientListener,
  processes: Processes = systemProcesses,
): Promise<Opener> {
  return typeof way === "function"
    ? forStream(name, way, clock, listener.ending)
    : forCommand(way, processes, listener);
}

async function forCommand(
  agent: AgentCommand,
  processes: Processes,
  { recordProcesses }: ClientListener,
): Promise<Opener> {
  const processRecord = processes.newRecord();
  // Recorded before it exists: if we are killed a moment after the spawn, the next run finds it by its tag.
  await recordProcesses(processRecord.processTag, processRecord);
  return {
    processTag: processRecord.processTag,
    openLink: (listener) =>
      processes.spawn(
        agent,
        processRecord,
        listener,
        (grown) => void recordProcesses(processRecord.processTag, grown),
      ),
  };
}

async function forStream(
  name: string,
  source: StreamSource,
  clock: Clock,
  ending: AbortSignal,
): Promise<Opener> {
  try {
    const coming = Promise.resolve(source());
    const stream = await within(clock, START_MS, coming, ending);
    if (stream !== undefined)
      return { processTag: null, openLink: (listener) => streamLink(stream, listener, clock) };
    coming.then((late) => Promise.all([late.writable.close(), late.readable.cancel()])).catch(() => {});
    throw new Error(`no connection within ${seconds(START_MS)}`);
  } catch (error) {
    throw new AgentFault({ cause: "start-failed", detail: `cannot reach ${name}: ${messageOf(error)}` });
  }
}
