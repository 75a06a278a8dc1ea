import { seconds } from "../base/clock.js";
import type {
  AgentClient,
  Answer,
  OpenedTurn,
  Outgoing,
  Request,
  TurnListener,
} from "../core/agent-client.js";
import { type Ending, isNormal } from "../core/attempts.js";
import { begin, withConversation, withEvidence, withLastAttempt } from "../core/change.js";
import { hasResult } from "../core/journal.js";
import { CANCEL_MS, CHECKPOINT_MS, TOOL_SILENCE_FACTOR } from "../core/limits.js";
import type { Action, Decision, Settings } from "../core/model.js";
import { place } from "../core/tasks.js";
import type { Failure } from "../core/verdicts.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { Deadlines } from "./deadlines.js";
import { TurnJournal } from "./turn-journal.js";

/** For evidence. Nothing is done on it before the turn ends, and to lose it in a crash is like never having heard. */
const DEFERRED = true;
const LINK_CLOSED: Failure = { cause: "link-closed", detail: "the link to the agent was closed" };
const UNRECORDED: Failure = { cause: "client-crashed", detail: "the outbox could not be written" };
const CANCELLED: Failure = { cause: "stopped-early", detail: "it was cancelled with a request open" };

/** One attempt on one connection: it keeps the deadlines, and gathers how the attempt ended. */
export class Turn implements TurnListener {
  readonly key: string;
  /** Resolves when there is nothing left to wait for. The turn still listens until `detach`. */
  readonly quiet: Promise<void>;
  readonly journal: TurnJournal;
  text = "";
  active = false;
  wasNoticed = false;
  changedSession = false;
  updates = 0;
  answer: Answer | null = null;

  private opened: OpenedTurn | null = null;
  /** The first thing that cut the turn short: a deadline, a dead link or a stop. */
  private failure: Failure | null = null;
  private neverLeft = false;
  private lostAWrite = false;
  private debts = 0;
  private silenceDue = 0;
  private detached = false;
  private readonly onDetach: (() => void)[] = [];
  private isClosing = false;
  /** Made only when asked for, since an abort costs as much as a tenth of a quick turn. */
  private closer: AbortController | null = null;
  private readonly deadlines: Deadlines<"silence" | "turn" | "cancel" | "checkpoint">;
  private goQuiet: () => void = () => {};

  constructor(
    private readonly claimed: ClaimedPrompt,
    private readonly client: AgentClient,
    /** When the attempt began, which for a rejoin is before now. */
    readonly since: number,
    /** A write that failed. The run cannot go on without its store or its lease. */
    private readonly fail: (error: unknown) => void,
    /** How many of its updates the caller has had, before a rejoin. */
    private readonly shown: number = 0,
  ) {
    this.key = claimed.prompt.key;
    this.deadlines = new Deadlines(claimed.context.clock);
    this.journal = new TurnJournal(claimed, (decide) => this.commit(decide), fail);
    this.quiet = new Promise((resolve) => {
      this.goQuiet = resolve;
    });
  }

  get closing(): AbortSignal {
    this.closer ??= new AbortController();
    if (this.isClosing) this.closer.abort();
    return this.closer.signal;
  }

  /** Whether it was cut short, so that the agent may still be at work on it or be stuck. */
  get wasCut(): boolean {
    return this.failure !== null;
  }

  get isSpoiled(): boolean {
    return this.journal.spoiled !== null || this.client.inputClosed;
  }

  get isTentative(): boolean {
    return this.opened?.tentative === true;
  }

  /** The longer of what has arrived and what is stored, since a rejoin starts again from the first word. */
  get bestText(): string | null {
    const stored = this.claimed.view.text;
    return this.answer?.type !== "answered" && (stored?.length ?? 0) >= this.text.length ? stored : this.text;
  }

  /** Writes the prompt. The attempt must be committed by now. */
  start(outgoing: Outgoing): boolean {
    if (!this.isClosing) this.opened = this.client.startTurn(outgoing, this);
    if (this.opened === null) {
      this.close();
      return false;
    }
    const { turnMs } = this.claimed.context.policy;
    // Counted from now also in a rejoin, or a turn that ended in time would time out as it is replayed.
    if (turnMs !== null)
      this.deadlines.set("turn", turnMs, () => this.timeOut(`the turn took over ${seconds(turnMs)}`));
    this.watchSilence();
    if (this.claimed.prompt.cancelRequested || this.claimed.attempt.cancelSent) this.cancel();
    return true;
  }

