import { type Fields, fieldsOf, sessionIdIn } from "../acp/extension.js";
import { Calls } from "../rpc/calls.js";
import type { Message } from "../rpc/link.js";

const FORGOTTEN =
  "[acp-retry] The agent was restarted and could not load this thread. It has forgotten what came before.";

/** What must be said again to each new agent, as far as a relay needs to know it. */
export interface Thread {
  /** The caller's id for the session, which is also the name of its conversation. */
  readonly id: string;
  /** The agent's. They differ once the session has been replaced. */
  agentId: string;
  /** How the caller opened it: its folder, its MCP servers and the rest. */
  params: Fields;
  /** It has history that we did not send, so nothing can be matched in its replay. */
  isOpaque: boolean;
  /** The agent has been sent something in it. */
  hasHistory: boolean;
  prompt: OwnPrompt | null;
}

/** A prompt of the caller's that we deliver, as a relay sees it. */
export interface OwnPrompt {
  readonly isFollowUp: boolean;
  readonly isCancelled: boolean;
  /** The request to write for this attempt: the caller's own, with our part added. */
  dress(ours: Fields): Message;
  written(): void;
  /** `isEnd`, here and below: on v2, the turn is over with this message. */
  replied(reply: Message, isEnd: boolean): void;
  /** Whether an update of its session may be shown. */
  shows(update: Fields, isNews: boolean, isEnd: boolean): boolean;
}

/** The client whom a proxy serves, and what it has told the agent so far. */
export class Caller {
  /** The agent's requests that it has yet to answer. One from a dead agent keeps its id taken. */
  readonly calls = new Calls((message) => this.send(message));
  readonly threads = new Map<string, Thread>();
  /** Its `initialize`, and the latest answer to that. */
  greeting: { readonly request: Message; reply: Message | null; answered: boolean } | null = null;
  login: Message | null = null;
  present = true;
  /** Sessions that have been replaced, by the agent's id. */
  private readonly aliases = new Map<string, Thread>();

  constructor(private readonly write: (message: Message) => void) {}

  send(message: Message): void {
    if (this.present) this.write(message);
  }

  reply(id: unknown, reply: Message): void {
    this.send({ ...reply, jsonrpc: "2.0", id });
  }

  ask(method: string, params: Fields): Promise<Message> {
    return new Promise((resolve) => void this.calls.make({ method, params }, this, resolve));
  }

  /** Says something in the thread, in the agent's place. */
  private tell(thread: Thread, text: string, messageId: string): void {
    const update = {
      sessionUpdate: "agent_message_chunk",
      messageId,
      content: { type: "text", text: `${text}\n\n` },
    };
    this.send({ jsonrpc: "2.0", method: "session/update", params: { sessionId: thread.id, update } });
  }

  threadOfAgent(params: unknown): Thread | undefined {
    const id = sessionIdIn(params) ?? "";
    return this.aliases.get(id) ?? this.threads.get(id);
  }

  /** The thread goes on in a new session. */
  move(thread: Thread, agentId: string): void {
    if (thread.hasHistory) this.tell(thread, FORGOTTEN, agentId);
    thread.hasHistory = false;
    this.aliases.delete(thread.agentId);
    thread.agentId = agentId;
    if (agentId !== thread.id) this.aliases.set(agentId, thread);
  }

  /** The message with the agent's id for its session, or with the caller's. */
  toAgent(message: Message): Message {
    return renamed(message, this.threads.get(sessionIdIn(message.params) ?? "")?.agentId);
  }

  fromAgent(message: Message): Message {
    return this.aliases.size === 0 ? message : renamed(message, this.threadOfAgent(message.params)?.id);
  }
}

function renamed(message: Message, sessionId: string | undefined): Message {
  if (sessionId === undefined || sessionId === sessionIdIn(message.params)) return message;
  return { ...message, params: { ...fieldsOf(message.params), sessionId } };
}
