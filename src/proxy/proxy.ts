import { metaIn, VERDICT_ERROR } from "../acp/extension.js";
import { REOPENS_SESSION } from "../acp/methods.js";
import { sleep, within } from "../base/clock.js";
import type { Message } from "../core/link.js";
import type { Block } from "../core/model.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "../delivery/agent.js";
import type { Context, Policy } from "../delivery/context.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import { INVALID_REQUEST, TOO_MANY } from "../rpc/peer.js";
import { Agents, agentRecordsInMemory, clientOf, type Supervision } from "./agents.js";
import { Editor, type EditorOutput, type EditorSession } from "./editor.js";
import { type EditorMessage, parseEditorMessage } from "./editor-messages.js";
import { errorFor, sentence, withVerdictOnly } from "./failure.js";
import { EditorPrompt } from "./prompt.js";
import { isOpenIn, reopenSession, SessionTracker } from "./sessions.js";
import { setsRoute } from "./setup-requests.js";
import { relayedTarget, type TargetParts } from "./target.js";

const REPAIR_POLL_MS = 20;
/**
 * How much is taken from the editor, in characters, while the agent is not reading or is being brought back. It is
 * not zero, so that a cancel or the editor's leaving is still seen behind a large prompt.
 */
const BACKLOG_LENGTH = 8 * 1024 * 1024;
const NO_AGENT: Failure = { cause: "link-closed", detail: "the agent cannot be reached" };
const NOT_INITIALIZED = { code: INVALID_REQUEST, message: "Send initialize first" };

/** All that a proxy touches outside itself. */
export interface ProxyParts extends TargetParts {
  readonly policy: Policy;
  readonly output: EditorOutput;
  readonly adaptGreeting?: Editor["adaptGreeting"] | undefined;
}

/** Takes the editor's messages to the agent, in order. They wait while the agent or their session is brought back. */
export class RetryProxy {
  private readonly context: Context;
  private readonly editor: Editor;
  private readonly agents: Agents;
  private readonly sessions: SessionTracker;
  /** The prompts that we deliver, from their arrival until they are over. By id, as a session can be closed and loaded again. */
  private readonly prompts = new Map<string | undefined, { prompt: EditorPrompt; over: Promise<void> }>();
  /** Every message goes through this, in the order of arrival. */
  private intake: Promise<void> = Promise.resolve();
  /** The messages that wait for an agent or a session, and how many they are. */
  private queue: Promise<void> = Promise.resolve();
  private queued = 0;
  private backlog = 0;

  constructor(parts: ProxyParts) {
    const { clock, warn } = parts;
    const policy = { ...parts.policy, interactive: true };
    this.editor = new Editor(parts.output, parts.adaptGreeting);
    const target = relayedTarget(parts, this.editor, policy.idleMs);
    this.context = { records: agentRecordsInMemory(), target, clock, policy, warn, changed: () => {} };
    this.agents = new Agents(this.context);
    this.sessions = new SessionTracker(this.context, this.editor);
  }

  receive(raw: Message): void {
    this.intake = this.intake.then(() => this.take(raw)).catch((error) => this.crashed(raw, error));
  }

  /** Resolves when there is room for more from the editor. An agent that never reads again is replaced. */
  async drained(): Promise<void> {
    const { clock, policy } = this.context;
    await this.intake;
    if (this.backlog <= BACKLOG_LENGTH) return;
    await within(clock, policy.idleMs, this.queue);
    const agent = this.agents.usable;
    const drained =
      agent &&
      clientOf(agent)
        .relay.drained()
        ?.then(() => true);
    if (drained && !(await within(clock, policy.idleMs, drained))) await agent.retire();
    this.backlog = 0;
  }

  /** The editor has left. What it had sent to a live agent goes first, and nothing is sent for it afterwards. */
  async close(how: "gently" | "now"): Promise<void> {
    await this.intake;
    this.editor.isPresent = false;
    for (const { prompt } of this.prompts.values()) prompt.cancel();
    await this.agents.close(how);
    await Promise.all([this.queue, ...[...this.prompts.values()].map(({ over }) => over)]);
  }

