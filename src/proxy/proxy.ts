import { setImmediate as nextTick } from "node:timers/promises";
import { fieldsOf, metaIn, sessionIdIn, VERDICT_ERROR } from "../acp/extension.js";
import { CANCEL_REQUEST, ENDS_SESSION, LOGS_IN, LOGS_OUT, REOPENS_SESSION } from "../acp/methods.js";
import { verdictOf } from "../acp/verdict-of.js";
import { sleep } from "../base/clock.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "../delivery/agent.js";
import type { Context } from "../delivery/context.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import type { Message } from "../rpc/link.js";
import { INVALID_REQUEST, TOO_MANY } from "../rpc/peer.js";
import { Agents, connectionOf, type Spell } from "./agents.js";
import type { Caller, Thread } from "./caller.js";
import { errorFor, sentence } from "./failure.js";
import { CallerPrompt } from "./prompt.js";
import { Threads } from "./threads.js";

const REPAIR_POLL_MS = 20;
const NO_AGENT: Failure = { cause: "link-closed", detail: "the agent cannot be reached" };

/** Takes the caller's messages to the agent, in order. They wait while the agent or their session is brought back. */
export class RetryProxy {
  private readonly agents: Agents;
  private readonly threads: Threads;
  /** The prompts that we deliver, from their arrival until they are over. By id, as a thread can be closed and loaded again. */
  private readonly prompts = new Map<string, { prompt: CallerPrompt; over: Promise<void> }>();
  private intake: Promise<void> = Promise.resolve();
  private lane: Promise<void> = Promise.resolve();
  private waiting = 0;

  constructor(
    private readonly context: Context,
    private readonly caller: Caller,
    private readonly asks: boolean,
  ) {
    this.agents = new Agents(context);
    this.threads = new Threads(context, caller);
  }

  receive(message: Message): void {
    this.intake = this.intake.then(() => this.take(message)).catch((error) => this.crashed(message, error));
  }

  /** The caller has left. What it had sent to a live agent goes first, and nothing is sent for it afterwards. */
  async close(how: "gently" | "now"): Promise<void> {
    await this.intake;
    this.caller.present = false;
    for (const { prompt } of this.prompts.values()) prompt.cancel();
    await this.agents.close(how);
    await Promise.all([this.lane, ...[...this.prompts.values()].map(({ over }) => over)]);
  }

  private async take(message: Message): Promise<void> {
    const { caller } = this;
    const { id, method, params } = message;
    if (typeof method !== "string") {
      if (!caller.calls.take(message)) this.write(message);
    } else if (caller.greeting === null) {
      if (method === "initialize") this.inLane(() => this.greet(message), message);
      else this.refuse(message, { code: INVALID_REQUEST, message: "Send initialize first" });
      if (method === "initialize") caller.greeting = { request: message, reply: null, answered: false };
    } else if (id === undefined && (method === "session/cancel" || method === CANCEL_REQUEST)) {
      this.cancel(message);
    } else if (id !== undefined && this.openRequests >= OPEN_REQUESTS) {
      caller.reply(id, TOO_MANY);
    } else {
      const thread = caller.threads.get(sessionIdIn(params) ?? "");
      const last = thread && this.prompts.get(thread.id);
      if (ENDS_SESSION.includes(method)) last?.prompt.cancel();
      // What is left of an answered prompt is bookkeeping in memory, which is over within this tick.
      if (last?.prompt.isAnswered) await Promise.race([last.over, nextTick()]);
      await this.route(message, thread);
    }
  }

  private get openRequests(): number {
    const agent = this.agents.usable;
    return this.waiting + this.prompts.size + (agent === null ? 0 : connectionOf(agent).relay.owed);
  }

  private async route(message: Message, thread: Thread | undefined): Promise<void> {
    const agent = this.waiting === 0 ? this.agents.usable : null;
    const isReady =
      agent !== null && (!needsSession(message, thread) || this.threads.isOpenIn(agent, thread));
    if (thread !== undefined && isOurs(message) && this.isFree(thread, agent)) {
      const start = this.accept(message, thread);
      // Held up until it is written, which takes no I/O, so that nothing overtakes it.
      return isReady ? Promise.race([start(), nextTick()]) : this.inLane(start, message);
    }
    if (!isReady || this.wouldOvertake(message, thread) || !this.write(message))
      this.inLane(() => this.bringBack(message), message);
  }

  /** An earlier prompt of the thread is between two attempts. */
  private wouldOvertake({ method }: Message, thread: Thread | undefined): boolean {
    if (method !== "session/prompt" || thread === undefined || !this.caller.present) return false;
    const agent = this.agents.usable;
    const isOut = agent !== null && connectionOf(agent).hasTurn(thread.agentId);
    return !isOut && this.prompts.get(thread.id)?.prompt.isAnswered === false;
  }

  /** A prompt that comes in mid-turn is the agent's to queue, merge or refuse. */
  private isFree(thread: Thread, agent: Agent | null): boolean {
    const isBusy = agent !== null && connectionOf(agent).isBusy(thread.agentId);
    return !isBusy && this.prompts.get(thread.id)?.prompt.isAnswered !== false;
  }

