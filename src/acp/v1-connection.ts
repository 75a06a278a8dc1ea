import { statSync } from "node:fs";
import type { SessionNotification } from "@agentclientprotocol/sdk";
import type { Block, Settings } from "../core/model.js";
import type { Chunk } from "../core/replay.js";
import type { Trouble } from "../core/verdicts.js";
import type { Fate, Link, LinkListener, StopOptions } from "../link/link.js";
import { type Reply, RpcError } from "../link/peer.js";
import type { Clock } from "../outbox/clock.js";
import {
  AgentFault,
  type Answer,
  type Connection,
  type OpenedTurn,
  type ReplayNeed,
  type TurnListener,
} from "../outbox/dialect.js";
import { CANCEL_MS, START_MS } from "../outbox/limits.js";
import type { ClientOptions } from "./client-options.js";
import { ClientServices, type LiveTurn } from "./client-services.js";
import { greetingFrom, initializeParams, loginTrouble, unsupportedIn } from "./handshake.js";
import { ReplayReader } from "./replay-reader.js";
import {
  type Greeting,
  permissionRequest,
  promptResult,
  sessionNotification,
  sessionRequest,
  sessionState,
  type Update,
} from "./schemas.js";
import { SessionSettings } from "./session-settings.js";
import { ToolCalls } from "./tool-calls.js";
import { AGENTS_WORD, AUTH_REQUIRED, verdictOf } from "./verdict-of.js";
import { describe, Wire } from "./wire.js";

/** Updates that only work on a prompt can cause. Commands, usage and titles come at any time. */
const ACTIVITY: ReadonlySet<string> = new Set([
  "agent_message_chunk",
  "agent_thought_chunk",
  "tool_call",
  "tool_call_update",
  "plan",
  "plan_update",
]);

/** An agent whose model is dead can go on sending these, so they do not end a silence. */
const CHATTER: ReadonlySet<string> = new Set([
  "usage_update",
  "available_commands_update",
  "session_info_update",
]);

export interface ConnectionParts {
  readonly mark: string | null;
  readonly openLink: (listener: LinkListener) => Link;
  readonly options: ClientOptions;
  readonly clock: Clock;
  readonly down: (trouble: Trouble) => void;
}

/** ACP version 1, spoken to one start of an agent. */
export class V1Connection implements Connection {
  readonly mark: string | null;
  private readonly wire: Wire;
  private readonly services: ClientServices;
  private readonly options: ClientOptions;
  private readonly clock: Clock;
  private greeting: Greeting | null = null;
  /** All three by session id. */
  private readonly settings = new Map<string, SessionSettings>();
  private readonly replays = new Map<string, ReplayReader>();
  private readonly turns = new Map<string, LiveTurn>();

  constructor({ mark, openLink, options, clock, down }: ConnectionParts) {
    this.mark = mark;
    this.options = options;
    this.clock = clock;
    this.services = new ClientServices(options, clock);
    this.wire = new Wire(openLink, clock, {
      notification: (method, params) => {
        if (method === "session/update") this.takeUpdate(params);
      },
      request: (method, params, withdrawn) => {
        const sessionId = sessionRequest.safeParse(params).data?.sessionId ?? "";
        const turn = this.turns.get(sessionId);
        if (method === "session/request_permission" && !this.settings.has(sessionId)) this.denyStray(params);
        turn?.listener.heard(!method.startsWith("_"));
        return this.services.answer(method, params, turn, withdrawn);
      },
      troubleOf: (error, method) => this.troubleOf(error, method),
      warn: options.warn,
      down,
    });
  }

  get open(): boolean {
    return this.wire.link.open;
  }

  get inputClosed(): boolean {
    return this.wire.link.inputClosed;
  }

  get canReplay(): boolean {
    return this.greeting?.agentCapabilities?.loadSession === true;
  }

  private get canResume(): boolean {
    return this.greeting?.agentCapabilities?.sessionCapabilities?.resume === true;
  }

  get canReopen(): boolean {
    return this.canReplay || this.canResume;
  }

  get canClose(): boolean {
    return this.greeting?.agentCapabilities?.sessionCapabilities?.close === true;
  }

  lastWords(): string[] {
    return this.wire.link.lastWords();
  }

  async greet(): Promise<void> {
    const { options, wire } = this;
    this.greeting = greetingFrom(await wire.call("initialize", initializeParams(options), START_MS), options);
    if (options.auth !== null) await wire.call("authenticate", { methodId: options.auth }, START_MS);
  }

  objection(content: readonly Block[], cwd: string): string | null {
    // An agent that we did not start may have a file system of its own.
    if (this.mark !== null && !isFolder(cwd)) return `its folder ${cwd} does not exist`;
    return unsupportedIn(content, this.greeting);
  }

  async newSession(cwd: string): Promise<string> {
    const { mcpServers } = this.options;
    const state = sessionState.parse(await this.wire.call("session/new", { cwd, mcpServers }, START_MS));
    const id = state.sessionId;
    if (id === undefined)
      throw new AgentFault({ cause: "start-failed", detail: "the agent gave no session id" });
    if (this.turns.has(id))
      throw new AgentFault({ cause: "start-failed", detail: `session ${id} is in use` });
    this.settings.delete(id);
    this.settingsOf(id).learn(state);
    return id;
  }

