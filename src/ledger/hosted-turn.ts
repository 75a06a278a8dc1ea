import { withMeta, withVerdict } from "../acp/extension.js";
import { PERMISSION } from "../acp/methods.js";
import { isActivity } from "../acp/updates.js";
import { verdictOf } from "../acp/verdict-of.js";
import { ACTION } from "../core/actions.js";
import { type Entry, type Loss, type Recording, release, stateAfterTurn } from "../core/ledger.js";
import type { Message } from "../core/link.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import { TOO_MANY } from "../rpc/peer.js";
import type { EntryId } from "../store/ledger-store.js";
import type { AgentNotification, AgentRequest } from "./agent-messages.js";
import type { Ledger } from "./ledger.js";
import { ABANDONED_MS, POLL_MS } from "./limits.js";
import { type Line, TurnLog } from "./turn-log.js";
import { TurnRecorder } from "./turn-recorder.js";
import { TurnWork } from "./turn-work.js";

export const CANCELLED_ANSWER: Message = { result: { outcome: { outcome: "cancelled" } } };

const ABANDONED = { cause: "timeout", detail: "no client came back for the turn" } as const;
const REFUSED_ASK: Loss = {
  cause: "stopped-early",
  detail: "the ledger had to refuse a permission request",
  mayGoOn: false,
};

/** Only a ledger that has started its agent, as `serve` has, can see and stop what a turn leaves running. */
export interface WorkKeeper {
  commandsOf(turn: HostedTurn): Promise<string[]>;
  /** Gives what it stopped. Null if the agent has to be stopped for it, and the turn will be lost with that. */
  stopLeftovers(turn: HostedTurn): Promise<string[] | null>;
}

export interface TurnHost {
  readonly ledger: Ledger;
  readonly keeper: WorkKeeper | undefined;
  toAgent(message: Message): void;
  /** The turn was told to end. If it does not, the agent is stuck. */
  cancelled(turn: HostedTurn): void;
  /** Its end is durable. */
  ended(turn: HostedTurn): void;
}

export interface Watcher {
  wake(): void;
  /** The request on that line needs no answer any more. */
  withdraw(line: number): void;
}

/** A keyed turn that runs in this process's agent. It goes on, and is recorded, whether or not a client watches. */
export class HostedTurn {
  readonly log: TurnLog;
  readonly watchers = new Set<Watcher>();
  /** The agent's own ids of its open requests for a permission or an action, by line. */
  readonly asks = new Map<number, unknown>();
  /** The ids of its witness reports that are not yet durable, by line. */
  private readonly reports = new Map<number, unknown>();
  private readonly canceller = new AbortController();
  /** A safe refusal. It is told to those who wait, and is not recorded. */
  refusal: Message | null = null;
  readonly work: TurnWork;
  private readonly recorder: TurnRecorder;
  private isStarted = false;
  private active = false;
  private abandoned = false;
  /** We answered one of the agent's requests in a client's place, so its work may be undone. */
  private spoiled: Loss | null = null;
  /** On the monotonic clock, so that a jump of the date abandons no turn. */
  private lastNews: number;
  private stopPolling: () => void = () => {};

  constructor(
    private readonly host: TurnHost,
    readonly id: EntryId,
    readonly recording: Recording,
    readonly traits: { readonly backgroundMs: number | undefined; readonly isSlashCommand: boolean },
  ) {
    this.work = new TurnWork({
      clock: host.ledger.clock,
      backgroundMs: host.keeper === undefined ? null : (traits.backgroundMs ?? null),
      commands: async () => (await host.keeper?.commandsOf(this)) ?? [],
      onQuiet: () => void this.releaseEnd().catch(host.ledger.warn),
    });
    this.log = new TurnLog(host.ledger, id, recording.log, () => this.tell());
    this.recorder = new TurnRecorder({
      sessionId: id.sessionId,
      whole: recording.whole,
      log: this.log,
      work: this.work,
      waitsForWork: () => !this.cancelled.aborted && this.work.state.rules.backgroundMs !== null,
      finish: (line, stopReason) => this.finish(line, stopReason),
    });
    this.lastNews = host.ledger.clock.monotonic();
  }

  /** `busy` is null on v1. On v2 it is whether the session already has foreground work. */
  start(busy: boolean | null, background: readonly string[]): void {
    this.isStarted = true;
    this.work.start(background);
    this.watchStore();
    if (busy !== null) this.recorder.startV2(busy);
  }

  notification(message: AgentNotification): void {
    this.active ||= message.type === "update" && isActivity(message.update.name);
    this.recorder.notification(message);
  }

  /** Any request shows that the handler is at work, also one that is not recorded. */
  sawRequest(): void {
    this.active = true;
  }

  /** A request for a permission, an action, a file or a terminal has failed, since no client was there to answer it. */
  wentUnserved(method: string): void {
    const detail = `no client was there to answer ${method}`;
    // A client that left may have started the command.
    const mayGoOn = method.startsWith("terminal/");
    if (mayGoOn || method.startsWith("fs/") || method === PERMISSION || method === ACTION)
      this.spoiled = this.spoiled?.mayGoOn ? this.spoiled : { cause: "link-closed", detail, mayGoOn };
  }

  ask({ type, params, raw }: AgentRequest): void {
    const { id, ...request } = raw;
    if (this.cancelled.aborted || this.asks.size >= OPEN_REQUESTS) {
      this.spoiled ??= REFUSED_ASK;
      this.host.toAgent({ ...(this.cancelled.aborted ? CANCELLED_ANSWER : TOO_MANY), jsonrpc: "2.0", id });
      return;
    }
    this.asks.set(this.log.length, id);
    if (type === "permission") this.work.asked(this.log.length, params);
    else this.work.acted(this.log.length, params);
    // Durable first, so that the log has all that led up to any action which is granted.
    this.log.add({ ask: request }, "first");
  }