  private async take(raw: Message): Promise<void> {
    const { editor } = this;
    const agent = this.agents.usable;
    const relay = agent && clientOf(agent).relay;
    const isHeldUp = this.queued > 0 || Boolean(relay?.drained());
    this.backlog = isHeldUp ? this.backlog + JSON.stringify(raw).length : 0;
    const message = parseEditorMessage(raw);
    if (message === null) {
      if (!editor.calls.take(raw)) relay?.send(raw);
    } else if (editor.handshake === null) {
      if (message.type !== "initialize") return this.refuse(message, NOT_INITIALIZED);
      editor.handshake = { request: message, reply: null, isAnswered: false };
      this.enqueue(message, () => this.greet(message));
    } else if (message.type === "cancel-turn" || message.type === "cancel-request") {
      this.cancel(message);
    } else if (
      message.id !== undefined &&
      this.queued + this.prompts.size + (relay?.owed ?? 0) >= OPEN_REQUESTS
    ) {
      editor.reply(message.id, TOO_MANY);
    } else {
      const last = this.prompts.get(message.sessionId);
      if (message.type === "end-session") last?.prompt.cancel();
      // What is left of an answered prompt is bookkeeping in memory, which takes no time.
      if (last?.prompt.isAnswered) await this.briefly(last.over);
      await this.route(message);
    }
  }

  /** Waits for work that needs no I/O, and gives up on it if it turns out to. */
  private briefly(work: Promise<void>): Promise<void> {
    return within(this.context.clock, 0, work);
  }

  private async route(message: EditorMessage): Promise<void> {
    const session = this.editor.session(message.sessionId);
    const agent = this.queued === 0 ? this.agents.usable : null;
    const isReady = agent !== null && (!needsSession(message, session) || isOpenIn(agent, session));
    const content = this.contentToDeliver(message, session, agent);
    if (session !== undefined && content !== null) {
      const start = this.accept(message, content, session);
      // The next message is held up until this one is written, so that nothing overtakes it.
      return isReady ? this.briefly(start()) : this.enqueue(message, start);
    }
    if (!isReady || this.wouldOvertake(message, session) || !this.write(message))
      this.enqueue(message, () => this.writeWhenReady(message));
  }

  /** An earlier prompt of the session is between two attempts. */
  private wouldOvertake({ type }: EditorMessage, session: EditorSession | undefined): boolean {
    if (type !== "prompt" || session === undefined || !this.editor.isPresent) return false;
    const agent = this.agents.usable;
    const isOut = agent !== null && clientOf(agent).turnOf(session) !== undefined;
    return !isOut && this.prompts.get(session.id)?.prompt.isAnswered === false;
  }

  /** Null for a message that is only passed on. A prompt in mid-turn is the agent's to queue, merge or refuse. */
  private contentToDeliver(
    message: EditorMessage,
    session: EditorSession | undefined,
    agent: Agent | null,
  ): readonly Block[] | null {
    if (message.type !== "prompt" || session === undefined) return null;
    const isBusy = agent !== null && clientOf(agent).isBusy(session.agentId);
    return isBusy || this.prompts.get(session.id)?.prompt.isAnswered === false ? null : message.content;
  }

  /** From now on a cancel finds the prompt. Gives a function that starts it, and resolves when it has left. */
  private accept(
    request: EditorMessage,
    content: readonly Block[],
    session: EditorSession,
  ): () => Promise<void> {
    const { context, editor, agents, prompts } = this;
    const prompt = new EditorPrompt(request, content, { context, editor, agents, session });
    let start: () => void = () => {};
    const started = new Promise<void>((resolve) => {
      start = resolve;
    });
    const over = Promise.all([prompts.get(session.id)?.over, started])
      .then(() => prompt.run())
      .catch((error) => void (prompt.isAnswered || this.crashed(request.raw, error)))
      .finally(() => void (prompts.get(session.id)?.prompt === prompt && prompts.delete(session.id)));
    prompts.set(session.id, { prompt, over });
    return () => {
      start();
      return prompt.left;
    };
  }

  private cancel(message: EditorMessage<"cancel-turn" | "cancel-request">): void {
    const open =
      message.type === "cancel-turn"
        ? this.prompts.get(message.sessionId)
        : [...this.prompts.values()].find(({ prompt }) => prompt.request.id === message.requestId);
    open?.prompt.cancel();
    // An agent must obey `session/cancel`. It is free to ignore the other kind.
    if (message.type === "cancel-turn") void open?.prompt.enforceCancel();
    // It may be about a request that is still waiting. With no agent and no such request, there is nothing to end.
    if (this.queued > 0 && open?.prompt.isWritten !== true)
      this.enqueue(message, async () => void this.write(message));
    else this.write(message);
  }

  private enqueue(message: EditorMessage, work: () => Promise<void>): void {
    this.queued++;
    this.queue = this.queue
      .then(work)
      .catch((error) => this.crashed(message.raw, error))
      .finally(() => this.queued--);
  }

