import { statSync } from "node:fs";
import { type Clock, sleep } from "../base/clock.js";
import {
  type AgentClient,
  AgentFault,
  type LateListener,
  type OpenedTurn,
  type Outgoing,
  type Replay,
  type ReplayNeed,
  type TurnListener,
} from "../core/agent-client.js";
import { fieldsOf } from "../core/fields.js";
import type { LedgerState } from "../core/ledger.js";
import { CANCEL_MS, START_MS } from "../core/limits.js";
import type { AgentLink, BackgroundCommands, LinkListener } from "../core/link.js";
import type { Block, Settings, TurnRef, Witness } from "../core/model.js";
import type { ProcessState, StopOptions } from "../core/process-state.js";
import type { Failure } from "../core/verdicts.js";
import type { Reply, RpcError } from "../rpc/peer.js";
import type { ClientOptions } from "./client-options.js";
import { ClientServices } from "./client-services.js";
import {
  BEING_REPLACED,
  EXTENSION,
  errorData,
  metaIn,
  RETIRING,
  reopenedMeta,
  STATUS,
  sessionIdIn,
  statusResult,
  withMeta,
} from "./extension.js";
import type { Greeting } from "./greeting.js";
import { greetingFrom, initializeParams, loginFailure, serversFor, unsupportedIn } from "./handshake.js";
import { LiveTurn } from "./live-turn.js";
import { LateReplay, ReplayReader } from "./replay-reader.js";
import { permissionRequest, sessionState } from "./schemas.js";
import { Sessions } from "./sessions.js";
import { AUTH_REQUIRED } from "./verdict-of.js";
import { describe, Wire } from "./wire.js";

export interface ClientParts {
  readonly processTag: string | null;
  readonly openLink: (listener: LinkListener) => AgentLink;
  readonly options: ClientOptions;
  readonly clock: Clock;
  readonly down: (failure: Failure) => void;
  readonly retiring?: (() => void) | undefined;
}

/** How long a new session gets to send a banner, at least and at most. A slow agent gets as long as it took to open it. */
const BANNER_MS = [100, 1_000] as const;

const UNGREETED: Greeting = {
  ...{ protocol: 1, ledger: null, canLoad: false, canResume: false, canClose: false },
  ...{ takes: {}, mcp: {}, loginMethods: [] },
};

/** ACP, in the version that was agreed, spoken to one start of an agent. */
export class AcpClient implements AgentClient {
  readonly processTag: string | null;
  protected readonly wire: Wire;
  private readonly services: ClientServices;
  protected readonly sessions = new Sessions((sessionId, listener) =>
    this.newTurn({ sessionId, content: [], key: "", attempt: 0, follows: null }, listener, true),
  );
  private readonly options: ClientOptions;
  private readonly clock: Clock;
  private greeting: Greeting = UNGREETED;
  private hasWaitedForBanner = false;
  /** Those of an agent behind a server, which passes them on. */
  private relayedStderr: string[] = [];

  constructor({ processTag, openLink, options, clock, down, retiring }: ClientParts) {
    this.processTag = processTag;
    this.options = options;
    this.clock = clock;
    this.services = new ClientServices(options, clock);
    this.wire = new Wire(openLink, clock, {
      notification: (method, params) =>
        method === RETIRING ? retiring?.() : this.sessions.notified(method, params),
      request: (method, params, withdrawn) =>
        this.services.answer(method, params, this.turnsFor(params), withdrawn),
      failureOf: (error, method) => this.failureOf(error, method),
      warn: options.warn,
      down,
    });
  }

  /** A request that names no session is the only open turn's, as far as anyone can tell. */
  private turnsFor(params: unknown): LiveTurn[] {
    const toolCallId = permissionRequest.safeParse(params).data?.toolCall.toolCallId;
    return this.sessions.turnsFor(sessionIdIn(params), toolCallId);
  }

  get witness(): Witness | undefined {
    return this.greeting.witness;
  }

  get commands(): BackgroundCommands | undefined {
    return this.processTag === null ? undefined : this.wire.link;
  }

  get open(): boolean {
    return this.wire.link.open;
  }

  get inputClosed(): boolean {
    return this.wire.link.inputClosed;
  }

  get protocol(): number {
    return this.greeting.protocol;
  }

  get ledger(): string | null {
    return this.greeting.ledger;
  }

  get canReopen(): boolean {
    return this.greeting.canLoad || this.greeting.canResume;
  }

  get canClose(): boolean {
    return this.greeting.canClose;
  }

  stderrTail(): string[] {
    return [...this.wire.link.stderrTail(), ...this.relayedStderr];
  }

  async greet(): Promise<void> {
    const { options, wire } = this;
    this.greeting = greetingFrom(await wire.call("initialize", initializeParams(options), START_MS), options);
    if (options.auth !== null) await wire.call(this.loginMethod, { methodId: options.auth }, START_MS);
  }

  private get loginMethod(): string {
    return this.protocol === 1 ? "authenticate" : "auth/login";
  }

  objection(content: readonly Block[], cwd: string): string | null {
    if (this.options.isLocal && !isFolder(cwd)) return `its folder ${cwd} does not exist`;
    return unsupportedIn(content, this.greeting);
  }

