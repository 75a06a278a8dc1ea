import { EXTENSION_VERSION, type Fields, fieldsOf, sessionIdIn, withMeta } from "../acp/extension.js";
import { ENDS_SESSION, OPENS_SESSION } from "../acp/methods.js";
import { LATE_QUIET_MS } from "../acp/replay-reader.js";
import { roleOf } from "../acp/updates.js";
import { isBusyAfter } from "../acp/v2-turn.js";
import { Calls } from "../rpc/calls.js";
import type { Message } from "../rpc/link.js";
import { INTERNAL_ERROR } from "../rpc/peer.js";
import type { ClientEnd } from "./client-end.js";
import type { HostedTurn } from "./hosted-turn.js";

const GONE: Message = { error: { code: INTERNAL_ERROR, message: "The agent ended before it answered" } };

/** The version that an `initialize`, or the answer to one, names. */
export function protocolIn(holder: unknown): 1 | 2 {
  const { protocolVersion } = fieldsOf(holder);
  return typeof protocolVersion === "number" && protocolVersion >= 2 ? 2 : 1;
}

/** What the ledger knows of one session in its agent. */
export interface SessionView {
  /** The agent's result when it opened the session. Null while it is not open. */
  opened: Fields | null;
  /** Who gets the messages that belong to no keyed turn. Null while it is being loaded for nobody. */
  client: ClientEnd | null;
  turn: HostedTurn | null;
  unkeyedPrompts: number;
  /** On v2, whether it has foreground work. */
  busy: boolean;
  /** Until this time, the replay of its last load may go on. Some agents replay after their response. */
  replaysUntil: number;
}

/** Whoever loaded the session waits for the end of its replay before a prompt, so a turn shows that it is over. */
export function mayBeReplaying(view: SessionView): boolean {
  return view.turn === null && view.unkeyedPrompts === 0 && performance.now() < view.replaysUntil;
}

function expectReplay(view: SessionView): void {
  view.replaysUntil = performance.now() + LATE_QUIET_MS;
}

/** The agent behind a ledger: its open requests, what it said in `initialize`, and its sessions. */
export class AgentEnd {
  readonly calls: Calls;
  private greeting: Fields = {};
  private readonly sessions = new Map<string, SessionView>();
  private readonly parents = new Map<string, string>();
  private waiting: Set<(reply: Message) => void> | null = new Set();

  constructor(readonly send: (message: Message) => void) {
    this.calls = new Calls(send);
  }

  get isV2(): boolean {
    return protocolIn(this.greeting) === 2;
  }

  /** How a session can be opened again, if it can. */
  get reopenMethod(): string | null {
    const { loadSession, sessionCapabilities } = fieldsOf(this.greeting.agentCapabilities);
    if (this.isV2 || fieldsOf(sessionCapabilities).resume) return "session/resume";
    return loadSession === true ? "session/load" : null;
  }

  /** `onReply` runs before any later message of the agent's is handled. */
  call(request: Message, origin: unknown = null, onReply?: (reply: Message) => void): Promise<Message> {
    const { waiting } = this;
    if (waiting === null) return Promise.resolve(GONE);
    return new Promise((resolve) => {
      waiting.add(resolve);
      this.calls.make(request, origin, (reply) => {
        waiting.delete(resolve);
        onReply?.(reply);
        resolve(reply);
      });
    });
  }

  /** Fails each `call`, open or yet to come. Whatever waited for an agent that has ended would wait for good. */
  hangUp(): void {
    for (const resolve of this.waiting ?? []) resolve(GONE);
    this.waiting = null;
  }

  /** Takes in the reply to `initialize`, and gives it with the extension's capability added. */
  greeted(reply: Message, ledgerId: string): Message {
    if (reply.result === undefined || reply.result === null) return reply;
    this.greeting = fieldsOf(reply.result);
    const field = this.isV2 ? "capabilities" : "agentCapabilities";
    const capabilities = withMeta(this.greeting[field], { version: EXTENSION_VERSION, ledgerId });
    return { ...reply, result: { ...this.greeting, [field]: capabilities } };
  }

  session(id: string): SessionView {
    const view = this.sessions.get(id) ?? {
      opened: null,
      client: null,
      turn: null,
      unkeyedPrompts: 0,
      busy: false,
      replaysUntil: 0,
    };
    this.sessions.set(id, view);
    return view;
  }

  /** The session that a message is about. A sub-agent's messages belong to its parent. */
  find(params: unknown): SessionView | undefined {
    const id = sessionIdIn(params) ?? "";
    return this.sessions.get(this.parents.get(id) ?? id);
  }

  /** Keeps up with a `session/update`. */
  follow(params: unknown): void {
    const id = sessionIdIn(params) ?? "";
    const update = fieldsOf(fieldsOf(params).update);
    const view = this.sessions.get(id);
    if (view !== undefined) {
      view.busy = isBusyAfter(update, view.busy);
      if (mayBeReplaying(view) && roleOf(String(update.sessionUpdate)) !== null) expectReplay(view);
    }
    const child = update.sessionUpdate === "subagent_update" ? sessionIdIn(update) : undefined;
    if (child !== undefined && !this.sessions.has(child)) this.parents.set(child, this.parents.get(id) ?? id);
  }

  /** Keeps up with the agent's reply to a client's request. */
  learn({ method, params }: Message, { result }: Message, client: ClientEnd | null): void {
    const opens = OPENS_SESSION.includes(method);
    const id = (opens ? sessionIdIn(result) : undefined) ?? sessionIdIn(params);
    if (id === undefined) return;
    const view = this.session(id);
    if (opens && result !== undefined) Object.assign(view, { opened: fieldsOf(result), client });
    const replays = method === "session/load" || fieldsOf(params).replayFrom !== undefined;
    if (replays && result !== undefined) expectReplay(view);
    if (ENDS_SESSION.includes(method)) view.opened = null;
    this.tidy(id);
  }

  /** Forgets a session that is not open and not in use, so that a client cannot fill memory with ids. */
  tidy(id: string): void {
    const view = this.sessions.get(id);
    if (view === undefined || view.opened !== null || view.turn !== null || view.unkeyedPrompts > 0) return;
    this.sessions.delete(id);
    for (const [child, parent] of this.parents) if (parent === id) this.parents.delete(child);
  }
}
