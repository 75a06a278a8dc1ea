import { sessionIdIn, withMeta, withVerdict } from "../acp/extension.js";
import { PERMISSION } from "../acp/methods.js";
import { isActivity } from "../acp/updates.js";
import { isEcho, stateUpdate, type TurnEnd, V2Turn } from "../acp/v2-turn.js";
import { verdictOf } from "../acp/verdict-of.js";
import { ACTION_RESULT } from "../core/actions.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import { type Entry, type Loss, type Recording, release, stateAfterTurn } from "../core/ledger.js";
import type { Message } from "../core/link.js";
import { OPEN_REQUESTS } from "../rpc/limits.js";
import { TOO_MANY } from "../rpc/peer.js";
import type { EntryId } from "../store/ledger-store.js";
import type { Ledger } from "./ledger.js";
import { ABANDONED_MS, POLL_MS } from "./limits.js";
import { type Line, TurnLog } from "./turn-log.js";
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
  /** The agent's `end_turn`, which is kept back until the turn's work is over, so that a replay has all of it. */
  private heldEnd: Line | null = null;
  /** On v2, an `end_turn` that came before the response. Only the response can tell whether it is this turn's. */
  private earlyEnd: Line | null = null;
  private v2: V2Turn | null = null;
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
    this.lastNews = host.ledger.clock.monotonic();
  }

  /** `busy` is null on v1. On v2 it is whether the session already has foreground work. */
  start(busy: boolean | null, background: readonly string[]): void {
    this.work.start(background);
    this.watchStore();
    if (busy === null) return;
    this.v2 = new V2Turn(busy);
    // The agent will not say it again, and a client that joins later must see the change to idle as a change.
    if (busy && this.recording.whole)
      this.log.add({ notify: stateUpdate(this.id.sessionId, { state: "running" }) }, "soon");
  }

  notification(message: Message): void {
    const update = message.method === "session/update" ? fieldsOf(fieldsOf(message.params).update) : {};
    const isOwn = sessionIdIn(message.params) === this.id.sessionId;
    if (isOwn && isEcho(update)) this.showEarlyEnd();
    const wasBusy = this.v2?.busy === true;
    const end = isOwn ? (this.v2?.take(update) ?? null) : null;
    this.active ||= isActivity(update.sessionUpdate);
    if (message.method === "session/update") this.work.update(message.params, isOwn);
    if (message.method === ACTION_RESULT) this.work.gotResult(message.params);
    const isState = isOwn && update.sessionUpdate === "state_update";
    const withBackground = (held: Fields): Fields => ({ ...held, background: update.background });
    if (this.heldEnd !== null && isState) {
      // A client would take any change to idle for the turn's end.
      this.heldEnd = amended(this.heldEnd, withBackground);
    } else if (this.earlyEnd !== null && isState) {
      this.earlyEnd = amended(this.earlyEnd, withBackground);
    } else if (isState && wasBusy && this.endsEarly(update)) {
      this.earlyEnd = { notify: message };
    } else if (end === null) {
      this.log.add(
        { notify: message },
        isAboutTool(update) || message.method === ACTION_RESULT ? "now" : "soon",
      );
    } else {
      const failure = end.error === undefined ? {} : { error: incorporated(end.error) };
      const params = { ...fieldsOf(message.params), update: { ...update, ...failure } };
      this.finishAfterWork({ notify: { ...message, params } }, end.stopReason);
    }
  }

  private endsEarly({ stopReason }: Fields): boolean {
    const { v2 } = this;
    return v2?.begun === true && !v2.inserted && !v2.busy && this.waitsAfter(stopReason);
  }

  /** The end was that of another message, so the client gets it as it came. */
  private showEarlyEnd(): void {
    if (this.earlyEnd === null) return;
    this.log.add(this.earlyEnd, "soon");
    if (this.v2?.busy) this.log.add({ notify: stateUpdate(this.id.sessionId, { state: "running" }) }, "soon");
    this.earlyEnd = null;
  }

  /** Any request shows that the handler is at work, also one that is not recorded. */
  sawRequest(): void {
    this.active = true;
  }

  /** A request for a permission, a file or a terminal has failed, since no client was there to answer it. */
  wentUnserved(method: string): void {
    const detail = `no client was there to answer ${method}`;
    // A client that left may have started the command.
    const mayGoOn = method.startsWith("terminal/");
    if (mayGoOn || method.startsWith("fs/") || method === PERMISSION)
      this.spoiled = this.spoiled?.mayGoOn ? this.spoiled : { cause: "link-closed", detail, mayGoOn };
  }

  ask({ id, ...request }: Message): void {
    if (this.cancelled.aborted || this.asks.size >= OPEN_REQUESTS) {
      this.spoiled ??= REFUSED_ASK;
      this.host.toAgent({ ...(this.cancelled.aborted ? CANCELLED_ANSWER : TOO_MANY), jsonrpc: "2.0", id });
      return;
    }
    this.asks.set(this.log.length, id);
    if (request.method === PERMISSION) this.work.asked(this.log.length, request.params);
    else this.work.acted(this.log.length, request.params);
    // Durable first, so that the log has all that led up to any action which is granted.
    this.log.add({ ask: request }, "first");
  }

  /** Logged as a notification, so that every client that joins the turn gets it, and none has to be there now. */
  witnessed({ id, ...report }: Message): void {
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
    if (error !== undefined && error !== null) {
      this.fail(error);
      return;
    }
    const { stopReason, messageId } = fieldsOf(result);
    const line = { reply: { result } };
    if (this.v2 === null) {
      this.finishAfterWork(line, typeof stopReason === "string" ? stopReason : null);
      return;
    }
    if (typeof messageId !== "string") {
      this.finish(line, null);
      return;
    }
    const end: TurnEnd | null = this.v2.insert(messageId);
    if (end === null) this.showEarlyEnd();
    if (!this.recording.whole) {
      this.finish(line, "end_turn");
    } else if (end !== null && this.earlyEnd === null) {
      this.finish(line, end.stopReason);
    } else {
      this.log.add(line, "first");
      if (this.earlyEnd !== null) this.finishAfterWork(this.earlyEnd, "end_turn");
      this.earlyEnd = null;
    }
  }

  /** It reaches the agent once, however often it is called. */
  cancel(): void {
    if (this.cancelled.aborted || this.log.isEnding) return;
    this.canceller.abort();
    if (this.heldEnd !== null) this.work.take({ type: "cancel" });
    if (this.asks.size > 0) this.spoiled ??= REFUSED_ASK;
    const { sessionId, key } = this.id;
    this.host.toAgent({ jsonrpc: "2.0", method: "session/cancel", params: withMeta({ sessionId }, { key }) });
    this.dropAsks();
    if (this.heldEnd === null) this.host.cancelled(this);
  }

  /** The agent is gone. */
  lose(loss: Loss): void {
    this.end((entry) => ({ ...entry, state: "interrupted", loss }));
  }

  private fail(error: unknown): void {
    const { verdict, cause, transient, retryAfterMs } = verdictOf(error);
    if (verdict !== "safe-to-resend" || this.active || this.v2?.begun) {
      this.finish({ reply: { error: incorporated(error) } }, null);
      return;
    }
    const claim = { verdict, reason: "agent-rejected", cause: cause ?? "agent-error", transient } as const;
    this.refusal = {
      error: withVerdict(error, { ...claim, ...(retryAfterMs !== undefined && { retryAfterMs }) }),
    };
    this.end(release);
  }

  private waitsAfter(stopReason: unknown): boolean {
    return (
      stopReason === "end_turn" && !this.cancelled.aborted && this.work.state.rules.backgroundMs !== null
    );
  }

  private finishAfterWork(line: Line, stopReason: string | null): void {
    if (!this.waitsAfter(stopReason)) {
      this.finish(line, stopReason);
      return;
    }
    this.heldEnd = line;
    this.work.ended();
  }

  private async releaseEnd(): Promise<void> {
    const stopped = await this.host.keeper?.stopLeftovers(this);
    if (!stopped || this.heldEnd === null || this.log.isEnding) return;
    const { answer } = this.work.state;
    // A turn that showed no work keeps the agent's word. Its client judges that, as it does without a ledger.
    const stopReason = answer?.type === "answered" ? answer.stopReason : "end_turn";
    if (this.asks.size > 0) this.spoiled ??= REFUSED_ASK;
    this.finish(
      amended(this.heldEnd, (held) => withMeta({ ...held, stopReason }, { stopped })),
      stopReason,
    );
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

export function isAboutTool({ sessionUpdate }: Fields): boolean {
  return typeof sessionUpdate === "string" && sessionUpdate.startsWith("tool_call");
}

/** Changes the fields that end a turn: a response's result on v1, and an update on v2. */
function amended(end: Line, change: (fields: Fields) => Fields): Line {
  if ("reply" in end) return { reply: { result: change(fieldsOf(end.reply.result)) } };
  if (!("notify" in end)) return end;
  const params = fieldsOf(end.notify.params);
  return { notify: { ...end.notify, params: { ...params, update: change(fieldsOf(params.update)) } } };
}

function incorporated(error: unknown): Fields {
  const { cause, transient, retryAfterMs } = verdictOf(error);
  return withVerdict(error, {
    verdict: "incorporated",
    reason: "acknowledged",
    cause: cause ?? "agent-error",
    transient,
    ...(retryAfterMs !== undefined && { retryAfterMs }),
  });
}
