import { protocolIn, withParams } from "../acp/envelope.js";
import {
  ACCEPTED,
  EXTENSION,
  EXTENSION_VERSION,
  metaIn,
  RETIRING,
  sessionIdIn,
  VERDICT_ERROR,
  withMeta,
} from "../acp/extension.js";
import type { LiveTurn } from "../acp/live-turn.js";
import { CANCEL_REQUEST, REOPENS_SESSION } from "../acp/methods.js";
import type { Clock } from "../base/clock.js";
import { ACTION_RESULT, MODEL_RETRY, WITNESS } from "../core/actions.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { AgentLink, LinkListener, Message } from "../core/link.js";
import type { ProcessState, RunningCommand, StopOptions } from "../core/process-state.js";
import { Calls } from "../rpc/calls.js";
import { AgentRequests, type OpenTurns } from "./agent-requests.js";
import type { Editor, EditorSession, Handshake } from "./editor.js";
import type { EditorMessage } from "./editor-messages.js";
import { sentence } from "./failure.js";

/** What a relay needs to know of the client that delivery uses on the same link. */
export interface RelayTurns extends OpenTurns {
  turnIn(agentId: string | undefined): LiveTurn | undefined;
  /** We have stopped reading from the agent until `resumed`, so its silence is not its own. */
  paused(resumed: Promise<void>): void;
}

/** `isLost`: the link died first, and the reply is our own. */
export type OnReply = (reply: Message, isLost: boolean) => void;

/**
 * One link, shared by the editor and by our own delivery. To delivery it is the link itself. What delivery sends
 * is put in the editor's words, and what the agent says goes on to the editor, unless only delivery caused it.
 */
export class Relay implements AgentLink {
  /** The sessions that delivery is loading, by the agent's id. The editor has seen their history. */
  readonly loading = new Set<string | undefined>();
  readonly requests: AgentRequests;
  /** The session that delivery's next `session/new` replaces. */
  replacing: EditorSession | undefined;
  /** Set while we wait for the editor to catch up. */
  editorDrained: Promise<void> | null = null;
  private agentDrained: Promise<void> | null = null;
  private sawNews = false;
  /** How many of delivery's own calls are open, apart from prompts. */
  private ownCalls = 0;
  private readonly link: AgentLink;
  private readonly calls = new Calls((message) => this.link.send(message));
  /** The editor's own requests that are open. */
  private readonly passing = new Set<OnReply>();

