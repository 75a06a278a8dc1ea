// Stands between a known agent and its client, and makes the agent one that speaks the action boundary.
// It follows the sessions and turns in the messages that pass, and hands what concerns actions to a watcher.

import { freedomsOf } from "../agents/gemini.js";
import type { Environment, Kit, McpServer, Profile } from "../agents/profile.js";
import { listOf } from "../agents/tool-uses.js";
import { attempt } from "../base/attempt.js";
import { messageOf } from "../core/errors.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Message } from "../core/link.js";
import { INTERNAL_ERROR } from "../rpc/peer.js";
import { Calls, type Client, type Session } from "./calls.js";
import { GeminiWatcher } from "./gemini-watcher.js";
import { HookWatcher } from "./hook-watcher.js";
import type { Question } from "./questions.js";
import { newTurn, Sessions } from "./sessions.js";
import { UNKEPT, type Watcher } from "./watcher.js";

const OPENS_SESSION = new Set<unknown>(["session/new", "session/load", "session/resume", "session/fork"]);

export interface Launch {
  readonly profile: Profile;
  readonly spool: string;
  readonly kit: Kit;
  readonly args: readonly string[];
  readonly env: Environment;
}

/** The two ends, for messages that the witness holds back or makes itself. */
export interface Ends extends Client {
  toAgent(message: Message): boolean;
  toClient(message: Message): void;
}

export class Witness {
  readonly calls: Calls;
  readonly #launch: Launch;
  readonly #ends: Ends;
  readonly #sessions = new Sessions();
  readonly #watcher: Watcher;
  /** What to do with the agent's response to each request that concerns us, before the client gets it. */
  readonly #awaited = new Map<unknown, (response: Message) => void>();
  readonly #permissions = new Map<unknown, { session: Session; params: Fields }>();
  /** A relay is named before its session has an id. */
  readonly #relays = new Map<string, { server: string; relayed: Set<string>; session?: Session }>();
  #relaysMade = 0;
  #clientWrites = false;

