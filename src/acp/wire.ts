import type { Clock } from "../base/clock.js";
import { AgentFault } from "../core/agent-client.js";
import { seconds } from "../core/duration.js";
import type { AgentLink, LinkListener } from "../core/link.js";
import type { Failure } from "../core/verdicts.js";
import { Peer, type PeerHandlers, type Reply, type RpcError } from "../rpc/peer.js";

/** An agent that logs to stdout would otherwise drown our own messages. */
const NOISE_LINES = 20;
const ERROR_LENGTH = 1_000;

export interface WireHandlers extends Omit<PeerHandlers, "strayError"> {
  down(failure: Failure): void;
  failureOf(error: RpcError, method: string): Failure;
  warn(message: string): void;
}

/** A link with a peer on it, and calls that end with the link or at a deadline. */
export class Wire {
  readonly link: AgentLink;
  readonly peer: Peer;
  private end: Failure | null = null;
  private readonly onDown = new Set<(fault: AgentFault) => void>();
  private noiseLines = 0;

  constructor(
    openLink: (listener: LinkListener) => AgentLink,
    private readonly clock: Clock,
    private readonly handlers: WireHandlers,
  ) {
    this.peer = new Peer((message) => this.link.send(message), {
      ...handlers,
      strayError: (error) => handlers.warn(`the agent reported an error: ${describe(error)}`),
    });
    this.link = openLink({
      message: (message) => this.peer.receive(message),
      noise: (text) => this.noise(text),
      down: (end) => {
        this.end = end;
        for (const fail of this.onDown) fail(new AgentFault(end));
        handlers.down(end);
      },
    });
  }

  /** Calls `fail` if the link goes down, or is down already. Gives a function that ends the watch. */
  watch(fail: (fault: AgentFault) => void): () => void {
    if (this.end !== null) fail(new AgentFault(this.end));
    this.onDown.add(fail);
    return () => this.onDown.delete(fail);
  }

  /** For any request but a prompt. A link that takes no more is about to report why, so we wait for that. */
  async call(method: string, params: unknown, ms: number): Promise<unknown> {
    const undo: (() => void)[] = [];
    try {
      const reply = await new Promise<Reply>((resolve, reject) => {
        const detail = `the agent did not answer ${method} within ${seconds(ms)}`;
        undo.push(this.clock.after(ms, () => reject(new AgentFault({ cause: "timeout", detail }))));
        undo.push(this.watch(reject));
        this.peer.request(method, params, resolve);
      });
      if ("error" in reply) throw new AgentFault(this.handlers.failureOf(reply.error, method));
      return reply.result;
    } finally {
      for (const step of undo) step();
    }
  }

  private noise(text: string): void {
    if (++this.noiseLines > NOISE_LINES) return;
    const last = this.noiseLines === NOISE_LINES ? " (no more such lines are shown)" : "";
    this.handlers.warn(`skipped agent output that is not ACP: ${text}${last}`);
  }
}

/** The SDK puts "Internal error" in the message, and what happened in `data.details`. */
export function describe({ code, message, data }: RpcError): string {
  const { details, message: inner } = Object(data) as Record<string, unknown>;
  const more = [details, inner, data].find((part) => typeof part === "string" && !message.includes(part));
  return `${code} ${message}${more === undefined ? "" : `: ${more}`}`.slice(0, ERROR_LENGTH);
}
