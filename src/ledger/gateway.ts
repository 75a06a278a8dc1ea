import AsyncLock from "async-lock";
import { type Envelope, envelopeOf, withParams } from "../acp/envelope.js";
import { STATUS } from "../acp/extension.js";
import { CANCEL_REQUEST } from "../acp/methods.js";
import type { Loss } from "../core/ledger.js";
import type { Message } from "../core/link.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import { INTERNAL_ERROR, TOO_MANY } from "../rpc/peer.js";
import { AgentEnd } from "./agent-end.js";
import { type AgentNotification, type AgentRequest, parseAgentMessage } from "./agent-messages.js";
import type { ClientEnd } from "./client-end.js";
import { type ClientMessage, parseClientMessage, sessionKeyIn, usesExtension } from "./client-messages.js";
import { CANCELLED_ANSWER, type HostedTurn } from "./hosted-turn.js";
import { KeyedPrompts, type TurnEvents } from "./keyed-prompts.js";
import { answerReopen, newSession, STILL_REPLAYING, waitForReplay } from "./keyed-sessions.js";
import type { Ledger } from "./ledger.js";
import { refusalFor } from "./refusals.js";

const NO_CLIENT: Message = { error: { code: INTERNAL_ERROR, message: "No client is there to answer" } };

/** Stands between one agent and its clients. It serves the extension, and passes all else on unchanged. */
export class Gateway {
  readonly agent: AgentEnd;
  readonly clients = new Set<ClientEnd>();
  private readonly prompts: KeyedPrompts;
  /** By session: the work that a later message must not overtake, as a cancel could its prompt. */
  private readonly queues = new AsyncLock({ maxPending: Number.POSITIVE_INFINITY });
  private readonly queued = new Set<Promise<void>>();

  constructor(
    private readonly ledger: Ledger,
    owner: string,
    toAgent: (message: Message) => void,
    events: TurnEvents,
    peers?: () => readonly AgentEnd[],
  ) {
    this.agent = new AgentEnd(toAgent, ledger.clock, peers);
    this.prompts = new KeyedPrompts(ledger, this.agent, owner, events);
  }

  get turns(): ReadonlySet<HostedTurn> {
    return this.prompts.turns;
  }

  /** The clients that wait for no answer and no turn. */
  get idleClients(): ClientEnd[] {
    const atWork = new Set(this.agent.clientsAtWork);
    return [...this.clients].filter(
      (client) =>
        client.owed + client.queued === 0 && !this.prompts.isFollowing(client) && !atWork.has(client),
    );
  }

  /** Resolves when the messages that have come are all dealt with or passed on. */
  async caughtUp(): Promise<void> {
    while (this.queued.size > 0) await Promise.all(this.queued);
  }

  join(client: ClientEnd): void {
    this.clients.add(client);
    client.watch(() => this.clients.delete(client));
  }

  /** The agent is gone, and its turns with it. */
  lose(loss: Loss): void {
    for (const turn of this.turns) turn.lose(loss);
  }

  fromClient(client: ClientEnd, raw: Message): void {
    if (!client.open) return;
    const { id } = raw;
    const envelope = envelopeOf(raw);
    if (envelope === null) {
      if (!client.calls.take(raw) && raw.method === undefined && (id ?? null) === null) this.agent.send(raw);
    } else if (id !== undefined && ++client.owed > OPEN_REQUESTS) {
      client.reply(id, TOO_MANY);
    } else if (id === undefined && client.queued >= OPEN_REQUESTS) {
      // A notification cannot be refused, and a cancel that is dropped in silence would be believed.
      client.leave();
    } else {
      void this.serveInOrder(client, envelope, queueOf(envelope));
    }
  }

