import AsyncLock from "async-lock";
import { ZodError } from "zod";
import { ACCEPTED, metaIn, STATUS, sessionIdIn } from "../acp/extension.js";
import { CANCEL_REQUEST, PERMISSION, REOPENS_SESSION } from "../acp/methods.js";
import { ACTION, WITNESS } from "../core/actions.js";
import { fieldsOf } from "../core/fields.js";
import type { Loss } from "../core/ledger.js";
import type { Message } from "../core/link.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import { INTERNAL_ERROR, INVALID_PARAMS, TOO_MANY } from "../rpc/peer.js";
import { AgentEnd } from "./agent-end.js";
import type { ClientEnd } from "./client-end.js";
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

  fromClient(client: ClientEnd, message: Message): void {
    const { id, method, params } = message;
    if (!client.open) return;
    if (typeof method !== "string") {
      if (!client.calls.take(message) && method === undefined && (id ?? null) === null)
        this.agent.send(message);
    } else if (id !== undefined && ++client.owed > OPEN_REQUESTS) {
      client.reply(id, TOO_MANY);
    } else if (id === undefined && client.queued >= OPEN_REQUESTS) {
      // A notification cannot be refused, and a cancel that is dropped in silence would be believed.
      client.leave();
    } else {
      void this.serveInOrder(client, message, queueOf(method, params));
    }
  }

  private async serveInOrder(client: ClientEnd, message: Message, queue: string | undefined): Promise<void> {
    const serve = (): Promise<void> | undefined =>
      this.serve(client, message)?.catch((error) => client.reply(message.id, errorFor(error)));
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

  private serve(client: ClientEnd, message: Message): Promise<void> | undefined {
    const { id, method, params } = message;
    const { prompts, agent } = this;
    const keyed = metaIn(params) !== undefined;
    if (method === STATUS) return prompts.status(client, message);
    const replay =
      id === undefined || method === "session/cancel" ? null : waitForReplay(agent, client, params);
    if (replay !== null) return this.serveAfter(replay, STILL_REPLAYING, client, message);
    // With no id it is dropped. Passed on, it could run with no record, and again on a repeat.
    if (method === "session/prompt" && prompts.isKeyed(params))
      return id === undefined ? undefined : prompts.prompt(client, message);
    if (method === "session/cancel" && keyed) return prompts.cancel(client, message);
    if (method === "session/new" && id !== undefined && keyed) {
      return newSession(this.ledger.store, agent, client, message).then((reply) => client.reply(id, reply));
    }
    if (method === CANCEL_REQUEST && id === undefined) return this.cancelRequest(client, message);
    if (id !== undefined && agent.isElsewhere(params)) {
      // A client of the extension knows to ask again, and would take a long silence for a hang.
      const isFree = keyed ? Promise.resolve(false) : agent.handover(params);
      return this.serveAfter(isFree, refusalFor("replacing"), client, message);
    }
    const own = this.ownAnswerTo(client, message);
    if (own !== null) client.reply(id, own);
    else if (id === undefined) agent.send(message);
    else this.pass(client, message);
    return undefined;
  }

  /** Null if it is the agent's to answer. */
  private ownAnswerTo(client: ClientEnd, { method, params }: Message): Message | null {
    const reopens = REOPENS_SESSION.includes(method);
    const answer = reopens ? answerReopen(this.agent, client, params) : null;
    const isNewWork = reopens || method === "session/prompt";
    return answer ?? (isNewWork && !this.agent.takes(params) ? refusalFor("replacing") : null);
  }

  private async serveAfter(
    wait: Promise<boolean>,
    refusal: Message,
    client: ClientEnd,
    request: Message,
  ): Promise<void> {
    if (!(await wait)) client.reply(request.id, refusal);
    else if (client.open) await this.serve(client, request);
  }

  private pass(client: ClientEnd, request: Message): void {
    const { agent, ledger } = this;
    agent.pass(request, client, (reply) =>
      client.reply(
        request.id,
        request.method === "initialize" ? agent.greeted(reply, ledger.store.id) : reply,
      ),
    );
  }

  private async cancelRequest(client: ClientEnd, message: Message): Promise<void> {
    const params = fieldsOf(message.params);
    const passOn = (): boolean => {
      const requestId = this.agent.calls.idOf(client, params.requestId);
      if (requestId !== undefined) this.agent.send({ ...message, params: { ...params, requestId } });
      return requestId !== undefined;
    };
    if (passOn()) return;
    // It names no session, so the request that it is about may still be in any queue.
    await this.caughtUp();
    const keyed = passOn() ? undefined : this.prompts.entryOf(client, params.requestId);
    if (keyed !== undefined) await this.prompts.cancelKey(keyed);
  }

  fromAgent(message: Message): void {
    const { id, method, params } = message;
    if (typeof method !== "string") {
      // Clients use the same ids, so a second answer to one's request would end another's.
      const isStray = !this.agent.calls.take(message) && (id ?? null) === null;
      if (isStray) for (const client of this.clients) client.send(message);
      return;
    }
    if (method === CANCEL_REQUEST) {
      this.withdraw(message);
      return;
    }
    // An agent with a ledger of its own. We have said it already.
    if (method === ACCEPTED) return;
    if (id !== undefined) {
      this.route(message);
      return;
    }
    const view = this.agent.find(params);
    const turn = openTurnIn(view);
    if (method === "session/update") this.agent.follow(params);
    if (turn) turn.notification(message);
    else this.notify(view === undefined ? [...this.clients] : [view.client], message);
  }

  /** A client would rule on another client's request by its own policy, and charge it to its own conversation. */
  private route(request: Message): void {
    const isAboutSession = sessionIdIn(request.params) !== undefined;
    const views = isAboutSession ? this.agent.sessionsAsking(request.params) : [];
    const turns = views.flatMap((view) => openTurnIn(view) ?? []);
    const clients = new Set(views.map(({ client }) => client));
    for (const turn of turns) turn.sawRequest();
    const turn = views.length === 1 ? turns[0] : undefined;
    if (turn && (request.method === PERMISSION || request.method === ACTION)) turn.ask(request);
    else if (turn && request.method === WITNESS) turn.witnessed(request);
    else if (clients.size > 1) this.request(null, request, turns);
    else this.request([...(clients.size === 1 ? clients : this.clients)].at(-1), request, turns);
  }

  private notify(clients: readonly (ClientEnd | null)[], message: Message): void {
    for (const client of clients) {
      const follower = client && this.prompts.followerIn(client, message.params);
      if (follower) follower.postpone(message);
      else client?.send(message);
    }
  }

  /** Unlike a permission request, it is never made twice: a write may have been done by the client that left. */
  private request(
    client: ClientEnd | null | undefined,
    request: Message,
    turns: readonly HostedTurn[],
  ): void {
    const answer = (reply: Message): void => this.agent.send({ ...reply, jsonrpc: "2.0", id: request.id });
    const nobody = (): void => {
      for (const turn of turns) turn.wentUnserved(String(request.method));
      answer(request.method === PERMISSION ? CANCELLED_ANSWER : NO_CLIENT);
    };
    if (client?.open && client.calls.size >= OPEN_REQUESTS) answer(TOO_MANY);
    else if (client?.open)
      client.calls.make(request, this, (reply) => (client.open ? answer(reply) : nobody()));
    else nobody();
  }

  private withdraw(message: Message): void {
    const params = fieldsOf(message.params);
    for (const client of this.clients) {
      const requestId = client.calls.idOf(this, params.requestId);
      if (requestId !== undefined) client.send({ ...message, params: { ...params, requestId } });
    }
    for (const turn of this.turns) {
      for (const [line, id] of turn.asks) if (id === params.requestId) turn.answer(line, CANCELLED_ANSWER);
    }
  }
}

function openTurnIn(view: { readonly turn: HostedTurn | null } | undefined): HostedTurn | null {
  return view?.turn && !view.turn.log.isEnding ? view.turn : null;
}

function queueOf(method: string, params: unknown): string | undefined {
  // It waits until all queues are empty, so it can stand in none.
  if (method === CANCEL_REQUEST) return undefined;
  const sessionKey = method === "session/new" ? fieldsOf(metaIn(params)).key : undefined;
  return typeof sessionKey === "string" ? `new ${sessionKey}` : sessionIdIn(params);
}

function errorFor(error: unknown): Message {
  if (!(error instanceof ZodError)) return refusalFor("unreadable", error);
  const [issue] = error.issues;
  return {
    error: { code: INVALID_PARAMS, message: `Invalid params: ${issue?.path.join(".")} ${issue?.message}` },
  };
}