  async reopenSession(sessionId: string, cwd: string, need: ReplayNeed): Promise<Chunk[] | null> {
    const { mcpServers, idleMs } = this.options;
    const loads = this.canReplay && (need.wanted || !this.canResume);
    const method = loads ? "session/load" : "session/resume";
    const reader = new ReplayReader(this.clock, idleMs, !loads ? "none" : need.expected ? "some" : "any");
    this.settings.delete(sessionId);
    this.replays.set(sessionId, reader);
    const unwatch = this.wire.watch((fault) => reader.fail(fault));
    this.wire.peer.request(method, { sessionId, cwd, mcpServers }, (reply) => {
      if ("error" in reply) return reader.fail(this.wire.faultOf(reply.error, method));
      const state = sessionState.parse(reply.result);
      if ((state.sessionId ?? sessionId) !== sessionId) {
        return reader.fail(
          new AgentFault({ cause: "session-lost", detail: "the agent opened another in its place" }),
        );
      }
      this.settingsOf(sessionId).learn(state);
      reader.answered();
    });
    try {
      const history = await reader.history;
      return loads ? history : null;
    } finally {
      unwatch();
      this.replays.delete(sessionId);
    }
  }

  restore(id: string, remembered: Settings): Promise<Settings> {
    const call = (method: string, params: object): Promise<unknown> =>
      this.wire.call(method, params, START_MS);
    return this.settingsOf(id).restore(remembered, this.options, call);
  }

  async closeSession(sessionId: string): Promise<void> {
    this.settings.delete(sessionId);
    if (this.canClose) await this.wire.call("session/close", { sessionId }, CANCEL_MS).catch(() => {});
  }

  startTurn(sessionId: string, prompt: readonly Block[], listener: TurnListener): OpenedTurn | null {
    const { peer } = this.wire;
    const turn: LiveTurn = { listener, tools: new ToolCalls() };
    const isLive = (): boolean => this.turns.get(sessionId) === turn;
    const sent = peer.request("session/prompt", { sessionId, prompt }, (reply) => {
      if (isLive()) listener.answered(this.answerOf(reply));
    });
    if (!sent) return null;
    this.turns.set(sessionId, turn);
    return {
      cancel: () => peer.notify("session/cancel", { sessionId }),
      detach: () => void (isLive() && this.turns.delete(sessionId)),
    };
  }

  async stop(options: StopOptions): Promise<Fate> {
    const [fate, handlersDone] = await Promise.all([
      this.wire.link.stop(options),
      this.services.stop(options),
    ]);
    return fate === "gone" && !handlersDone ? "unseen" : fate;
  }

  /** A request in a session that we never opened, such as a sub-agent's, may be the work of any open turn. */
  private denyStray(params: unknown): void {
    for (const { listener, tools } of this.turns.values()) {
      const { action } = tools.merge(permissionRequest.safeParse(params).data?.toolCall ?? {});
      listener.deny(action, `"${action.title}" was denied, as it came from a session that is not ours`);
    }
  }

  private answerOf(reply: Reply): Answer {
    const stopReason = "result" in reply ? promptResult.safeParse(reply.result).data?.stopReason : undefined;
    if (stopReason !== undefined) return { type: "answered", stopReason };
    const error = "error" in reply ? reply.error : new RpcError(0, "the response has no stopReason");
    const claim = verdictOf(error);
    const trouble = this.troubleOf(error, "the prompt");
    return {
      type: "failed",
      // Whatever reason an agent names, what we have is its word.
      claim: { ...claim, reason: AGENTS_WORD[claim.verdict] },
      trouble: { ...trouble, cause: claim.cause ?? trouble.cause },
    };
  }

  private troubleOf(error: RpcError, method: string): Trouble {
    if (error.code === AUTH_REQUIRED || method === "authenticate")
      return loginTrouble(describe(error), this.greeting);
    return {
      cause: "agent-error",
      detail: `the agent answered ${method} with an error (${describe(error)})`,
    };
  }

  private takeUpdate(params: unknown): void {
    const { data } = sessionNotification.safeParse(params);
    if (data === undefined) return;
    const { sessionId, update } = data;
    const replay = this.replays.get(sessionId);
    replay?.take(update);
    if (replay !== undefined) return;
    const changes = this.settings.get(sessionId)?.follow(update);
    const turn = this.turns.get(sessionId);
    if (turn === undefined) return;
    if (changes) turn.listener.settingsChanged(changes);
    report(update, turn);
    this.options.onUpdate(params as SessionNotification, turn.listener.key);
  }

  private settingsOf(id: string): SessionSettings {
    const settings = this.settings.get(id) ?? new SessionSettings(id);
    this.settings.set(id, settings);
    return settings;
  }
}

function report(update: Update, { listener, tools }: LiveTurn): void {
  const type = update.sessionUpdate;
  if (!CHATTER.has(type)) listener.heard(ACTIVITY.has(type));
  if (type === "agent_message_chunk" && update.content?.text) listener.said(update.content.text);
  if (type !== "tool_call" && type !== "tool_call_update") return;
  const { action, isNews } = tools.merge(update);
  if (isNews) listener.reported(action);
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}
