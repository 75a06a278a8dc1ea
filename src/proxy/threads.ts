import { fieldsOf, sessionIdIn } from "../acp/extension.js";
import { ENDS_SESSION, OPENS_SESSION } from "../acp/methods.js";
import { AgentFault } from "../core/agent-client.js";
import type { Session } from "../core/model.js";
import { cancel } from "../core/orders.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "../delivery/agent.js";
import type { Context } from "../delivery/context.js";
import { findHome, prepare } from "../delivery/open-session.js";
import type { Message } from "../rpc/link.js";
import { connectionOf, type Spell } from "./agents.js";
import type { Caller, Thread } from "./caller.js";
import { SessionLog } from "./session-log.js";

/** Keeps up with the sessions that the caller opens, and with their modes and options. */
export class Threads {
  private readonly books = new Map<Thread, SessionLog>();

  constructor(
    private readonly context: Context,
    private readonly caller: Caller,
  ) {}

  booksOf(thread: Thread): SessionLog {
    return this.books.get(thread) as SessionLog;
  }

  isOpenIn(agent: Agent, thread: Thread): boolean {
    return agent.sessions.get(this.booksOf(thread).conversation.id)?.restored === true;
  }

  /** Takes in a request of the caller's that the agent has granted. */
  learn(agent: Agent, { method, params }: Message, result: unknown): void {
    const thread = this.caller.threads.get(sessionIdIn(params) ?? "");
    const { modeId, configId, value } = fieldsOf(params);
    if (OPENS_SESSION.includes(method)) this.opened(agent, method, params, result);
    if (thread === undefined) return;
    if (ENDS_SESSION.includes(method)) {
      agent.sessions.delete(this.booksOf(thread).conversation.id);
      this.caller.threads.delete(thread.id);
      this.books.delete(thread);
    } else if (method === "session/set_mode" && typeof modeId === "string") {
      this.change(thread, ({ settings }) => ({ settings: { ...settings, mode: modeId } }));
    } else if (
      method === "session/set_config_option" &&
      typeof configId === "string" &&
      (typeof value === "string" || typeof value === "boolean")
    ) {
      this.change(thread, ({ settings }) => ({
        settings: { ...settings, config: { ...settings.config, [configId]: value } },
      }));
    }
  }

  /** Any setting may be the one that makes the agent stop asking. */
  private change(thread: Thread, change: (session: Session) => Partial<Session>): void {
    this.booksOf(thread).changeSession((session) => ({
      ...session,
      ...change(session),
      modeChanged: true,
    }));
  }

  private opened(agent: Agent, method: unknown, given: unknown, result: unknown): void {
    const isNew = method === "session/new" || method === "session/fork";
    const id = isNew ? sessionIdIn(result) : sessionIdIn(given);
    if (id === undefined) return;
    const params = fieldsOf(given);
    const known = this.caller.threads.get(id);
    const isOld = method !== "session/new";
    const thread = known ?? { id, agentId: id, params, isOpaque: isOld, hasHistory: isOld, prompt: null };
    thread.params = params;
    if (known === undefined) {
      const cwd = typeof params.cwd === "string" ? params.cwd : "";
      const session = { id, cwd, settings: { config: {} }, finished: thread.isOpaque };
      this.books.set(thread, new SessionLog(this.context, session));
      this.caller.threads.set(id, thread);
    }
    agent.sessions.set(this.booksOf(thread).conversation.id, { id: thread.agentId, restored: true });
    connectionOf(agent).adopt(thread.agentId, result);
  }

  /** Brings the session back in the present agent, as for a prompt. Gives why not, if it cannot. */
  async reopen(thread: Thread, spell: Spell): Promise<Failure | null> {
    const books = this.booksOf(thread);
    const key = books.add([]);
    books.apply(key, cancel);
    const claimed = books.claim(key);
    try {
      const home = await findHome(claimed, spell.supervisor);
      if (home === null) return spell.halt ?? claimed.conversation.pauseReason;
      const session = await prepare(claimed, home, claimed.conversation.session?.cwd ?? "");
      books.changeSession(() => session);
      return null;
    } catch (error) {
      if (error instanceof AgentFault) return error.failure;
      throw error;
    } finally {
      books.finish(key);
    }
  }
}