  constructor(launch: Launch, ends: Ends) {
    const { profile, spool, args, env } = launch;
    this.#launch = launch;
    this.#ends = ends;
    this.calls = new Calls(spool, ends);
    this.#watcher = profile.hooks
      ? new HookWatcher(profile.hooks, this.#sessions, this.calls, ends, env)
      : new GeminiWatcher((cwd) => freedomsOf(args, env, cwd), this.#sessions, this.calls);
  }

  /** As `Link.send`. */
  fromClient(message: Message): boolean {
    const { id, method } = message;
    const params = fieldsOf(message.params);
    if (method === undefined && this.#permissions.has(id)) return this.#permissionAnswered(message);
    if (OPENS_SESSION.has(method)) return this.#ends.toAgent({ ...message, params: this.#opening(message) });
    if (method === "initialize") {
      this.#clientWrites = fieldsOf(fieldsOf(params.clientCapabilities).fs).writeTextFile === true;
      return this.#ends.toAgent({ ...message, params: this.#watcher.initialize?.(params) ?? params });
    }
    const session = this.#sessions.find(params.sessionId);
    // First, so that the spool knows of the turn if we die as the prompt leaves.
    if (session && method === "session/prompt") this.#prompted(session, id);
    const isSent = this.#ends.toAgent(message);
    if (session === undefined || !isSent) return isSent;
    const mode = method === "session/set_mode" ? params.modeId : params.configId === "mode" && params.value;
    if (typeof mode === "string")
      this.#awaited.set(id, ({ error }) => error ?? this.#watcher.modeChanged?.(session, mode));
    if (method === "session/cancel" && session.turn.state === "open") this.calls.cancel(session.turn);
    if (method === "session/close") this.#closed(session);
    if (method === "session/delete" || method === "session/archive")
      this.#awaited.set(id, ({ error }) => error ?? this.#closed(session));
    return true;
  }

  /** Takes in a message of the agent's. False if the witness answers it, or passes it on later. */
  passes(message: Message): boolean {
    const { id, method } = message;
    const params = fieldsOf(message.params);
    const session = this.#sessions.find(params.sessionId);
    if (method === undefined) {
      this.#awaited.get(id)?.(message);
      this.#awaited.delete(id);
    }
    if (session && method === "session/update") this.#updated(session, params);
    if (session && method === "session/request_permission") this.#permissionAsked(session, message);
    else if (session && method === "fs/write_text_file" && this.#watcher.write)
      void this.#write(session, message);
    else return true;
    return false;
  }

  /** Answers a hook, a shell or a relay. It never rejects. */
  async answer({ name, fields: [asker, first = "", second = "", third = ""] }: Question): Promise<string> {
    const { hooks } = this.#launch.profile;
    try {
      if (asker === "hook") return (await this.#watcher.hook?.(first)) ?? "";
      if (asker === "start") {
        const session = this.#sessions.find(first);
        return await this.#watcher.shell({ session, cwd: second, text: third, lifeline: name });
      }
      const { server = "", relayed, session } = this.#relays.get(first) ?? {};
      if (asker === "relay") {
        relayed?.add(server);
        return "";
      }
      if (asker !== "mcp") throw new Error("it is too large, or could not be read");
      const { name: tool, arguments: args = {} } = fieldsOf(JSON.parse(third));
      if (session === undefined) return UNKEPT;
      return await this.#watcher.mcp({ session, server, tool: String(tool), args, lifeline: second });
    } catch (error) {
      const message = `Not run: acp-retry could not record this action (${messageOf(error)}).`;
      return hooks && asker !== "start" && asker !== "mcp" ? hooks.refusal(message) : `refuse\n${message}`;
    }
  }

  /** Gives the request's params with our hooks and relays in them. */
  #opening({ id, method, params: given }: Message): Fields {
    const { profile, kit } = this.#launch;
    const params = { ...fieldsOf(given) };
    const cwd = String(params.cwd);
    const known = method === "session/fork" ? undefined : this.#sessions.find(params.sessionId);
    const relays: string[] = [];
    const running = known?.relayed ?? new Set<string>();
    const relayed = (server: Fields): Fields => {
      if (kit.keepers === null || typeof server.command !== "string") return server;
      // An agent may keep the servers of a session that is open, if they are given as they were.
      const [kept] =
        [...this.#relays].find(
          ([, each]) => known && each.session === known && each.server === server.name,
        ) ?? [];
      const relay = kept ?? String(++this.#relaysMade);
      relays.push(relay);
      if (kept === undefined) this.#relays.set(relay, { server: String(server.name), relayed: running });
      const whole = { args: [], env: [], ...server } as unknown as McpServer;
      return { ...profile.relayed(kit.keepers, whole, relay) };
    };
    if (Array.isArray(params.mcpServers)) params.mcpServers = params.mcpServers.map(fieldsOf).map(relayed);
    // If the client's own settings cannot be read, the agent says so, and no hook proves itself live.
    const meta = attempt(() => profile.sessionMeta?.(kit, fieldsOf(params._meta), cwd));
    if (meta !== undefined) params._meta = meta;

    this.#awaited.set(id, ({ result, error }) => {
      if (error !== undefined) return;
      const { sessionId = params.sessionId, modes } = fieldsOf(result);
      const session = this.#sessions.add(String(sessionId), cwd, running);
      for (const relay of relays) Object.assign(this.#relays.get(relay) ?? {}, { session });
      this.#watcher.modeChanged?.(session, String(fieldsOf(modes).currentModeId));
    });
    return params;
  }

  #prompted(session: Session, id: unknown): void {
    const previous = session.turn;
    const turn = newTurn("open");
    this.calls.retire(previous);
    session.turn = turn;
    this.#watcher.prompted(session, previous);
    this.#awaited.set(id, ({ result, error }) => {
      // On v2 the response only says that the prompt was taken.
      if (error !== undefined || "stopReason" in fieldsOf(result)) this.#ended(turn, error !== undefined);
    });
  }

  #ended(turn: Session["turn"], failed: boolean): void {
    if (turn.state === "open") turn.state = failed ? "failed" : "ended";
    this.calls.catchUp(turn);
  }