  /** Asks the agent to end the turn, and gives it a short time to do so. */
  cancel(): void {
    if (this.isClosing) return;
    this.deadlines.clear("silence", "turn");
    // Commit, then write: a cancel can erase the turn from the history, and a later look at that must know.
    const { spoiled } = this.journal;
    void this.commit((current) => withLastAttempt(begin(current), { cancelSent: true, spoiled })).then(
      (durable) => {
        if (durable && this.answer === null) this.opened?.cancel();
      },
    );
    this.startClosing();
    const detail = `the agent did not confirm the cancel within ${seconds(CANCEL_MS)}`;
    this.deadlines.set("cancel", CANCEL_MS, () => this.cut({ cause: "timeout", detail }));
  }

  /** Stops waiting for an answer. */
  cut(failure: Failure): void {
    if (this.answer === null) this.failure ??= failure;
    this.close();
  }

  detach(): void {
    this.close();
    this.detached = true;
    this.deadlines.clear("checkpoint");
    this.opened?.detach();
    for (const tell of this.onDetach.splice(0)) tell();
  }

  ending(): Ending {
    const cutBy = this.failure ?? LINK_CLOSED;
    if (this.opened === null || this.neverLeft) return { type: "not-sent", failure: cutBy };
    if (this.answer === null) return { type: "cut", failure: cutBy };
    const { spoiled, barred } = this.journal;
    if (this.answer.type === "answered") return { ...this.answer, failure: spoiled ?? barred };
    const ours = spoiled?.cause === "stopped-early" ? null : spoiled;
    const failure = ours ?? this.failure ?? this.answer.failure;
    // A timeout says that we heard all there was. If the ledger has lost the turn, the agent worked on unheard.
    const isUnheard = this.answer.mayGoOn !== undefined && this.answer.failure.cause === "link-closed";
    return isUnheard && failure.cause === "timeout" ? this.answer : { ...this.answer, failure };
  }

  /**
   * A follow-up after the agent's own failure rests on a journal of all that it said. With a write lost, the turn
   * counts as one that we crashed in. Call it inside the commit, by when each earlier write has landed or failed.
   */
  asRecorded(ending: Ending): Ending {
    if (!this.lostAWrite || !this.active || ending.type === "not-sent") return ending;
    const cause = ending.failure?.cause;
    const barsFollowUp = cause === "permission-denied" || cause === "action-unconfirmed";
    return isNormal(ending) || barsFollowUp ? ending : { ...ending, failure: UNRECORDED };
  }

  heard(active: boolean): void {
    this.watchSilence();
    if (!active || this.active) return;
    this.active = true;
    void this.commit((current) => withEvidence(begin(current), "activity-seen"), DEFERRED);
  }

  noticed(): void {
    this.wasNoticed = true;
  }

  acknowledged(): void {
    this.active = true;
    void this.commit((current) => withEvidence(begin(current), "acknowledged"), DEFERRED);
  }

  placed(sessionId: string, taskId: string | null): void {
    this.active = true;
    this.changedSession = true;
    void this.commit((current) => place(current, sessionId, taskId));
  }

  unsent(failure: Failure): void {
    this.neverLeft = !this.active;
    this.cut(failure);
  }

  isNews(): boolean {
    return ++this.updates > this.shown;
  }

  said(text: string, whole: boolean = false): void {
    this.text = whole ? text : this.text + text;
    this.journal.barred = null;
    if (this.deadlines.has("checkpoint")) return;
    this.deadlines.set("checkpoint", CHECKPOINT_MS, () =>
      this.commit((s) => ({ ...begin(s), text: this.bestText })),
    );
  }

  reported(action: Action): void {
    const over = hasResult(action.status);
    // A stopping agent reports the commands that it kills as completed.
    const doubtful = over && (this.isClosing || this.client.inputClosed);
    this.journal.report(
      doubtful ? { ...action, status: "in_progress" } : action,
      this.updates > this.shown || this.shown === 0,
    );
    this.watchSilence();
  }