  /** Logged as a notification, so that every client that joins the turn gets it, and none has to be there now. */
  witnessed({ raw }: AgentRequest): void {
    const { id, ...report } = raw;
    this.reports.set(this.log.length, id);
    this.log.add({ notify: report }, "first");
  }

  /** Aborts once the turn has been told to end. */
  get cancelled(): AbortSignal {
    return this.canceller.signal;
  }

  /** The first answer wins, so the agent hears of one grant however often the request was asked. */
  answer(line: number, answer: Message): void {
    if (!this.asks.has(line)) return;
    const id = this.asks.get(line);
    this.asks.delete(line);
    this.work.answered(line, answer);
    this.lastNews = this.host.ledger.clock.monotonic();
    this.host.toAgent({ ...answer, jsonrpc: "2.0", id });
    for (const watcher of this.watchers) watcher.withdraw(line);
    if (!this.log.isEnding)
      this.host.ledger.store.answer(this.log.name, line, answer).catch(this.host.ledger.warn);
  }

  reply({ result, error }: Message): void {
    if (this.log.isEnding) return;
    if (error === undefined || error === null) this.recorder.result(result);
    else this.fail(error);
  }

  /** It reaches the agent once, however often it is called. */
  cancel(): void {
    // A cancel must not overtake the prompt. It is in the store, where the turn finds it once it has started.
    if (!this.isStarted || this.cancelled.aborted || this.log.isEnding) return;
    this.canceller.abort();
    if (this.recorder.holdsEnd) this.work.take({ type: "cancel" });
    if (this.asks.size > 0) this.spoiled ??= REFUSED_ASK;
    const { sessionId, key } = this.id;
    this.host.toAgent({ jsonrpc: "2.0", method: "session/cancel", params: withMeta({ sessionId }, { key }) });
    this.dropAsks();
    if (!this.recorder.holdsEnd) this.host.cancelled(this);
  }

  /** The agent is gone. */
  lose(loss: Loss): void {
    this.end((entry) => ({ ...entry, state: "interrupted", loss }));
  }

  private fail(error: unknown): void {
    const { verdict, cause, transient, retryAfterMs } = verdictOf(error);
    if (verdict !== "safe-to-resend" || this.active || this.recorder.mayBeInserted) {
      this.recorder.error(error);
      return;
    }
    const claim = { verdict, reason: "agent-rejected", cause: cause ?? "agent-error", transient } as const;
    this.refusal = {
      error: withVerdict(error, { ...claim, ...(retryAfterMs !== undefined && { retryAfterMs }) }),
    };
    this.end(release);
  }

  private async releaseEnd(): Promise<void> {
    const stopped = await this.host.keeper?.stopLeftovers(this);
    if (!stopped || !this.recorder.holdsEnd || this.log.isEnding) return;
    const { answer } = this.work.state;
    // A turn that showed no work keeps the agent's word. Its client judges that, as it does without a ledger.
    const stopReason = answer?.type === "answered" ? answer.stopReason : "end_turn";
    if (this.asks.size > 0) this.spoiled ??= REFUSED_ASK;
    this.recorder.releaseEnd(stopReason, stopped);
  }

  private finish(line: Line, stopReason: string | null): void {
    // We cut the work short, so whatever the agent says now, the turn was not completed.
    const loss = this.abandoned ? this.abandonment() : stopReason === "end_turn" ? this.spoiled : null;
    if (loss !== null) {
      this.lose(loss);
      return;
    }
    this.log.add(line, "first");
    this.end((entry) => ({ ...entry, state: stateAfterTurn(stopReason) }));
  }

  /** A cancel ends the turn, but not always a command that it started. */
  private abandonment(): Loss {
    return { ...ABANDONED, mayGoOn: this.work.hasRunningTool || this.spoiled?.mayGoOn === true };
  }

  private end(decide: (entry: Entry) => Entry): void {
    this.stopPolling();
    this.work.close();
    this.log.end(decide);
    this.dropAsks();
  }

  private dropAsks(): void {
    for (const line of [...this.asks.keys()]) this.answer(line, CANCELLED_ANSWER);
  }

  private tell(): void {
    this.lastNews = this.host.ledger.clock.monotonic();
    for (const [line, id] of this.reports) {
      if (!this.log.isDurable(line)) break;
      this.reports.delete(line);
      this.host.toAgent({ jsonrpc: "2.0", id, result: {} });
    }
    if (this.log.final !== null) this.host.ended(this);
    for (const watcher of [...this.watchers]) watcher.wake();
  }

  /** A client of another process sends its cancel and its answers through the store. */
  private watchStore(): void {
    const { clock, warn } = this.host.ledger;
    const poll = async (): Promise<void> => {
      await this.readStore().catch(warn);
      if (!this.log.isEnding) this.watchStore();
    };
    // Unreferenced: an agent on stdio whose client has left exits when it has only an answer to wait for.
    this.stopPolling = clock.after(POLL_MS, poll, { unref: true });
  }

  private async readStore(): Promise<void> {
    const { store, clock } = this.host.ledger;
    if (this.watchers.size > 0) this.lastNews = clock.monotonic();
    this.abandoned ||= clock.monotonic() - this.lastNews > ABANDONED_MS;
    if (this.abandoned || (await store.read(this.id)).cancelRequested) this.cancel();
    if (this.asks.size === 0) return;
    for (const [line, answer] of await store.answers(this.log.name)) this.answer(line, answer as Message);
  }
}
