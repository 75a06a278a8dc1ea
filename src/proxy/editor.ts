import { protocolIn } from "../acp/envelope.js";
import { sessionIdIn } from "../acp/extension.js";
import type { ToolCalls } from "../acp/tool-calls.js";
import type { Request } from "../core/agent-client.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Message } from "../core/link.js";
import type { Failure } from "../core/verdicts.js";
import { Calls } from "../rpc/calls.js";
import type { EditorMessage } from "./editor-messages.js";
import type { SessionLog } from "./session-log.js";
import { SetupRequests } from "./setup-requests.js";
import type { ShownCalls } from "./shown-calls.js";

const FORGOTTEN =
  "The agent was restarted and could not load this thread. It has forgotten what came before.";

/** The way from the proxy to its editor. */
export interface EditorOutput {
  /** `text` is the message as the agent wrote it, if it is unchanged. It saves serialising it again. */
  write(message: Message, text?: string): void;
  /** Null if there is room for more. Otherwise it resolves once the editor has caught up. */
  drained(): Promise<void> | null;
}

/** A session that the editor has opened. It outlives the agent that it was opened in. */
export interface EditorSession {
  /** The editor's id for it, which is also the name of its conversation. */
  readonly id: string;
  /** The agent's id for it. The two differ once the session has been replaced. */
  agentId: string;
  /** How the editor opened it: its folder, its MCP servers and the rest. */
  params: Fields;
  readonly log: SessionLog;
  readonly setup: SetupRequests;
  /** The agent has been sent something in it. */
  hasHistory: boolean;
  prompt: RelayedPrompt | null;
}

/** A prompt of the editor's that we deliver, as the relay sees it. */
export interface RelayedPrompt {
  readonly isFollowUp: boolean;
  readonly isCancelled: boolean;
  readonly isAnswered: boolean;
  readonly isWritten: boolean;
  readonly shownCalls: ShownCalls;
  /** Those of its last attempt. A request that comes after the attempt may name one by its id alone. */
  tools: ToolCalls | null;
  /** The request to write for this attempt: the editor's own, with our parameters added. */
  requestWith(ours: Fields): Message;
  written(): void;
  /** Its agent has died, or its link has. */
  interrupted(failure: Failure): void;
  /** True, once, for a request that the user has chosen to run again. */
  takeRerun(request: Request): boolean;
  /** `isEnd`, here and below: on v2, the turn is over with this message. */
  replied(reply: Message, isEnd: boolean): void;
  /** Whether an update of its session may be shown. */
  shows(update: Fields, isNews: boolean, isEnd: boolean): boolean;
}

export interface Handshake {
  readonly request: EditorMessage<"initialize">;
  /** The agent's latest answer. It is final once the editor has had it. */
  reply: Message | null;
  isAnswered: boolean;
}

/** The client whom a proxy serves, and what it has told the agent so far. */
export class Editor {
  /** The agent's requests that it has yet to answer. One from a dead agent keeps its id taken. */
  readonly calls = new Calls((message) => this.send(message));
  readonly setup = new SetupRequests();
  handshake: Handshake | null = null;
  isPresent = true;
  private readonly byId = new Map<string | undefined, EditorSession>();
  /** Only the sessions that have been replaced. */
  private readonly byAgentId = new Map<string | undefined, EditorSession>();

  constructor(
    private readonly output: EditorOutput,
    /** Gives the result of `initialize` as the editor is to see it. */
    readonly adaptGreeting: (result: unknown) => unknown = (result) => result,
  ) {}

  /** Whether it and the agent have agreed on v2. */
  get isV2(): boolean {
    return protocolIn(this.handshake?.reply?.result) === 2;
  }

  send(message: Message, text?: string): void {
    if (this.isPresent) this.output.write(message, text);
  }

  drained(): Promise<void> | null {
    return this.isPresent ? this.output.drained() : null;
  }

  reply(id: unknown, reply: Message): void {
    this.send({ ...reply, jsonrpc: "2.0", id });
  }

  ask(method: string, params: Fields): Promise<Message> {
    return new Promise((resolve) => void this.calls.make({ method, params }, this, resolve));
  }

  /** Sends an update of our own, in the agent's place. */
  update(sessionId: string, update: Fields): void {
    this.send({ jsonrpc: "2.0", method: "session/update", params: { sessionId, update } });
  }

  /** Says something in the thread, as a paragraph of its own. */
  say(session: EditorSession, sentences: string, messageId: string): void {
    const content = { type: "text", text: `\n\n[acp-retry] ${sentences}\n\n` };
    this.update(session.id, { sessionUpdate: "agent_message_chunk", messageId, content });
  }

  get sessions(): Iterable<EditorSession> {
    return this.byId.values();
  }

  session(id: string | undefined): EditorSession | undefined {
    return this.byId.get(id);
  }

  sessionOfAgent(agentId: string | undefined): EditorSession | undefined {
    return this.byAgentId.get(agentId) ?? this.byId.get(agentId);
  }

  add(session: EditorSession): void {
    this.byId.set(session.id, session);
  }

  remove(session: EditorSession): void {
    this.byId.delete(session.id);
    this.byAgentId.delete(session.agentId);
  }

  /** The editor's session goes on in a new one of the agent's. */
  move(session: EditorSession, agentId: string): void {
    if (session.hasHistory) this.say(session, FORGOTTEN, agentId);
    session.hasHistory = false;
    this.byAgentId.delete(session.agentId);
    session.agentId = agentId;
    if (agentId !== session.id) this.byAgentId.set(agentId, session);
  }

  /** The message, with the agent's id for its session. */
  toAgent(message: Message): Message {
    return renamed(message, this.session(sessionIdIn(message.params))?.agentId);
  }

  /** The message, with the editor's id for its session. */
  fromAgent(message: Message): Message {
    if (this.byAgentId.size === 0) return message;
    return renamed(message, this.sessionOfAgent(sessionIdIn(message.params))?.id);
  }
}

function renamed(message: Message, sessionId: string | undefined): Message {
  if (sessionId === undefined || sessionId === sessionIdIn(message.params)) return message;
  return { ...message, params: { ...fieldsOf(message.params), sessionId } };
}
