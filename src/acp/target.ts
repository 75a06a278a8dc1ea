import type { Stream } from "@agentclientprotocol/sdk";
import { messageOf } from "../core/errors.js";
import { type AgentCommand, spawnLink } from "../link/child.js";
import type { Link, LinkListener } from "../link/link.js";
import { type AgentTrace, newTrace, stopOrphan } from "../link/process-tree.js";
import { streamLink } from "../link/stream.js";
import { type Clock, seconds, within } from "../outbox/clock.js";
import { AgentFault, type ConnectionListener, type Target } from "../outbox/dialect.js";
import { START_MS } from "../outbox/limits.js";
import type { ClientOptions } from "./client-options.js";
import { AcpConnection } from "./connection.js";

export type StreamSource = () => Stream | Promise<Stream>;

/** How an agent is reached: a command to start, or a function that gives a stream. */
export interface Route {
  /** What an outbox is tied to. */
  readonly name: string;
  readonly way: AgentCommand | StreamSource;
}

export interface Opener {
  readonly mark: string | null;
  readonly openLink: (listener: LinkListener) => Link;
}

export function acpTarget(route: Route, options: ClientOptions, clock: Clock): Target {
  return {
    name: route.name,
    logsIn: options.auth !== null,
    async connect(listener: ConnectionListener): Promise<AcpConnection> {
      return new AcpConnection({
        ...(await openerFor(route, clock, listener)),
        options,
        clock,
        down: listener.down,
      });
    },
    stopOrphan: (trace, stopOptions) => stopOrphan(trace as AgentTrace, stopOptions),
  };
}

export function openerFor({ name, way }: Route, clock: Clock, listener: ConnectionListener): Promise<Opener> {
  return typeof way === "function" ? forStream(name, way, clock, listener.ending) : forCommand(way, listener);
}

async function forCommand(agent: AgentCommand, { traced }: ConnectionListener): Promise<Opener> {
  const trace = newTrace();
  // Recorded before it exists: if we are killed a moment after the spawn, the next run finds it by its mark.
  await traced(trace.mark, trace);
  return {
    mark: trace.mark,
    openLink: (listener) => spawnLink(agent, trace, listener, (grown) => void traced(trace.mark, grown)),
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
    if (stream !== undefined) return { mark: null, openLink: (listener) => streamLink(stream, listener) };
    coming.then((late) => Promise.all([late.writable.close(), late.readable.cancel()])).catch(() => {});
    throw new Error(`no connection within ${seconds(START_MS)}`);
  } catch (error) {
    throw new AgentFault({ cause: "start-failed", detail: `cannot reach ${name}: ${messageOf(error)}` });
  }
}
