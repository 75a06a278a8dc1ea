import type { Stream } from "@agentclientprotocol/sdk";
import { type Envelope, envelopeOf } from "../../acp/envelope.js";
import type { Message } from "../../core/link.js";
import type { AgentCommand } from "../../core/processes.js";
import type { Failure } from "../../core/verdicts.js";
import { INVALID_REQUEST } from "../../rpc/peer.js";
import { type ClientEnd, StreamClient } from "../client-end.js";
import { readInitialize } from "../client-messages.js";
import type { Ledger } from "../ledger.js";
import { BACKLOG_CHARACTERS } from "../limits.js";
import { refusalFor } from "../refusals.js";
import { ServedAgent } from "./served-agent.js";

const STOPPED: Failure = { cause: "link-closed", detail: "the server was stopped during the turn" };

export interface ServerOptions {
  readonly ledger: Ledger;
  readonly command: AgentCommand;
  /** After this long with no client and no turn it calls `onIdle`. */
  readonly idleMs: number | null;
  onIdle(): void;
  warn(message: string): void;
}

/** The ledger in front of an unmodified agent, for any number of clients. */
export class Server {
  /** By protocol version, since an agent agrees on one for good. Each starts with its first client. */
  private readonly agents = new Map<number, Promise<ServedAgent>>();
  private readonly started = new Set<ServedAgent>();
  private readonly clients = new Set<ClientEnd>();
  private readonly closer = new AbortController();
  private readonly hurrier = new AbortController();
  private callOffIdle: () => void = () => {};
  private closing: Promise<void> | null = null;

  constructor(private readonly options: ServerOptions) {
    this.watchIdle();
  }

  /** Serves one connection. Resolves when it has ended. */
  async accept(stream: Stream): Promise<void> {
    const client = new StreamClient(stream, "", BACKLOG_CHARACTERS);
    this.clients.add(client);
    this.watchIdle();
    let agent: ServedAgent | null = null;
    while (client.open) {
      const messages = await client.read();
      if (messages === null) break;
      for (const message of messages) {
        const envelope = envelopeOf(message);
        if (envelope?.method === "initialize") agent = await this.greet(client, envelope, agent);
        else if (agent !== null) agent.gateway.fromClient(client, message);
        else if (message.method !== undefined) this.answer(client, message.id, uninitialized());
      }
    }
    client.leave();
    this.clients.delete(client);
    this.watchIdle();
  }

  private answer(client: ClientEnd, id: unknown, reply: Message): void {
    if (id !== undefined) client.send({ ...reply, jsonrpc: "2.0", id });
  }

  private async greet(
    client: ClientEnd,
    request: Envelope,
    known: ServedAgent | null,
  ): Promise<ServedAgent | null> {
    const { protocol, knowsExtension } = readInitialize(request);
    try {
      const agent = known ?? (await this.agentFor(protocol));
      const reply = await agent.greet(request.params);
      this.answer(client, request.id, reply);
      if (reply.result === undefined) return null;
      client.knowsExtension = knowsExtension;
      if (agent.usable) agent.gateway.join(client);
      else client.leave();
      return agent;
    } catch (error) {
      this.answer(client, request.id, refusalFor("unreadable", error));
      return null;
    }
  }

  private agentFor(version: number): Promise<ServedAgent> {
    const { ledger, command, warn } = this.options;
    const last = this.agents.get(version)?.catch(() => null);
    const next = (async (): Promise<ServedAgent> => {
      const old = await last;
      if (old?.usable) return old;
      if (old) await this.replace(old);
      if (this.closing !== null) throw new Error("the server is stopping");
      const agent = await ServedAgent.start({
        ledger,
        command,
        warn,
        closing: this.closer.signal,
        hurry: this.hurrier.signal,
        agents: () => [...this.started].map(({ gateway }) => gateway.agent),
        turnEnded: () => this.watchIdle(),
      });
      this.started.add(agent);
      return agent;
    })();
    this.agents.set(version, next);
    return next;
  }

  /** Resolves when its successor may start. */
  private async replace(old: ServedAgent): Promise<void> {
    const retired = old.retire(STOPPED);
    void retired.then(() => old.aftermath).then(() => this.started.delete(old));
    // New work need not wait for the turns that the old agent is still finishing.
    if (!old.isDraining) await retired;
  }

  private watchIdle(): void {
    const { idleMs, onIdle, ledger } = this.options;
    this.callOffIdle();
    const busy = this.clients.size > 0 || [...this.started].some((agent) => agent.gateway.turns.size > 0);
    if (idleMs !== null && !busy && this.closing === null)
      this.callOffIdle = ledger.clock.after(idleMs, onIdle);
  }

  /** `gently` lets the running turns end first. */
  close(how: "gently" | "now"): Promise<void> {
    this.closer.abort();
    if (how === "now") this.hurrier.abort();
    this.callOffIdle();
    this.closing ??= (async (): Promise<void> => {
      await Promise.allSettled(this.agents.values());
      await Promise.all([...this.started].map((agent) => agent.retire(STOPPED).then(() => agent.aftermath)));
      for (const client of this.clients) client.leave();
    })();
    return this.closing;
  }
}

function uninitialized(): Message {
  return { error: { code: INVALID_REQUEST, message: "Send initialize first" } };
}