  private async greet(request: EditorMessage): Promise<void> {
    const { editor } = this;
    const supervision = await this.agents.current();
    await supervision.supervisor.ready();
    if (editor.handshake?.isAnswered) return;
    const error =
      editor.handshake?.reply?.error ?? errorFor(supervision.halt ?? NO_AGENT, "not-sent", [], undefined);
    editor.handshake = null;
    this.refuse(request, error);
  }

  /** Brings back the agent and the message's session first. */
  private async writeWhenReady(message: EditorMessage): Promise<void> {
    const { editor, agents } = this;
    if (editor.handshake === null) return this.refuse(message, NOT_INITIALIZED);
    const session = editor.session(message.sessionId);
    while (this.wouldOvertake(message, session)) await sleep(this.context.clock, REPAIR_POLL_MS);
    // The session may have been opened while this waited.
    const content = this.contentToDeliver(message, session, agents.usable);
    if (session !== undefined && content !== null) return this.accept(message, content, session)();
    if (this.closesAlone(message)) return;
    (message.type === "set-model" ? session : editor)?.setup.correct(message);
    const supervision = await agents.current();
    let failure: Failure | null = null;
    while (failure === null) {
      const agent = await supervision.supervisor.ready();
      if (agent === null) failure = supervision.halt ?? NO_AGENT;
      else if (needsSession(message, session) && !isOpenIn(agent, session))
        failure = await this.reopen(session, supervision);
      else if (this.write(message)) return;
      else await agent.retire();
    }
    const plain = { code: VERDICT_ERROR, message: sentence(failure.detail) };
    this.refuse(message, message.type === "prompt" ? errorFor(failure, "not-sent", [], undefined) : plain);
  }

  /** A prompt's own recovery may be loading the session, and two loads at once would mix their replays. */
  private async reopen(session: EditorSession, supervision: Supervision): Promise<Failure | null> {
    if (!this.prompts.get(session.id)?.prompt.isDelivering) return reopenSession(session, supervision);
    await sleep(this.context.clock, REPAIR_POLL_MS);
    return null;
  }

  /** A session that ended with its agent is closed here. The new agent has never heard of it, and would refuse. */
  private closesAlone({ id, method, sessionId }: EditorMessage): boolean {
    const session = method === "session/close" ? this.editor.session(sessionId) : undefined;
    const agent = this.agents.latest;
    if (session === undefined || id === undefined || this.prompts.has(sessionId)) return false;
    // An agent that we only connect to may have outlived its link.
    if (agent === null || agent.client.processTag === null) return false;
    if (agent.usable && agent.sessions.has(session.id)) return false;
    this.sessions.forget(session, agent);
    this.editor.reply(id, { result: {} });
    return true;
  }

  /** False if it could be neither written nor answered. */
  private write(message: EditorMessage): boolean {
    const { editor } = this;
    const agent = this.agents.usable;
    if (agent === null) return false;
    if (this.closesAlone(message)) return true;
    const session = editor.session(message.sessionId);
    if (session !== undefined && message.type === "prompt") {
      session.hasHistory = true;
      session.log.knowsHistory = false;
    }
    return clientOf(agent).relay.pass(message, (reply, isLost) => {
      if ("result" in reply) this.sessions.granted(agent, message, reply.result);
      // A prompt may have been sent right behind a change of gateway, and must not go again without it.
      const isKept = "result" in reply ? message.type !== "set-model" : isLost && setsRoute(message);
      if (isKept) editor.setup.remember(message);
      const needsVerdict =
        message.type === "prompt" && "error" in reply && metaIn(message.params) === undefined;
      editor.reply(message.id, needsVerdict ? { error: withVerdictOnly(reply.error) } : reply);
    });
  }

  private refuse({ id }: { readonly id?: unknown }, error: unknown): void {
    if (id !== undefined) this.editor.reply(id, { error });
  }

  private crashed(raw: Message, error: unknown): void {
    const isReply = typeof raw.method !== "string";
    this.context.warn(`failed on ${isReply ? "a reply" : raw.method}: ${error}`);
    if (!isReply) this.refuse(raw, { code: VERDICT_ERROR, message: `acp-retry failed: ${error}` });
  }
}

function needsSession(message: EditorMessage, session: EditorSession | undefined): session is EditorSession {
  return session !== undefined && !REOPENS_SESSION.includes(message.method) && message.type !== "end-session";
}