  private async serveInOrder(client: ClientEnd, message: Envelope, queue: string | undefined): Promise<void> {
    const serve = (): Promise<void> | undefined =>
      this.serve(client, message)?.catch((error) =>
        client.reply(message.id, refusalFor("unreadable", error)),
      );
    // What needs no wait goes on at once, and so keeps its place among the messages of other sessions.
    const started = queue !== undefined && this.queues.isBusy(queue) ? null : serve();
    if (started === undefined) return;
    const done =
      queue === undefined
        ? Promise.resolve(started ?? undefined)
        : this.queues.acquire(queue, () => started ?? serve());
    const notifications = Number(message.id === undefined);
    client.queued += notifications;
    if (queue !== undefined) this.queued.add(done);
    await done;
    this.queued.delete(done);
    client.queued -= notifications;
  }

  private serve(client: ClientEnd, envelope: Envelope): Promise<void> | undefined {
    const { prompts, agent } = this;
    const { id, method } = envelope;
    const mayWait = id !== undefined && method !== STATUS && method !== "session/cancel";
    const replay = mayWait ? waitForReplay(agent, client, envelope) : null;
    if (replay !== null) return this.serveAfter(replay, STILL_REPLAYING, client, envelope);
    // Only now, since the version decides whether a prompt has a key, and may have been agreed while this one waited.
    const message = parseClientMessage(envelope, agent.traits.isV2);
    switch (message.type) {
      case "invalid":
        return void client.reply(id, message.reply);
      case "status":
        return prompts.status(client, message);
      case "keyed-prompt":
        // With no id it is dropped. Passed on, it could run with no record, and again on a repeat.
        return id === undefined ? undefined : prompts.prompt(client, message);
      case "keyed-cancel":
        return prompts.cancel(client, message);
      case "keyed-session":
        return newSession(this.ledger.store, agent, client, message).then((reply) => client.reply(id, reply));
      case "cancel-request":
        return this.cancelRequest(client, message);
      case "prompt":
      case "reopen":
      case "other":
        return this.relay(client, message);
    }
  }

  /** For a message that is not the extension's. */
  private relay(client: ClientEnd, message: ClientMessage): Promise<void> | undefined {
    const { agent } = this;
    const { id, sessionId } = message;
    if (id !== undefined && agent.isElsewhere(sessionId)) {
      // A client of the extension knows to ask again, and would take a long silence for a hang.
      const isFree = usesExtension(message) ? Promise.resolve(false) : agent.handover(sessionId);
      return this.serveAfter(isFree, refusalFor("replacing"), client, message);
    }
    const own = this.ownAnswerTo(client, message);
    if (own !== null) client.reply(id, own);
    else if (id === undefined) agent.send(message.raw);
    else this.pass(client, message);
    return undefined;
  }

  /** Null if it is the agent's to answer. */
  private ownAnswerTo(client: ClientEnd, message: ClientMessage): Message | null {
    const answer = message.type === "reopen" ? answerReopen(this.agent, client, message) : null;
    const isNewWork = message.type === "reopen" || message.type === "prompt";
    return answer ?? (isNewWork && !this.agent.takes(message.sessionId) ? refusalFor("replacing") : null);
  }

  private async serveAfter(
    wait: Promise<boolean>,
    refusal: Message,
    client: ClientEnd,
    request: Envelope,
  ): Promise<void> {
    if (!(await wait)) client.reply(request.id, refusal);
    else if (client.open) await this.serve(client, request);
  }

  private pass(client: ClientEnd, request: Envelope): void {
    const { agent, ledger } = this;
    agent.pass(request, client, (reply) =>
      client.reply(
        request.id,
        request.method === "initialize" ? agent.greeted(reply, ledger.store.id) : reply,
      ),
    );
  }

  private async cancelRequest(client: ClientEnd, message: ClientMessage<"cancel-request">): Promise<void> {
    const passOn = (): boolean => {
      const requestId = this.agent.calls.idOf(client, message.requestId);
      if (requestId !== undefined) this.agent.send(withParams(message, { requestId }));
      return requestId !== undefined;
    };
    if (passOn()) return;
    // It names no session, so the request that it is about may still be in any queue.
    await this.caughtUp();
    const keyed = passOn() ? undefined : this.prompts.entryOf(client, message.requestId);
    if (keyed !== undefined) await this.prompts.cancelKey(keyed);
  }

