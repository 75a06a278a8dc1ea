// An A2A server as the SDK's client reaches it. Its calls throw what the SDK and `http.ts` throw.
import {
  type AgentCard,
  CancelTaskRequest,
  ListTasksRequest,
  type Message,
  type SendMessageRequest,
  type StreamResponse,
  type Task,
} from "@a2a-js/sdk";
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  type RequestOptions,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import { AgentFault } from "../core/agent-client.js";
import { messageOf } from "../core/errors.js";
import { START_MS } from "../core/limits.js";
import type { Endpoint } from "./endpoint.js";
import { EXTENSION_URI, isDeclared } from "./extension.js";
import { brief, failureOf, isNotFound } from "./failures.js";
import { fetchWith, LinkError, StatusError } from "./http.js";

/** The most that A2A allows. */
const PAGE_SIZE = 100;
/** Only ends the listing of a server whose pages never do. */
const MOST_PAGES = 1_000;

export class Remote {
  readonly streams: boolean;
  readonly declaresLedger: boolean;

  /** Reads the agent's card. Throws `AgentFault`. */
  static async open(endpoint: Endpoint, signal: AbortSignal): Promise<Remote> {
    const fetchImpl = fetchWith(endpoint.headers);
    const options = { fetchImpl, legacyCompat: { enabled: true } };
    const factory = new ClientFactory({
      transports: [new JsonRpcTransportFactory(options), new RestTransportFactory(options)],
      preferredTransports: endpoint.transport && [endpoint.transport],
    });
    try {
      const card = await withDeadline(signal, (bounded) =>
        new DefaultAgentCardResolver({
          ...options,
          fetchImpl: (_url, init) => fetchImpl(endpoint.card, { ...init, signal: bounded }),
        }).resolve(endpoint.card.href, endpoint.card.pathname),
      );
      return new Remote(await factory.createFromAgentCard(trusted(card, endpoint)), card, endpoint);
    } catch (error) {
      if (error instanceof AgentFault) throw error;
      if (error instanceof LinkError || error instanceof StatusError)
        throw new AgentFault(failureOf(error, "the request for its card", endpoint));
      const detail = `${endpoint.name} has no usable agent card: ${brief(messageOf(error), endpoint)}`;
      throw new AgentFault({ cause: "start-failed", detail });
    }
  }

  private constructor(
    private readonly client: Client,
    readonly card: AgentCard,
    readonly endpoint: Endpoint,
  ) {
    this.streams = card.capabilities?.streaming === true;
    this.declaresLedger = isDeclared(card);
  }

  get version(): string {
    return this.client.protocolVersion;
  }

  send(request: SendMessageRequest, signal: AbortSignal): Promise<Task | Message> {
    return this.client.sendMessage(request, this.options(signal));
  }

  sendStreaming(request: SendMessageRequest, signal: AbortSignal): AsyncGenerator<StreamResponse> {
    return this.client.sendMessageStream(request, this.options(signal));
  }

  subscribe(id: string, signal: AbortSignal): AsyncGenerator<StreamResponse> {
    return this.client.resubscribeTask({ id, tenant: "" }, this.options(signal));
  }

  /** Null if the server has no such task. */
  async task(id: string, signal: AbortSignal): Promise<Task | null> {
    try {
      return await withDeadline(signal, (bounded) =>
        this.client.getTask({ id, tenant: "" }, this.options(bounded)),
      );
    } catch (error) {
      if (isNotFound(error)) return null;
      throw error;
    }
  }

  cancel(id: string, signal: AbortSignal): Promise<Task> {
    const request = CancelTaskRequest.fromJSON({ id });
    return withDeadline(signal, (bounded) => this.client.cancelTask(request, this.options(bounded)));
  }

  /** From every page. A task that changes meanwhile can be skipped, so what is not here may still exist. */
  async *tasksIn(contextId: string, signal: AbortSignal): AsyncGenerator<Task> {
    let pageToken = "";
    for (let pages = 0; pages === 0 || (pageToken !== "" && pages < MOST_PAGES); pages++) {
      const request = ListTasksRequest.fromJSON({ contextId, pageSize: PAGE_SIZE, pageToken });
      const page = await withDeadline(signal, (bounded) =>
        this.client.listTasks(request, this.options(bounded)),
      );
      for (const task of page.tasks) {
        // A server may leave the history out of a listing.
        yield task.history.length > 0 ? task : ((await this.task(task.id, signal)) ?? task);
      }
      pageToken = page.nextPageToken;
    }
  }

  private options(signal: AbortSignal): RequestOptions {
    if (!this.declaresLedger) return { signal, serviceParameters: {} };
    // This takes the place of the user's own header, which version 0.3 spells with an X.
    const own = new Headers(this.endpoint.headers);
    const named = [own.get("a2a-extensions"), own.get("x-a2a-extensions"), EXTENSION_URI];
    return { signal, serviceParameters: { "A2A-Extensions": named.filter(Boolean).join(",") } };
  }
}

/** A card can name any address, and credentials go only where the user has pointed. */
function trusted(card: AgentCard, { card: { origin }, headers }: Endpoint): AgentCard {
  const named = card.supportedInterfaces.filter(({ protocolBinding }) =>
    /^(jsonrpc|http\+json)$/i.test(protocolBinding),
  );
  const own = named.filter(({ url }) => new URL(url).origin === origin);
  const usable = Object.keys(headers).length === 0 ? named : own;
  if (usable.length > 0) return { ...card, supportedInterfaces: usable };
  const detail = named[0]
    ? `the agent's card points to ${new URL(named[0].url).origin}, and credentials go only to ${origin}`
    : "the agent's card offers neither JSON-RPC nor REST";
  throw new AgentFault({ cause: "start-failed", detail }, true);
}

/** `AbortSignal.any` would keep a trace of every call for as long as the outer signal lives. */
export async function withDeadline<T>(
  signal: AbortSignal,
  call: (bounded: AbortSignal) => Promise<T>,
  ms: number = START_MS,
): Promise<T> {
  const ender = new AbortController();
  const end = (): void => ender.abort();
  const timer = setTimeout(end, ms);
  signal.addEventListener("abort", end);
  if (signal.aborted) end();
  try {
    return await call(ender.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", end);
  }
}
