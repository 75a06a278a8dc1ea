import type { Stream } from "@agentclientprotocol/sdk";
import { messageOf } from "../core/errors.js";
import { type AgentCommand, spawnLink } from "../link/child.js";
import type { Link, LinkListener } from "../link/link.js";
import { type AgentTrace, newTrace, stopOrphan } from "../link/process-tree.js";
import { streamLink } from "../link/stream.js";
import { type Clock, seconds, within } from "../outbox/clock.js";
import { AgentFault, type ConnectionListener, type Target } from "../outbox/dialect.js";
import { START_MS } from "../outbox/limits.js";
import { shellWord } from "../shell-word.js";
import type { ClientOptions } from "./client-options.js";
import { V1Connection } from "./v1-connection.js";

export type StreamSource = () => Stream | Promise<Stream>;

interface Opener {
  readonly mark: string | null;
  readonly openLink: (listener: LinkListener) => Link;
}

/** An ACP agent, as a command to start or a function that gives a stream. */
export function acpTarget(agent: AgentCommand | StreamSource, options: ClientOptions, clock: Clock): Target {
  return {
    name:
      typeof agent === "function" ? "(a stream)" : [agent.command, ...agent.args].map(shellWord).join(" "),
    logsIn: options.auth !== null,
    async connect(listener: ConnectionListener): Promise<V1Connection> {
      const opener = await (typeof agent === "function"
        ? forStream(agent, clock, listener.ending)
        : forCommand(agent, listener));
      return new V1Connection({ ...opener, options, clock, down: listener.down });
    },
    stopOrphan: (trace, stopOptions) => stopOrphan(trace as AgentTrace, stopOptions),
  };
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

async function forStream(source: StreamSource, clock: Clock, ending: AbortSignal): Promise<Opener> {
  try {
    const coming = Promise.resolve(source());
    const stream = await within(clock, START_MS, coming, ending);
    if (stream !== undefined) return { mark: null, openLink: (listener) => streamLink(stream, listener) };
    coming.then((late) => Promise.all([late.writable.close(), late.readable.cancel()])).catch(() => {});
    throw new Error(`it gave none within ${seconds(START_MS)}`);
  } catch (error) {
    throw new AgentFault({
      cause: "start-failed",
      detail: `the agent function gave no stream: ${messageOf(error)}`,
    });
  }
}