  fromAgent(raw: Message): void {
    const message = parseAgentMessage(raw);
    switch (message.type) {
      case "reply":
        // Clients use the same ids, so a second answer to one's request would end another's.
        if (!this.agent.calls.take(raw) && (raw.id ?? null) === null)
          for (const client of this.clients) client.send(raw);
        break;
      case "cancel-request":
        this.withdraw(message, message.requestId);
        break;
      case "accepted":
        // An agent with a ledger of its own. We have said it already.
        break;
      case "permission":
      case "action":
      case "witness":
      case "request":
        this.route(message);
        break;
      case "update":
      case "action-result":
      case "notification":
        this.notify(message);
    }
  }

  /** A client would rule on another client's request by its own policy, and charge it to its own conversation. */
  private route(request: AgentRequest): void {
    const { type, sessionId } = request;
    const views = sessionId === undefined ? [] : this.agent.sessionsAsking(sessionId);
    const turns = views.flatMap((view) => openTurnIn(view) ?? []);
    const clients = new Set(views.map(({ client }) => client));
    for (const turn of turns) turn.sawRequest();
    const turn = views.length === 1 ? turns[0] : undefined;
    if (turn && (type === "permission" || type === "action")) turn.ask(request);
    else if (turn && type === "witness") turn.witnessed(request);
    else if (clients.size > 1) this.request(null, request, turns);
    else this.request([...(clients.size === 1 ? clients : this.clients)].at(-1), request, turns);
  }

  private notify(message: AgentNotification): void {
    const view = this.agent.find(message.sessionId);
    const turn = openTurnIn(view);
    if (message.type === "update") this.agent.follow(message);
    if (turn) {
      turn.notification(message);
      return;
    }
    for (const client of view === undefined ? [...this.clients] : [view.client]) {
      const follower = client && this.prompts.followerIn(client, message.sessionId);
      if (follower) follower.postpone(message.raw);
      else client?.send(message.raw);
    }
  }

  /** Unlike a permission request, it is never made twice: a write may have been done by the client that left. */
  private request(
    client: ClientEnd | null | undefined,
    request: AgentRequest,
    turns: readonly HostedTurn[],
  ): void {
    const answer = (reply: Message): void => this.agent.send({ ...reply, jsonrpc: "2.0", id: request.id });
    const nobody = (): void => {
      for (const turn of turns) turn.wentUnserved(request.method);
      answer(request.type === "permission" ? CANCELLED_ANSWER : NO_CLIENT);
    };
    if (client?.open && client.calls.size >= OPEN_REQUESTS) answer(TOO_MANY);
    else if (client?.open)
      client.calls.make(request.raw, this, (reply) => (client.open ? answer(reply) : nobody()));
    else nobody();
  }

  private withdraw(message: Envelope, agentsId: unknown): void {
    for (const client of this.clients) {
      const requestId = client.calls.idOf(this, agentsId);
      if (requestId !== undefined) client.send(withParams(message, { requestId }));
    }
    for (const turn of this.turns) {
      for (const [line, id] of turn.asks) if (id === agentsId) turn.answer(line, CANCELLED_ANSWER);
    }
  }
}

function openTurnIn(view: { readonly turn: HostedTurn | null } | undefined): HostedTurn | null {
  return view?.turn && !view.turn.log.isEnding ? view.turn : null;
}

function queueOf(message: Envelope): string | undefined {
  // It waits until all queues are empty, so it can stand in none.
  if (message.method === CANCEL_REQUEST) return undefined;
  const sessionKey = sessionKeyIn(message);
  return sessionKey === undefined ? message.sessionId : `new ${sessionKey}`;
}
