import {
  ACCEPTED,
  EXTENSION_VERSION,
  type Fields,
  fieldsOf,
  metaIn,
  sessionIdIn,
  VERDICT_ERROR,
  withMeta,
} from "../acp/extension.js";
import type { LiveTurn } from "../acp/live-turn.js";
import { CANCEL_REQUEST, REOPENS_SESSION } from "../acp/methods.js";
import type { Clock } from "../base/clock.js";
import type { ProcessState, StopOptions } from "../core/process-state.js";
import { Calls } from "../rpc/calls.js";
import type { Link, LinkListener, Message } from "../rpc/link.js";
import { AgentRequests } from "./agent-requests.js";
import type { Caller, Thread } from "./caller.js";
import { sentence } from "./failure.js";

/**
 * One link, shared by the caller and by our own recovery. To recovery it is the link itself. What recovery sends
 * is put in the caller's words, and what the agent says goes on to the caller, unless only recovery caused it.
 */
export class Relay implements Link {
  /** The sessions that recovery is loading, by the agent's id. The caller has seen their history. */
  readonly loading = new Set<string>();
  /** The thread that recovery's next `session/new` is for. */
  replacing: Thread | undefined;
  turnIn: (params: unknown) => LiveTurn | undefined = () => undefined;
  private sawNews = false;
  private readonly link: Link;
  private readonly calls = new Calls((message) => this.link.send(message));
  private readonly requests: AgentRequests;
  /** The caller's own requests that are open, each with what to do if the link dies. */
  private readonly passing = new Set<(reply: Message) => void>();

  constructor(
    private readonly caller: Caller,
    openLink: (listener: LinkListener) => Link,
    private readonly recovery: LinkListener,
    clock: Clock,
  ) {
    this.requests = new AgentRequests(caller, (message) => void this.link.send(message), clock);
    this.link = openLink({
      message: (message) => this.fromAgent(message),
      noise: (text) => recovery.noise(text),
      down: (end) => {
        this.requests.withdrawAll();
        const error = { code: VERDICT_ERROR, message: sentence(`${end.detail} before it answered`) };
        for (const fail of [...this.passing]) fail({ error });
        recovery.down(end);
      },
    });
  }

  get open(): boolean {
    return this.link.open;
  }

  get inputClosed(): boolean {
    return this.link.inputClosed;
  }

  stderrTail(): string[] {
    return this.link.stderrTail();
  }

  async stop(options: StopOptions): Promise<ProcessState> {
    const [processState, terminalsEnded] = await Promise.all([
      this.link.stop(options),
      this.requests.endTerminals(options),
    ]);
    return processState === "stopped" && !terminalsEnded ? "unknown" : processState;
  }

  /** How many of the caller's own requests the agent has yet to answer. */
  get owed(): number {
    return this.passing.size;
  }

  /** Recovery is handling an update that the caller has not had. */
  noteNews(): void {
    this.sawNews = true;
  }

  /** A request or notification of the caller's. False if nothing was written. */
  pass(message: Message, onReply: (reply: Message) => void): boolean {
    if (message.method === CANCEL_REQUEST) {
      const params = fieldsOf(message.params);
      const requestId = this.calls.idOf(this.caller, params.requestId) ?? params.requestId;
      return this.link.send({ ...message, params: { ...params, requestId } });
    }
    if (message.method === undefined || message.id === undefined)
      return this.link.send(this.caller.toAgent(message));
    const once = (reply: Message): void => void (this.passing.delete(once) && onReply(reply));
    const sent = this.calls.make(this.caller.toAgent(message), this.caller, once);
    if (sent) this.passing.add(once);
    return sent;
  }

  /** From recovery. */
  send({ id, ...message }: Message): boolean {
    if (id === undefined) return this.link.send(message);
    const { caller } = this;
    const params = fieldsOf(message.params);
    const thread = message.method === "session/new" ? this.replacing : caller.threadOfAgent(params);
    const prompt = message.method === "session/prompt" ? thread?.prompt : undefined;
    const request = prompt?.dress(params) ?? this.dress(message, params, thread);
    const sent = this.calls.make(request, request.id === undefined ? this : caller, (reply) => {
      const made = message.method === "session/new" ? sessionIdIn(reply.result) : undefined;
      if (thread !== undefined && made !== undefined) caller.move(thread, made);
      if (message.method === "initialize") this.greeted(reply);
      const turn = this.turnIn(params);
      this.recovery.message({ ...reply, id });
      // After our deadline or a stop, the agent's answer is not the turn's true end.
      if (turn?.listener.isSpoiled === false || !("result" in reply))
        prompt?.replied(reply, turn?.isOver === true);
    });
    if (sent && prompt && thread) {
      thread.hasHistory = true;
      prompt.written();
    }
    return sent;
  }

  private dress(message: Message, ours: Fields, thread: Thread | undefined): Message {
    const { greeting } = this.caller;
    if (message.method === "initialize" && greeting !== null)
      return offering(greeting.request, greeting.answered);
    if (
      thread === undefined ||
      !(message.method === "session/new" || REOPENS_SESSION.includes(message.method))
    )
      return message;
    const { sessionId: _, replayFrom: __, ...theirs } = thread.params;
    const { mcpServers, _meta, ...rest } = ours;
    const params = { mcpServers, ...theirs, ...rest };
    return { ...message, params: _meta === undefined ? params : withMeta(params, fieldsOf(metaIn(ours))) };
  }

  private greeted(reply: Message): void {
    const { greeting } = this.caller;
    if (greeting === null || greeting.answered) return;
    greeting.reply = reply;
    greeting.answered = "result" in reply;
    if (greeting.answered) this.caller.reply(greeting.request.id, reply);
  }

  private fromAgent(message: Message): void {
    const { id, method, params } = message;
    const { caller } = this;
    if (typeof method !== "string") {
      if (!this.calls.take(message)) caller.send(message);
    } else if (id !== undefined) {
      // Nobody could answer a dead agent.
      if (this.open) this.requests.take(message, this.turnIn(params));
      else this.turnIn(params)?.listener.heard(true);
    } else if (method === CANCEL_REQUEST) {
      this.requests.cancel(message);
    } else {
      const prompt = caller.threadOfAgent(params)?.prompt;
      const turn = prompt ? this.turnIn(params) : undefined;
      this.sawNews = false;
      this.recovery.message(message);
      const isUpdate = method === "session/update";
      if (isUpdate ? this.loading.has(sessionIdIn(params) ?? "") : method === ACCEPTED && turn) return;
      if (isUpdate && turn?.isOver && turn.listener.isSpoiled) return;
      if (isUpdate && turn && !prompt?.shows(fieldsOf(fieldsOf(params).update), this.sawNews, turn.isOver))
        return;
      caller.send(caller.fromAgent(message));
    }
  }
}

/** The caller's `initialize`, with the extension offered. */
function offering({ id, ...request }: Message, isRepeat: boolean): Message {
  const params = fieldsOf(request.params);
  const field = Number(params.protocolVersion) >= 2 ? "capabilities" : "clientCapabilities";
  const capabilities = withMeta(params[field], { version: EXTENSION_VERSION });
  return { ...request, ...(!isRepeat && { id }), params: { ...params, [field]: capabilities } };
}