  settingsChanged(changes: Settings, isMode: boolean): void {
    this.changedSession = true;
    void this.commit((current) => {
      const { session } = current.conversation;
      if (session === null) return begin(current);
      const config = { ...session.settings.config, ...changes.config };
      const settings = { ...session.settings, ...changes, config };
      return withConversation(begin(current), {
        session: { ...session, settings, ...(isMode && { modeChanged: true }) },
      });
    });
  }

  bars(request: Request): Promise<boolean> {
    return this.journal.bars(request);
  }

  async grant(request: Request, always: boolean = false): Promise<boolean> {
    this.heard(true);
    // As with another mode, the agent may stop asking in this session, whatever a later run assumes.
    if (always) this.settingsChanged({ config: {} }, true);
    // A caller's grant reaches the agent whatever we say, so the guard must know of it even after our timeout.
    const isCallers = this.claimed.context.policy.interactive === true && this.client.open;
    const granted = await this.journal.grant(request, always, () => this.isClosing && !isCallers);
    // A cancel from another process may have reached the store ahead of our next look at it.
    if (this.claimed.prompt.cancelRequested) this.cancel();
    this.watchSilence();
    return granted && !this.isClosing;
  }

  deny(request: Request, unwanted: string | null): Promise<void> {
    return this.journal.deny(
      request,
      unwanted === null ? null : { cause: "permission-denied", detail: unwanted },
    );
  }

  async withdraw(request: Request): Promise<void> {
    if (this.answer !== null) return;
    // Over a dead link our answer reaches nobody, and a ledger will ask again.
    const isHeard = this.client.ledger === null || this.client.open;
    await this.journal.withdraw(request, this.isClosing && isHeard ? (this.failure ?? CANCELLED) : null);
  }

  async owing<T>(answer: Promise<T>): Promise<T> {
    this.debts++;
    this.watchSilence();
    try {
      return await answer;
    } finally {
      this.debts--;
      this.watchSilence();
    }
  }

  answered(answer: Answer): void {
    // Closing its input makes an agent abort its commands, and then answer as if all were well. A ledger
    // keeps that from its agent, and gives the same answer again on the next connection.
    const { inputClosed, ledger } = this.client;
    const isStop = answer.type === "answered" && answer.stopReason !== "cancelled";
    if (inputClosed && ledger === null) this.journal.spoiled = this.failure ?? LINK_CLOSED;
    if (!inputClosed || (ledger === null && isStop)) this.answer = answer;
    // Whatever follows the answer belongs to no turn. After an error we listen on, since work may go on.
    if (answer.type === "answered") this.opened?.detach();
    this.close();
  }

  private timeOut(detail: string): void {
    this.failure ??= { cause: "timeout", detail };
    this.journal.spoiled = this.failure;
    this.cancel();
  }

  private watchSilence(): void {
    if (this.isClosing || this.debts > 0) {
      this.deadlines.clear("silence");
      return;
    }
    const { policy, clock } = this.claimed.context;
    const ms = policy.idleMs * (this.journal.open.size > 0 ? TOOL_SILENCE_FACTOR : 1);
    const due = clock.now() + ms;
    // Chunks come by the dozen in a millisecond, and each new timer has its cost.
    if (due === this.silenceDue && this.deadlines.has("silence")) return;
    this.silenceDue = due;
    this.deadlines.set("silence", ms, () => this.timeOut(`the agent was silent for ${seconds(ms)}`));
  }

  private startClosing(): void {
    this.isClosing = true;
    this.closer?.abort();
  }

  private close(): void {
    this.startClosing();
    this.deadlines.clear("silence", "turn", "cancel");
    this.goQuiet();
  }

  /** Writes are applied in the order made, so these land before the ending does. */
  private async commit(decide: Decision, deferred?: boolean): Promise<boolean> {
    // A handler of the caller's can end long after the turn, when the lease is no longer ours.
    if (this.detached) return false;
    try {
      await this.claimed.change(decide, deferred);
      return true;
    } catch (error) {
      this.lostAWrite = true;
      this.fail(error);
      this.cut(UNRECORDED);
      // An agent that got a refusal which is not on record could end the turn as if all were well.
      if (!this.detached) await new Promise<void>((resolve) => this.onDetach.push(resolve));
      return false;
    }
  }
}
