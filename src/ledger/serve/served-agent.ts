import { ownEnvelope } from "../../acp/envelope.js";
import { RETIRING, verdictError } from "../../acp/extension.js";
import { within } from "../../base/clock.js";
import { seconds } from "../../core/duration.js";
import { type Fields, fieldsOf } from "../../core/fields.js";
import type { Loss } from "../../core/ledger.js";
import { CANCEL_MS, DRAIN_MS, START_MS } from "../../core/limits.js";
import type { AgentLink, Message } from "../../core/link.js";
import type { AgentCommand, ProcessRecord } from "../../core/processes.js";
import type { Failure } from "../../core/verdicts.js";
import { type AgentEnd, UNANSWERED } from "../agent-end.js";
import { parseAgentMessage, withUpdate } from "../agent-messages.js";
import { Gateway } from "../gateway.js";
import type { HostedTurn } from "../hosted-turn.js";
import type { Ledger } from "../ledger.js";
import { POLL_MS } from "../limits.js";
import { loseAfterKeepers, outlastSurvivor } from "./after-stop.js";
import { LeftoverWork } from "./leftover-work.js";

const STUCK: Failure = {
  cause: "timeout",
  detail: `the agent was stopped, as it did not confirm a cancel within ${seconds(CANCEL_MS)}`,
};

export interface Surroundings {
  readonly ledger: Ledger;
  readonly command: AgentCommand;
  /** Aborts when the server is asked to stop. Until then a retired agent's turns have no limit. */
  readonly closing: AbortSignal;
  /** Aborts when the server must stop now. */
  readonly hurry: AbortSignal;
  agents(): readonly AgentEnd[];
  warn(message: string): void;
  turnEnded(): void;
}

/** One start of the agent behind `serve`, shared by all clients. When it ends, so do their connections. */
export class ServedAgent {
  readonly gateway: Gateway;
  readonly link: AgentLink;
  private readonly stuck = new Set<HostedTurn>();
  private greeting: Promise<Message> | null = null;
  private retirement: Promise<void> | null = null;
  /** It is retired, and some of its turns still run. */
  isDraining = false;
  private downBy: Failure | null = null;
  /** Resolves once it has stopped, and its turns are recorded as lost or left to the next server. */
  aftermath: Promise<void> = Promise.resolve();
  private reportDown: (failure: Failure) => void = () => {};
  private readonly down = new Promise<Failure>((resolve) => {
    this.reportDown = resolve;
  });
  private onTurnEnded: () => void = () => {};

  static async start(around: Surroundings): Promise<ServedAgent> {
    // Old before new: the agent of a server that was killed may still be at work in one of the sessions.
    await around.ledger.sweep();
    const processRecord = around.ledger.processes.newRecord();
    return new ServedAgent(around, processRecord, await around.ledger.enrol(processRecord));
  }

  private constructor(
    private readonly around: Surroundings,
    private processRecord: ProcessRecord,
    private readonly owner: string,
  ) {
    const { ledger, command } = around;
    this.gateway = new Gateway(
      ledger,
      owner,
      (message) => void this.link.send(message),
      {
        cancelled: (turn) => this.awaitCancel(turn),
        ended: () => {
          this.onTurnEnded();
          around.turnEnded();
        },
        keeper: new LeftoverWork(this),
      },
      around.agents,
    );
    const listener = {
      message: (message: Message): void => {
        const credible = this.link.inputClosed ? whileStopping(message) : message;
        if (credible !== null) this.gateway.fromAgent(credible);
      },
      noise: (): void => {},
      down: (failure: Failure): void => {
        this.downBy = failure;
        this.reportDown(failure);
        for (const { work } of this.gateway.turns) if (work.isSettling) work.take({ type: "cut", failure });
        if (this.retirement === null) around.warn(failure.detail);
        void this.retire(failure);
        this.onTurnEnded();
      },
    };
    this.link = ledger.processes.spawn(command, processRecord, listener, (grown) => {
      this.processRecord = grown;
      ledger.enrol(grown, owner).catch(ledger.warn);
    });
  }

  /** False once it takes no more clients. */
  get usable(): boolean {
    return this.retirement === null;
  }

  /** The agent hears only the first client's `initialize`. Later ones get the same answer. */
  greet(params: Fields): Promise<Message> {
    this.greeting ??= this.initialize(withoutServices(params));
    return this.greeting;
  }

  private async initialize(params: Fields): Promise<Message> {
    const { agent } = this.gateway;
    const asked = agent.call(ownEnvelope("initialize", params)).then((reply) => ({ reply }));
    const outcome = await Promise.race([this.down, asked]);
    if ("reply" in outcome && outcome.reply.result !== undefined) {
      return agent.greeted(outcome.reply, this.around.ledger.store.id);
    }
    const silence = { detail: `the agent did not answer initialize within ${seconds(START_MS)}` };
    const { detail } = "reply" in outcome ? silence : outcome;
    await this.retire({ cause: "start-failed", detail });
    if ("reply" in outcome && outcome.reply !== UNANSWERED) return outcome.reply;
    const notSent = { verdict: "safe-to-resend", reason: "not-sent", cause: "start-failed" } as const;
    return { error: verdictError(detail, { ...notSent, transient: true, stderr: this.link.stderrTail() }) };
  }