  async newSession(cwd: string, key: string | null, _conversation: string | null): Promise<string> {
    const params = { cwd, mcpServers: serversFor(this.greeting, this.options.mcpServers) };
    const askedAt = this.clock.monotonic();
    const result = await this.wire.call(
      "session/new",
      key === null ? params : withMeta(params, { key }),
      START_MS,
    );
    const state = sessionState.parse(result);
    const id = state.sessionId;
    if (id === undefined)
      throw new AgentFault({ cause: "start-failed", detail: "the agent gave no session id" });
    if (this.sessions.find(id)?.turn)
      throw new AgentFault({ cause: "start-failed", detail: `session ${id} is in use` });
    this.sessions.reset(id).settings.learn(state, false);
    // Some agents greet a new session with a message. It must be past before the prompt goes, or it would be the answer.
    if (!this.hasWaitedForBanner || this.sessions.hasSpokenUnasked) {
      const [least, most] = BANNER_MS;
      await sleep(this.clock, Math.min(Math.max(this.clock.monotonic() - askedAt, least), most));
      this.hasWaitedForBanner = true;
    }
    return id;
  }

  async reopenSession(sessionId: string, cwd: string, need: ReplayNeed): Promise<Replay | null> {
    const { canLoad, canResume, protocol, ledger } = this.greeting;
    const replays = canLoad && (need.wanted || !canResume);
    const method = replays && protocol === 1 ? "session/load" : "session/resume";
    const replayFrom = replays && protocol >= 2 ? { replayFrom: { type: "start" } } : {};
    const params = {
      sessionId,
      cwd,
      mcpServers: serversFor(this.greeting, this.options.mcpServers),
      ...replayFrom,
    };
    const due = !replays ? "none" : need.expected ? "some" : "any";
    const reader = new ReplayReader(this.clock, this.options.idleMs, due, protocol, need);
    const session = this.sessions.reset(sessionId);
    session.replay = reader;
    let attached = false;
    const unwatch = this.wire.watch((fault) => reader.fail(fault));
    this.wire.peer.request(method, ledger === null ? params : withMeta(params, { attach: true }), (reply) => {
      if ("error" in reply)
        return reader.fail(new AgentFault(this.failureOf(reply.error, method), !this.canReopen));
      const state = sessionState.parse(reply.result);
      if ((state.sessionId ?? sessionId) !== sessionId) {
        return reader.fail(
          new AgentFault({ cause: "session-lost", detail: "the agent opened another in its place" }),
        );
      }
      attached = reopenedMeta.safeParse(metaIn(reply.result)).success;
      session.settings.learn(state, attached);
      reader.answered(attached);
    });
    try {
      const replay = await reader.replay;
      if (!attached && protocol === 1) session.lateReplay = new LateReplay(need.answers ?? [], replay.chunks);
      if (!replays || attached) return null;
      // A link that stalls behind the response looks like an empty history, and only v2 marks a replay's end.
      const mayHaveStalled = this.processTag === null && protocol === 1 && replay.chunks.length === 0;
      return mayHaveStalled ? { ...replay, complete: false } : replay;
    } finally {
      unwatch();
      session.replay = null;
    }
  }

  restore(id: string, remembered: Settings): Promise<Settings> {
    const call = (method: string, params: object): Promise<unknown> =>
      this.wire.call(method, params, START_MS);
    return this.sessions.of(id).settings.restore(remembered, this.options, { call, protocol: this.protocol });
  }

  async closeSession(sessionId: string): Promise<void> {
    this.sessions.forget(sessionId);
    if (this.canClose) await this.wire.call("session/close", { sessionId }, CANCEL_MS).catch(() => {});
  }

  leaveSession(sessionId: string): void {
    this.sessions.forget(sessionId);
  }

  startTurn(outgoing: Outgoing, listener: TurnListener): OpenedTurn | null {
    const { peer } = this.wire;
    const { sessionId, content } = outgoing;
    const session = this.sessions.of(sessionId);
    const turn = this.newTurn(outgoing, listener, false);
    const onReply = (reply: Reply): void => (session.turn === turn ? turn.reply(reply) : undefined);
    if (!peer.request("session/prompt", turn.promptParams, onReply)) return null;
    session.turn = turn;
    if (session.lateReplay?.isDue)
      session.lateReplay.prompted(content.map(({ text }) => text ?? "").join(""));
    return {
      cancel: () => peer.notify("session/cancel", turn.cancelParams),
      detach: (late?: LateListener): void => {
        if (session.turn !== turn) return;
        session.turn = null;
        this.sessions.turnEnded(sessionId, late);
      },
    };
  }

  private newTurn(outgoing: Outgoing, listener: TurnListener, isLate: boolean): LiveTurn {
    return new LiveTurn(outgoing, listener, {
      greeting: this.greeting,
      options: this.options,
      session: this.sessions.of(outgoing.sessionId),
      isLate,
      failureOf: (error) => this.failureOf(error, "the prompt"),
      ended: (turn) => this.services.watchTerminals(turn),
    });
  }

  async status({ ledger, ...params }: TurnRef): Promise<LedgerState | "foreign"> {
    if (ledger === null || ledger !== this.ledger) return "foreign";
    const { data } = statusResult.safeParse(await this.wire.call(STATUS, params, START_MS));
    return data?.ledgerId === ledger ? data.state : "foreign";
  }

  async stop(options: StopOptions): Promise<ProcessState> {
    const [processState, handlersDone] = await Promise.all([
      this.wire.link.stop(options),
      this.services.stop(options),
    ]);
    return processState === "stopped" && !handlersDone ? "unknown" : processState;
  }

  private failureOf(error: RpcError, method: string): Failure {
    if (error.code === AUTH_REQUIRED || method === this.loginMethod)
      return loginFailure(describe(error), this.greeting);
    const relayed = errorData.safeParse(fieldsOf(error.data)[EXTENSION]).data;
    if (relayed?.cause !== "start-failed") {
      return {
        cause: "agent-error",
        detail: `the agent answered ${method} with an error (${describe(error)})`,
        ...(error.message === BEING_REPLACED && { retryAfterMs: relayed?.retryAfterMs }),
      };
    }
    this.relayedStderr = relayed.stderr ?? [];
    return { cause: "start-failed", detail: error.message };
  }
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}