  constructor(
    private readonly editor: Editor,
    openLink: (listener: LinkListener) => AgentLink,
    private readonly delivery: LinkListener,
    private readonly turns: RelayTurns,
    clock: Clock,
  ) {
    this.requests = new AgentRequests(editor, turns, (message) => void this.link.send(message), clock);
    this.link = openLink({
      message: (message: Message, text?: string) => {
        this.fromAgent(message, text);
        this.keepPace();
      },
      noise: (text) => delivery.noise(text),
      down: (end) => {
        this.requests.withdrawAll();
        const error = { code: VERDICT_ERROR, message: sentence(`${end.detail} before it answered`) };
        for (const fail of [...this.passing]) fail({ error }, true);
        delivery.down(end);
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

  commandsSince(since: number): Promise<RunningCommand[]> {
    return this.link.commandsSince(since);
  }

  stopCommands(commands: readonly RunningCommand[]): Promise<ProcessState> {
    return this.link.stopCommands(commands);
  }

  pause(): void {
    this.link.pause();
  }

  resume(): void {
    this.link.resume();
  }

  drained(): Promise<void> | null {
    this.agentDrained ??=
      this.link.drained()?.then(() => {
        this.agentDrained = null;
      }) ?? null;
    return this.agentDrained;
  }

  async stop(options: StopOptions): Promise<ProcessState> {
    const [processState, terminalsEnded] = await Promise.all([
      this.link.stop(options),
      this.requests.endTerminals(options),
    ]);
    return processState === "stopped" && !terminalsEnded ? "unknown" : processState;
  }

  /** How many of the editor's own requests the agent has yet to answer. */
  get owed(): number {
    return this.passing.size;
  }

  /** Delivery is handling an update that the editor has not had. */
  noteNews(): void {
    this.sawNews = true;
  }

  /** Passes on a request or a notification of the editor's. False if nothing was written. */
  pass(message: EditorMessage, onReply: OnReply): boolean {
    if (message.type === "cancel-request") {
      const requestId = this.calls.idOf(this.editor, message.requestId) ?? message.requestId;
      return this.link.send(withParams(message, { requestId }));
    }
    const renamed = this.editor.toAgent(message.raw);
    if (message.id === undefined) return this.link.send(renamed);
    const once: OnReply = (reply, isLost) => void (this.passing.delete(once) && onReply(reply, isLost));
    const sent = this.calls.make(renamed, this.editor, (reply) => once(reply, false));
    if (sent) this.passing.add(once);
    return sent;
  }

  /** From delivery. */
  send(message: Message): boolean {
    const { id, ...request } = message;
    if (id === undefined || typeof request.method !== "string") return this.link.send(message);
    const answer = (reply: Message): void => this.delivery.message({ ...reply, id });
    return request.method === "session/prompt"
      ? this.sendPrompt(request, answer)
      : this.call(request, answer);
  }

  private sendPrompt(ours: Message, answer: (reply: Message) => void): boolean {
    const agentId = sessionIdIn(ours.params);
    const session = this.editor.sessionOfAgent(agentId);
    const prompt = session?.prompt;
    const request = prompt?.requestWith(fieldsOf(ours.params)) ?? ours;
    const sent = this.calls.make(request, this.editor, (reply) => {
      const turn = this.turns.turnIn(agentId);
      answer(reply);
      // After our deadline or a stop, the agent's answer is not the turn's true end.
      if (turn?.listener.isSpoiled === false || !("result" in reply))
        prompt?.replied(reply, turn?.isOver === true);
    });
    if (sent && session && prompt) {
      session.hasHistory = true;
      prompt.written();
    }
    return sent;
  }

  private call(ours: Message, answer: (reply: Message) => void): boolean {
    const { editor } = this;
    const { method, params } = ours;
    const handshake = method === "initialize" ? editor.handshake : null;
    const replaced = method === "session/new" ? this.replacing : undefined;
    const reopened = REOPENS_SESSION.includes(method)
      ? editor.sessionOfAgent(sessionIdIn(params))
      : undefined;
    const opened = replaced ?? reopened;
    const request = handshake ? withExtension(handshake) : opened ? asOpenedBefore(ours, opened) : ours;
    const sent = this.calls.make(request, request.id === undefined ? this : editor, (reply) => {
      this.ownCalls--;
      const newId = sessionIdIn(reply.result);
      if (replaced !== undefined && newId !== undefined) editor.move(replaced, newId);
      if (handshake?.isAnswered === false) this.greeted(handshake, reply);
      answer(reply);
    });
    if (sent) this.ownCalls++;
    this.link.resume();
    return sent;
  }

  private greeted(handshake: Handshake, reply: Message): void {
    const { editor } = this;
    handshake.reply = reply;
    handshake.isAnswered = "result" in reply;
    if (handshake.isAnswered)
      editor.reply(handshake.request.id, {
        ...reply,
        result: editor.adaptGreeting(withoutActions(reply.result)),
      });
  }

  /**
   * Stops reading from the agent while the editor is behind. Not during a call or a load of our own, which have
   * deadlines: a replay that we held up would look as if it had ended, and a prompt missing from it as safe.
   */
  private keepPace(): void {
    const drained = this.editor.drained();
    if (drained === null || this.ownCalls > 0 || this.loading.size > 0) return;
    this.link.pause();
    if (this.editorDrained !== null) return;
    this.editorDrained = drained.then(() => {
      this.editorDrained = null;
      this.link.resume();
    });
    this.turns.paused(this.editorDrained);
  }

  private fromAgent(message: Message, text: string | undefined): void {
    const { id, method } = message;
    if (typeof method !== "string") {
      if (!this.calls.take(message)) this.editor.send(message);
    } else if (id !== undefined) {
      this.requests.take(message, this.open);
    } else if (method === CANCEL_REQUEST) {
      this.requests.cancel(message);
    } else if (this.takeNotification(message)) {
      const shown = this.editor.fromAgent(message);
      this.editor.send(shown, shown === message ? text : undefined);
    }
  }

  /** Gives the notification to delivery, and says whether the editor is to see it too. */
  private takeNotification(message: Message): boolean {
    const { method, params } = message;
    const agentId = sessionIdIn(params);
    const session = this.editor.sessionOfAgent(agentId);
    // A sub-agent's first message is the best moment to tell whose it is.
    const owners = session === undefined ? this.turns.ownersOf(params) : [session];
    const update = fieldsOf(fieldsOf(params).update);
    const prompt = session?.prompt;
    const turn = prompt ? this.turns.turnIn(agentId) : undefined;
    this.sawNews = false;
    this.delivery.message(message);
    if (method === ACTION_RESULT || method === MODEL_RETRY || method === WITNESS) return false;
    if (method === RETIRING) return false;
    if (method !== "session/update") return method !== ACCEPTED || turn === undefined;
    if (this.loading.has(agentId)) return false;
    if (owners.length === 1) owners[0]?.prompt?.shownCalls.note(session?.id ?? agentId ?? "", update);
    if (!prompt) return true;
    // A dying agent's last words can come after we have given up its turn. On v2 they would end the editor's.
    if (turn === undefined) return prompt.isAnswered || update.state !== "idle";
    if (turn.isOver && turn.listener.isSpoiled) return false;
    return prompt.shows(update, this.sawNews, turn.isOver);
  }
}

/** The editor's `initialize`, with the extension offered. */
function withExtension({ request: { raw, params, protocol }, isAnswered }: Handshake): Message {
  const { id, ...request } = raw;
  const field = protocol === 2 ? "capabilities" : "clientCapabilities";
  const capabilities = withMeta(params[field], { version: EXTENSION_VERSION });
  return { ...request, ...(!isAnswered && { id }), params: { ...params, [field]: capabilities } };
}

/** We answer at the action boundary, so the editor is not promised its messages. */
function withoutActions(result: unknown): unknown {
  const field = protocolIn(result) === 2 ? "capabilities" : "agentCapabilities";
  const capabilities = fieldsOf(fieldsOf(result)[field]);
  const { actions, provesActions: _, ...kept } = fieldsOf(metaIn(capabilities));
  if (actions === undefined) return result;
  const { [EXTENSION]: __, ...others } = fieldsOf(capabilities._meta);
  const _meta = kept.ledgerId === undefined ? others : { ...others, [EXTENSION]: kept };
  return { ...fieldsOf(result), [field]: { ...capabilities, _meta } };
}

/** Our request to open a session, with the MCP servers and all else that the editor had opened it with. */
function asOpenedBefore(request: Message, session: EditorSession): Message {
  const { sessionId: _, replayFrom: __, cursorId: ___, ...theirs } = session.params;
  const { mcpServers, _meta, ...ours } = fieldsOf(request.params);
  const params: Fields = { mcpServers, ...theirs, ...ours };
  const meta = metaIn(request.params);
  return { ...request, params: meta === undefined ? params : withMeta(params, fieldsOf(meta)) };
}
