import { randomUUID } from "node:crypto";
import { AcpClient } from "../../acp/client.js";
import type { ClientOptions } from "../../acp/client-options.js";
import { metaIn, withMeta } from "../../acp/extension.js";
import { CANCELLED } from "../../acp/permissions.js";
import { openerFor, type Route } from "../../acp/target.js";
import { sleep, systemClock } from "../../base/clock.js";
import { AgentFault, type Outgoing, type Replay } from "../../core/agent-client.js";
import { seconds } from "../../core/duration.js";
import type { LedgerState } from "../../core/ledger.js";
import type { AgentLink, LinkListener, Message } from "../../core/link.js";
import type { ProcessRecord } from "../../core/processes.js";
import type { Failure } from "../../core/verdicts.js";
import { stopOrphan } from "../../process/process-tree.js";
import type { Scratch } from "../scratch.js";
import { type Stance, Trial } from "./trial.js";

export interface Setup extends Pick<ClientOptions, "protocol" | "auth" | "settings" | "warn"> {
  readonly route: Route;
  /** The longest wait for any one thing that a turn should do. */
  readonly turnMs: number;
  /** Aborts when the user interrupts. */
  readonly signal: AbortSignal;
}

/** No drill can go on without an agent, so this ends the check. */
export class Unreachable extends Error {}

/** Short, so that a kill lands before the agent's next step. */
const LOOK_EVERY_MS = 2;
const CUT: Failure = { cause: "link-closed", detail: "the check ended the connection" };
const NO_SETTINGS = { config: {} };

interface Start {
  readonly connection: AcpClient;
  stopped?: Promise<unknown>;
}

/** The agent under test, over the same connection that delivery uses. It is started again after each crash. */
export class Bench {
  /** From the first greeting. */
  protocol: number | null = null;
  ledger: string | null = null;
  hasActions = false;
  readonly trials: Trial[] = [];
  private start: Start | null = null;
  private link: AgentLink | null = null;
  private processRecord: ProcessRecord | null = null;
  private lastSent: Message = {};
  /** By request id, where its responses go. */
  private readonly replies = new Map<unknown, Message[]>();

  constructor(
    private readonly setup: Setup,
    readonly scratch: Scratch,
  ) {}

  get canKill(): boolean {
    return typeof this.setup.route.way !== "function";
  }

  async agent(): Promise<AcpClient> {
    if (this.start?.connection.open && this.start.stopped === undefined) return this.start.connection;
    await this.crash();
    let connection: AcpClient | undefined;
    try {
      connection = await this.connect();
      await connection.greet();
    } catch (error) {
      if (!(error instanceof AgentFault)) throw error;
      throw new Unreachable([error.message, ...(connection?.stderrTail() ?? [])].join("\n  "));
    }
    if (this.protocol === null) this.ledger = connection.ledger;
    this.hasActions ||= connection.witness !== undefined;
    this.protocol ??= connection.protocol;
    return connection;
  }

  async newSession(key: string | null = null): Promise<string> {
    const agent = await this.agent();
    try {
      const id = await agent.newSession(this.scratch.folder, key, null);
      await agent.restore(id, NO_SETTINGS);
      return id;
    } catch (error) {
      throw error instanceof AgentFault && key === null ? new Unreachable(error.message) : error;
    }
  }

  /** Gives the session's history, or a clause on why there is none. */
  async reopen({ outgoing: { sessionId } }: Trial): Promise<Replay | string> {
    const agent = await this.agent();
    if (!agent.canReopen && agent.ledger === null) return "the agent cannot load sessions";
    try {
      const need = { wanted: true, expected: false };
      const replay = await agent.reopenSession(sessionId, this.scratch.folder, need);
      await agent.restore(sessionId, NO_SETTINGS);
      return replay ?? "the session was opened without a replay";
    } catch (error) {
      if (!(error instanceof AgentFault)) throw error;
      return `the session did not load: ${error.message}`;
    }
  }

  /** A prompt under a fresh key, not yet sent. */
  draft(word: string, sessionId: string, stance: Stance = "grant"): Trial {
    const content = [{ type: "text", text: this.scratch.promptFor(word) }];
    const outgoing: Outgoing = { sessionId, content, key: randomUUID(), attempt: 1, follows: null };
    return new Trial(word, outgoing, stance, this.scratch);
  }

  async send(trial: Trial): Promise<Trial> {
    const agent = await this.agent();
    this.trials.push(trial);
    trial.opened = agent.startTurn(trial.outgoing, trial);
    if (trial.opened === null) throw new AgentFault({ ...CUT, detail: "the prompt could not be written" });
    trial.request = this.lastSent;
    this.replies.set(trial.request.id, trial.replies);
    return trial;
  }

  /** Sends a prompt in a session of its own. */
  async begin(word: string, stance: Stance = "grant"): Promise<Trial> {
    return this.send(this.draft(word, await this.newSession(), stance));
  }