  /** From now on a cancel finds the prompt. Gives a function that starts it, and resolves when it has left. */
  private accept(request: Message, thread: Thread): () => Promise<void> {
    const { context, caller, agents, asks } = this;
    const isV2 = Number(fieldsOf(caller.greeting?.reply?.result).protocolVersion) >= 2;
    const books = this.threads.booksOf(thread);
    const prompt = new CallerPrompt(request, { context, caller, agents, thread, books, isV2, asks });
    const before = this.prompts.get(thread.id)?.over;
    let start: () => void = () => {};
    const started = new Promise<void>((resolve) => {
      start = resolve;
    });
    const over = Promise.all([before, started])
      .then(() => prompt.run())
      .catch((error) => void (prompt.isAnswered || this.crashed(request, error)))
      .finally(() => void (this.prompts.get(thread.id)?.prompt === prompt && this.prompts.delete(thread.id)));
    this.prompts.set(thread.id, { prompt, over });
    return () => {
      start();
      return prompt.left;
    };
  }

  private cancel(message: Message): void {
    const { sessionId, requestId } = fieldsOf(message.params);
    const hit = [...this.prompts].find(([threadId, { prompt }]) =>
      message.method === CANCEL_REQUEST ? prompt.request.id === requestId : threadId === sessionId,
    );
    hit?.[1].prompt.cancel();
    // It may be about a request that is still waiting. With no agent and no such request, there is nothing to end.
    if (this.waiting > 0 && hit?.[1].prompt.isWritten !== true)
      this.inLane(async () => void this.write(message), message);
    else this.write(message);
  }

  private inLane(work: () => Promise<void>, message: Message): void {
    this.waiting++;
    this.lane = this.lane
      .then(work)
      .catch((error) => this.crashed(message, error))
      .finally(() => this.waiting--);
  }

  private async greet(request: Message): Promise<void> {
    const { caller } = this;
    const spell = await this.agents.current();
    await spell.supervisor.ready();
    if (caller.greeting?.answered) return;
    const error =
      caller.greeting?.reply?.error ?? errorFor(spell.halt ?? NO_AGENT, "not-sent", [], undefined);
    caller.greeting = null;
    this.refuse(request, error);
  }

  private async bringBack(message: Message): Promise<void> {
    const { caller, threads, agents } = this;
    if (caller.greeting === null)
      return this.refuse(message, { code: INVALID_REQUEST, message: "Send initialize first" });
    const thread = caller.threads.get(sessionIdIn(message.params) ?? "");
    while (this.wouldOvertake(message, thread)) await sleep(this.context.clock, REPAIR_POLL_MS);
    // The session may have been opened while this waited.
    if (thread !== undefined && isOurs(message) && this.isFree(thread, agents.usable))
      return this.accept(message, thread)();
    const spell = await agents.current();
    let failure: Failure | null = null;
    while (failure === null) {
      const agent = await spell.supervisor.ready();
      if (agent === null) failure = spell.halt ?? NO_AGENT;
      else if (needsSession(message, thread) && !threads.isOpenIn(agent, thread))
        failure = await this.reopen(thread, spell);
      else if (this.write(message)) return;
      else await agent.retire();
    }
    const isPrompt = message.method === "session/prompt";
    const plain = { code: VERDICT_ERROR, message: sentence(failure.detail) };
    this.refuse(message, isPrompt ? errorFor(failure, "not-sent", [], undefined) : plain);
  }

  /** A prompt's own recovery may be loading the session, and two loads at once would mix their replays. */
  private async reopen(thread: Thread, spell: Spell): Promise<Failure | null> {
    if (!this.prompts.get(thread.id)?.prompt.isDelivering) return this.threads.reopen(thread, spell);
    await sleep(this.context.clock, REPAIR_POLL_MS);
    return null;
  }

  /** False if nothing was written. */
  private write(message: Message): boolean {
    const { caller } = this;
    const agent = this.agents.usable;
    if (agent === null) return false;
    const thread = caller.threads.get(sessionIdIn(message.params) ?? "");
    if (thread !== undefined && message.method === "session/prompt")
      Object.assign(thread, { isOpaque: true, hasHistory: true });
    return connectionOf(agent).relay.pass(message, (reply) => {
      if ("result" in reply) {
        this.threads.learn(agent, message, reply.result);
        if (LOGS_IN.includes(message.method)) caller.login = message;
        if (LOGS_OUT.includes(message.method)) caller.login = null;
      }
      const needsVerdict =
        message.method === "session/prompt" && "error" in reply && metaIn(message.params) === undefined;
      caller.reply(message.id, needsVerdict ? { error: withVerdictOnly(reply.error) } : reply);
    });
  }

  private refuse({ id }: Message, error: unknown): void {
    if (id !== undefined) this.caller.reply(id, { error });
  }

  private crashed(message: Message, error: unknown): void {
    this.context.warn(`failed on ${message.method}: ${error}`);
    if (message.method !== undefined)
      this.refuse(message, { code: VERDICT_ERROR, message: `acp-retry failed: ${error}` });
  }
}

/** A prompt with a key of the caller's own is the caller's to retry. */
function isOurs({ id, method, params }: Message): boolean {
  const { prompt, idempotencyKey } = fieldsOf(params);
  const isKeyed = metaIn(params) !== undefined || (idempotencyKey ?? null) !== null;
  return method === "session/prompt" && id !== undefined && Array.isArray(prompt) && !isKeyed;
}

function needsSession({ method }: Message, thread: Thread | undefined): thread is Thread {
  return thread !== undefined && !REOPENS_SESSION.includes(method) && !ENDS_SESSION.includes(method);
}

/** For a prompt that was only passed on. */
function withVerdictOnly(error: unknown): unknown {
  const { reason, cause } = verdictOf(error);
  return errorFor(
    { cause: cause ?? "agent-error", detail: String(fieldsOf(error).message) },
    reason,
    [],
    error,
  );
}