  /** Lets its turns end, then stops it and all that it started. Those that are left are lost to `failure`. */
  retire(failure: Failure): Promise<void> {
    this.retirement ??= this.drainAndStop(failure)
      .catch(this.around.ledger.warn)
      .finally(() => {
        this.gateway.agent.phase = "gone";
      });
    return this.retirement;
  }

  private awaitCancel(turn: HostedTurn): void {
    const check = (): void => void (turn.log.isEnding || this.giveUpOn(turn, STUCK));
    this.around.ledger.clock.after(CANCEL_MS, check, { unref: true });
  }

  /** Only the agent's end can end this turn. */
  giveUpOn(turn: HostedTurn, failure: Failure): void {
    this.stuck.add(turn);
    this.onTurnEnded();
    void this.retire(failure);
  }

  private get isDrained(): boolean {
    const { turns, agent } = this.gateway;
    if (this.downBy !== null) return true;
    return [...turns].every((turn) => this.stuck.has(turn)) && agent.clientsAtWork.length === 0;
  }

  /** A turn that is healthy may take as long as it needs, until the server is closing. */
  private async drain(): Promise<void> {
    const { gateway } = this;
    const { closing, hurry, ledger } = this.around;
    const { clock } = ledger;
    if (this.isDrained) return;
    this.isDraining = true;
    for (const client of gateway.clients)
      if (client.knowsExtension) client.send({ jsonrpc: "2.0", method: RETIRING, params: {} });
    let deadline = Number.POSITIVE_INFINITY;
    while (!this.isDrained && !hurry.aborted && clock.monotonic() < deadline) {
      if (closing.aborted) deadline = Math.min(deadline, clock.monotonic() + DRAIN_MS);
      await within(
        clock,
        POLL_MS,
        this.until(() => this.isDrained),
        hurry,
      );
      // Their next connection leads to the new agent.
      for (const client of gateway.idleClients) client.leave();
    }
    this.isDraining = false;
  }

  private async drainAndStop(reason: Failure): Promise<void> {
    const { gateway, link } = this;
    const { hurry, ledger, warn } = this.around;
    gateway.agent.phase = "retiring";
    await this.drain();
    const failure = this.downBy ?? reason;
    for (const client of [...gateway.clients]) client.leave();
    gateway.agent.hangUp();
    await gateway.caughtUp();
    // An agent may exit once it has answered, and leave its commands to finish.
    const settled = this.until(() => ![...gateway.turns].some(({ work }) => work.isSettling));
    await within(ledger.clock, DRAIN_MS, settled, hurry);
    // Or a turn would see its commands end, as we stop them, and take them for finished.
    for (const { work } of gateway.turns) work.close();
    const times = [...gateway.turns].map((turn) => turn.recording.since);
    const processState = await link.stop({
      busySince: times.length === 0 ? null : Math.min(...times),
      hurry,
    });
    const loss = { ...failure, stderr: link.stderrTail(), mayGoOn: processState !== "stopped" };
    if (gateway.turns.size === 0) return this.interrupt(loss);
    if (processState !== "running") {
      this.aftermath = this.interrupt(loss).catch(ledger.warn);
      // A kept command can take minutes, and the other sessions need a new agent.
      return this.around.command.witness === undefined ? this.aftermath : undefined;
    }
    warn("a process of the agent's would not stop, so its turns count as running until it ends");
    // Not awaited, since the other sessions need a new agent.
    this.aftermath = this.outlast(loss).catch(ledger.warn);
  }

  private async outlast(loss: Loss): Promise<void> {
    if ((await outlastSurvivor(this.around, this.processRecord)) !== "running") await this.interrupt(loss);
  }

  /** Only once nothing is seen to live: `interrupted` tells a client that the turn can do no more. */
  private async interrupt(loss: Loss): Promise<void> {
    const { gateway, around } = this;
    const { hurry, ledger } = around;
    let left: HostedTurn[] = [];
    if (around.command.witness === undefined) gateway.lose(loss);
    else left = await loseAfterKeepers(around, this.processRecord, [...gateway.turns], loss);
    const recorded = this.until(() => [...gateway.turns].every((turn) => left.includes(turn)));
    await within(ledger.clock, DRAIN_MS, recorded, hurry);
    // The next server finds what still lives by the owner's record.
    if (left.length === 0) await ledger.retire(this.owner, loss);
  }

  private until(holds: () => boolean): Promise<undefined> {
    return new Promise((resolve) => {
      this.onTurnEnded = (): void => void (holds() && resolve(undefined));
      this.onTurnEnded();
    });
  }
}

/**
 * An agent whose input is closed aborts its commands, and then answers as if all were well. It may also work on,
 * so a tool call still counts, as one of unknown result: a follow-up would otherwise be told that it never ran.
 */
function whileStopping(raw: Message): Message | null {
  const message = parseAgentMessage(raw);
  if (message.type !== "update" || message.update.kind !== "tool") return null;
  const { isOver, fields } = message.update;
  return isOver ? withUpdate(message, { ...fields, status: "in_progress" }).raw : raw;
}

/** A turn must not need its client's files or terminals, since it goes on when that client is away. */
function withoutServices(params: Fields): Fields {
  if (params.clientCapabilities === undefined) return params;
  const none = { fs: { readTextFile: false, writeTextFile: false }, terminal: false };
  return { ...params, clientCapabilities: { ...fieldsOf(params.clientCapabilities), ...none } };
}
