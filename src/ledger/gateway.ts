import { ZodError } from "zod";
import { ACCEPTED, fieldsOf, metaIn, STATUS, sessionIdIn } from "../acp/extension.js";
import { CANCEL_REQUEST, PERMISSION, REOPENS_SESSION } from "../acp/methods.js";
import type { Loss } from "../core/ledger.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import type { Message } from "../rpc/link.js";
import { INTERNAL_ERROR, INVALID_PARAMS, TOO_MANY } from "../rpc/peer.js";
import { AgentEnd } from "./agent-end.js";
import type { ClientEnd } from "./client-end.js";
import { CANCELLED_ANSWER, type HostedTurn } from "./hosted-turn.js";
import { KeyedPrompts, type TurnEvents } from "./keyed-prompts.js";
import { answerReopen, delayOfReopen, newSession } from "./keyed-sessions.js";
import type { Ledger } from "./ledger.js";
import { refusalFor } from "./refusals.js";

const NO_CLIENT: Message = { error: { code: INTERNAL_ERROR, message: "No client is there to answer" } };

/** Stands between one agent and its clients. It serves the extension, and passes all else on unchanged. */
export class Gateway {
  readonly agent: AgentEnd;
  readonly clients = new Set<ClientEnd>();
  private readonly prompts: KeyedPrompts;
  /** By session: the work that a later message must not overtake, as a cancel could its prompt. */
  private readonly queues = new Map<string, Promise<void>>();

  constructor(
    private readonly ledger: Ledger,
    owner: string,
    toAgent: (message: Message) => void,
    events: TurnEvents,
  ) {
    this.agent = new AgentEnd(toAgent);
    this.prompts = new KeyedPrompts(ledger, this.agent, owner, events);
  }

  get turns(): ReadonlySet<HostedTurn> {
    return this.prompts.turns;
  }

  /** Resolves when the messages that have come are all dealt with or passed on. */
  async caughtUp(): Promise<void> {
    while (this.queues.size > 0) await Promise.all(this.queues.values());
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
      const done = this.inOrder(queueOf(method, params), () =>
        this.serve(client, message)?.catch((error) => client.reply(id, errorFor(error))),
      );
      if (done === undefined || id !== undefined) return;
      client.queued++;
      void done.then(() => client.queued--);
    }
  }

  private inOrder(
    queue: string | undefined,
    work: () => Promise<void> | undefined,
  ): Promise<void> | undefined {
    const before = queue === undefined ? undefined : this.queues.get(queue);
    const done = before === undefined ? work() : before.then(work);
    if (done === undefined || queue === undefined) return done;
    const last: Promise<void> = done.then(
      () => void (this.queues.get(queue) === last && this.queues.delete(queue)),
    );
    this.queues.set(queue, last);
    return done;
  }

  private serve(client: ClientEnd, message: Message): Promise<void> | undefined {
    const { id, method, params } = message;
    const { prompts, agent } = this;
    const keyed = metaIn(params) !== undefined;
    if (method === STATUS) return prompts.status(client, message);
    // With no id it is dropped. Passed on, it could run with no record, and again on a repeat.
    if (method === "session/prompt" && prompts.isKeyed(params))
      return id === undefined ? undefined : prompts.prompt(client, message);
    if (method === "session/cancel" && keyed) return prompts.cancel(client, message);
    if (method === "session/new" && id !== undefined && keyed) {
      return newSession(this.ledger.store, agent, client, message).then((reply) => client.reply(id, reply));
    }
    if (method === CANCEL_REQUEST && id === undefined) return this.cancelRequest(client, message);
    const reopens = REOPENS_SESSION.includes(method);
    const delay = reopens ? delayOfReopen(agent, client, params) : null;
    if (delay !== null) return delay.then(() => (client.open ? this.serve(client, message) : undefined));
    const own = reopens ? answerReopen(agent, client, params) : null;
    if (own !== null) client.reply(id, own);
    else if (id === undefined) agent.send(message);
    else this.pass(client, message);
    return undefined;
  }

  private pass(client: ClientEnd, request: Message): void {
    const { agent } = this;
    const sessionId = sessionIdIn(request.params);
    const view = sessionId === undefined ? undefined : agent.session(sessionId);
    const prompts = Number(request.method === "session/prompt");
    if (view !== undefined) Object.assign(view, { client, unkeyedPrompts: view.unkeyedPrompts + prompts });
    agent.calls.make(request, client, (reply) => {
      if (view !== undefined) view.unkeyedPrompts -= prompts;
      agent.learn(request, reply, client);
      client.reply(
        request.id,
        request.method === "initialize" ? agent.greeted(reply, this.ledger.store.id) : reply,
      );
    });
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
    const view = this.agent.find(params);
    const turn = view?.turn?.log.isEnding ? null : view?.turn;
    if (method === "session/update") this.agent.follow(params);
    if (id !== undefined) turn?.sawRequest();
    if (turn && id === undefined) turn.notification(message);
    else if (turn && method === PERMISSION) turn.ask(message);
    else if (id === undefined) this.notify(view === undefined ? [...this.clients] : [view.client], message);
    else this.request(view === undefined ? [...this.clients].at(-1) : view.client, message, turn);
  }

  private notify(clients: readonly (ClientEnd | null)[], message: Message): void {
    for (const client of clients) {
      const follower = client && this.prompts.followerIn(client, message.params);
      if (follower) follower.postpone(message);
      else client?.send(message);
    }
  }

  /** Unlike a permission request, it is never made twice: a write may have been done by the client that left. */
  private request(client: ClientEnd | null | undefined, request: Message, turn?: HostedTurn | null): void {
    const answer = (reply: Message): void => this.agent.send({ ...reply, jsonrpc: "2.0", id: request.id });
    const nobody = (): void => {
      turn?.wentUnserved(String(request.method));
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