  #closed(session: Session): void {
    this.#sessions.remove(session);
    this.#watcher.closed?.(session);
    for (const [name, relay] of this.#relays) if (relay.session === session) this.#relays.delete(name);
  }

  #updated(session: Session, params: Fields): void {
    const update = fieldsOf(params.update);
    const { sessionUpdate: type } = update;
    if (type === "tool_call" || type === "tool_call_update") {
      // Before the first prompt, and after a turn's end, a call that we do not know is history being replayed.
      const isLive =
        session.turn.state === "open" || update.status === "completed" || update.status === "failed";
      if (isLive) this.#watcher.toolCall(session, update);
    } else if (type === "subagent_update") this.#sessions.addChild(String(update.sessionId), session);
    else if (params.sessionId !== session.id) return;
    else if (type === "current_mode_update")
      this.#watcher.modeChanged?.(session, String(update.currentModeId));
    else if (type === "state_update" && update.state === "idle" && update.stopReason !== undefined)
      this.#ended(session.turn, update.stopReason === "error");
  }

  #permissionAsked(session: Session, message: Message): void {
    const params = fieldsOf(message.params);
    const pass = (): void => {
      this.#permissions.set(message.id, { session, params });
      this.#ends.toClient(message);
    };
    const objection = this.#watcher.permissionAsked(session, toolCallIn(params));
    if (objection === null) pass();
    else void objection.then((why) => (why === null ? pass() : this.#ends.toAgent(refusal(message.id, why))));
  }

  #permissionAnswered(response: Message): boolean {
    const asked = this.#permissions.get(response.id);
    if (asked === undefined) return false;
    this.#permissions.delete(response.id);
    const { session, params } = asked;
    const { optionId } = fieldsOf(fieldsOf(response.result).outcome);
    const chosen = listOf(params.options).find((option) => fieldsOf(option).optionId === optionId);
    const id = String(toolCallIn(params).toolCallId);
    const objection = this.#watcher.permissionAnswered(
      session,
      id,
      fieldsOf(chosen).kind as string | undefined,
    );
    if (objection === null) return this.#ends.toAgent(response);
    void objection.then((why) => this.#ends.toAgent(why === null ? response : refusal(response.id, why)));
    return true;
  }

  async #write(session: Session, { id, method, params }: Message): Promise<void> {
    const { path, content } = fieldsOf(params);
    const forward = async (): Promise<void> => {
      if ((await this.#ends.request(String(method), fieldsOf(params))) === undefined)
        throw new Error(`the client did not write ${path}`);
    };
    try {
      if (typeof path !== "string" || typeof content !== "string") throw new Error("Invalid params");
      await this.#watcher.write?.(session, path, content, this.#clientWrites ? forward : null);
      this.#ends.toAgent({ jsonrpc: "2.0", id, result: {} });
    } catch (error) {
      this.#ends.toAgent({ jsonrpc: "2.0", id, error: { code: INTERNAL_ERROR, message: messageOf(error) } });
    }
  }
}

/** v2 puts the call under `subject`. */
function toolCallIn({ toolCall, subject }: Fields): Fields {
  return fieldsOf(toolCall ?? fieldsOf(subject).toolCall ?? subject);
}

/**
 * Answers Gemini's permission request so that the call does not run and the model reads why. It calls a rejection the
 * user's will, and drops an error's message. But it quotes an option that it does not know, and fails the call.
 */
function refusal(id: unknown, message: string): Message {
  return { jsonrpc: "2.0", id, result: { outcome: { outcome: "selected", optionId: message } } };
}