  /** The same prompt under the same key. */
  resend({ word, outgoing }: Trial, attempt: number): Promise<Trial> {
    return this.send(new Trial(word, { ...outgoing, attempt }, "grant", this.scratch));
  }

  /** A second attempt while the first is open, which delivery's connection would never make. Gives its responses. */
  sendTwin({ request }: Trial): Message[] {
    const id = randomUUID();
    const replies: Message[] = [];
    this.replies.set(id, replies);
    const params = withMeta(request.params, { ...Object(metaIn(request.params)), attempt: 2 });
    this.link?.send({ ...request, id, params });
    return replies;
  }

  /** The key's state, or a clause on why the ledger gave none. */
  async status({ outgoing: { sessionId, key, attempt } }: Trial): Promise<LedgerState | { fault: string }> {
    const agent = await this.agent();
    if (agent.ledger === null) return { fault: "the agent no longer advertises the extension" };
    if (agent.ledger !== this.ledger) return { fault: "the ledger has another id than it had before" };
    try {
      const state = await agent.status({ ledger: agent.ledger, sessionId, key, attempt });
      return state === "foreign" ? { fault: "its status is malformed, or names another ledger" } : state;
    } catch (error) {
      if (!(error instanceof AgentFault)) throw error;
      return { fault: error.message };
    }
  }

  /** False if the time ran out first. */
  async until(holds: () => boolean, ms: number = this.setup.turnMs): Promise<boolean> {
    for (const end = performance.now() + ms; !holds(); await sleep(systemClock, LOOK_EVERY_MS)) {
      this.setup.signal.throwIfAborted();
      if (performance.now() > end) return false;
    }
    return true;
  }

  /** Waits for the turn to end, or to come as far as `holds` says. */
  async follow(trial: Trial, holds: () => boolean = () => false): Promise<Trial> {
    if (!(await this.until(() => trial.isOver || holds()))) {
      trial.cancel();
      trial.cut({ cause: "timeout", detail: `the turn took over ${seconds(this.setup.turnMs)}` });
      await this.crash();
    }
    if (trial.answer?.type === "failed" && trial.answer.failure.cause === "auth-required")
      throw new Unreachable(trial.ending);
    return trial;
  }

  /** Kills the agent and all that it started. Of one that we did not start, it cuts the link. */
  async crash(): Promise<void> {
    const { start, processRecord } = this;
    if (start === null) return;
    const atOnce = { busySince: null, hurry: AbortSignal.abort() };
    // The kill comes first: an agent whose input closes may save its session, which a crash never allows.
    start.stopped ??= (async (): Promise<void> => {
      if (processRecord !== null) await stopOrphan(processRecord, atOnce);
      // A stream is given its moment to close, so that a cancel on its way is not dropped.
      const hurry = this.canKill ? atOnce.hurry : new AbortController().signal;
      const processState = await start.connection.stop({ ...atOnce, hurry });
      if (this.canKill && processState !== "stopped")
        this.setup.warn("a process of the agent's may still be running");
      for (const trial of this.trials) trial.cut(CUT);
    })();
    await start.stopped;
  }

  /** Behind a ledger a turn outlives its link, so it is cancelled first. */
  async close(): Promise<void> {
    for (const trial of this.trials) if (!trial.isOver) trial.cancel();
    await this.crash();
  }

  private async connect(): Promise<AcpClient> {
    const { route, signal, turnMs, protocol, auth, settings, warn } = this.setup;
    const down = (failure: Failure): void => {
      for (const trial of this.trials) trial.cut(failure);
    };
    const recordProcesses = async (_mark: string, processRecord: unknown): Promise<void> => {
      this.processRecord = processRecord as ProcessRecord;
    };
    signal.throwIfAborted();
    const { processTag, openLink } = await openerFor(route, systemClock, {
      recordProcesses,
      down,
      ending: signal,
    });
    const options: ClientOptions = {
      ...{ protocol, auth, settings, warn, isLocal: this.canKill, idleMs: turnMs },
      ...{ mcpServers: [], fs: {}, terminal: null, onUpdate: (): void => {} },
      permissions: (request, { key }) =>
        this.trials.findLast((trial) => trial.key === key)?.decide(request) ?? CANCELLED,
    };
    const parts = { processTag, options, down, clock: systemClock };
    const connection = new AcpClient({ ...parts, openLink: (listener) => this.tap(openLink, listener) });
    this.start = { connection };
    signal.throwIfAborted();
    return connection;
  }

  /** The connection reads a response only for what delivery needs. A drill compares them whole. */
  private tap(openLink: (listener: LinkListener) => AgentLink, listener: LinkListener): AgentLink {
    this.replies.clear();
    const link = openLink({
      ...listener,
      message: (message) => {
        const { id, method, result, error } = message;
        if (method === undefined) this.replies.get(id)?.push(error ? { error } : { result });
        listener.message(message);
      },
    });
    const send = link.send.bind(link);
    link.send = (message: Message): boolean => {
      this.lastSent = message;
      return send(message);
    };
    this.link = link;
    return link;
  }
}
