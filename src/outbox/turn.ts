import type { Ending } from "../core/attempts.js";
import { begin, note, withConversation, withEvidence, withPrompt } from "../core/change.js";
import type { Action, Block, Change, Decision, Settings } from "../core/model.js";
import type { Trouble } from "../core/verdicts.js";
import { seconds } from "./clock.js";
import type { Answer, Connection, OpenedTurn, TurnListener } from "./dialect.js";
import type { Job } from "./job.js";
import { CANCEL_MS, CHECKPOINT_MS, TOOL_SILENCE_FACTOR } from "./limits.js";

type Timer = "silence" | "turn" | "cancel" | "checkpoint";

const LINK_CLOSED: Trouble = { cause: "link-closed", detail: "the link to the agent was closed" };
const CANCELLED: Trouble = { cause: "stopped-early", detail: "it was cancelled with a request open" };

/** One attempt on the wire: it keeps the deadlines and the journal, and gathers how the attempt ended. */
export class Turn implements TurnListener {
  readonly key: string;
  readonly since: number;
  /** Resolves when there is nothing left to wait for. The turn still listens until `detach`. */
  readonly quiet: Promise<void>;
  text = "";
  active = false;
  readonly openTools = new Set<string>();

  private opened: OpenedTurn | null = null;
  private answer: Answer | null = null;
  /** The first thing that cut the turn short: a deadline, a dead link or a stop. */
  private trouble: Trouble | null = null;
  /** Set once a normal end would no longer mean that the work was done. */
  private spoiled: Trouble | null = null;
  private debts = 0;
  private detached = false;
  private readonly closer = new AbortController();
  private readonly timers = new Map<Timer, () => void>();
  private goQuiet: () => void = () => {};

  constructor(
    private readonly job: Job,
    private readonly connection: Connection,
    /** A write that failed. The run cannot go on without its store or its lease. */
    private readonly fail: (error: unknown) => void,
  ) {
    this.key = job.prompt.key;
    this.since = job.context.clock.now();
    this.quiet = new Promise((resolve) => {
      this.goQuiet = resolve;
    });
  }

  get closing(): AbortSignal {
    return this.closer.signal;
  }

  /** Whether it was cut short, so that the agent may still be at work on it or be stuck. */
  get wasCut(): boolean {
    return this.trouble !== null;
  }

  /** Writes the prompt. The attempt must be committed by now. */
  start(sessionId: string, content: readonly Block[]): boolean {
    if (!this.closing.aborted) this.opened = this.connection.startTurn(sessionId, content, this);
    if (this.opened === null) {
      this.close();
      return false;
    }
    const { turnMs } = this.job.context.policy;
    if (turnMs !== null)
      this.arm("turn", turnMs, () => this.timeOut(`the turn took over ${seconds(turnMs)}`));
    this.watchSilence();
    return true;
  }

  /** Asks the agent to end the turn, and gives it a short time to do so. */
  cancel(): void {
    if (this.closing.aborted) return;
    this.opened?.cancel();
    this.closer.abort();
    this.disarm("silence", "turn");
    const detail = `the agent did not confirm the cancel within ${seconds(CANCEL_MS)}`;
    this.arm("cancel", CANCEL_MS, () => this.cut({ cause: "timeout", detail }));
  }

  /** Stops waiting for an answer. */
  cut(trouble: Trouble): void {
    if (this.answer === null) this.trouble ??= trouble;
    this.close();
  }

  detach(): void {
    this.detached = true;
    this.close();
    this.disarm("checkpoint");
    this.opened?.detach();
  }

  ending(): Ending {
    const trouble = this.trouble ?? LINK_CLOSED;
    if (this.opened === null) return { type: "not-sent", trouble };
    if (this.answer === null) return { type: "cut", trouble };
    if (this.answer.type === "answered") return { ...this.answer, trouble: this.spoiled };
    return { ...this.answer, trouble: this.trouble ?? this.answer.trouble };
  }

  heard(active: boolean): void {
    this.watchSilence();
    if (!active || this.active) return;
    this.active = true;
    this.record((subject) => withEvidence(begin(subject), "activity-seen"));
  }

  said(text: string): void {
    this.text += text;
    if (this.timers.has("checkpoint")) return;
    this.arm("checkpoint", CHECKPOINT_MS, () => this.record((s) => ({ ...begin(s), text: this.text })));
  }

  reported(action: Action): void {
    const over = action.status === "completed" || action.status === "failed";
    // A stopping agent reports the commands that it kills as completed.
    const doubtful = over && (this.closing.aborted || this.connection.inputClosed);
    if (!over) this.openTools.add(action.id);
    else if (!doubtful) this.openTools.delete(action.id);
    this.watchSilence();
    this.journal(doubtful ? { ...action, status: "in_progress" } : action);
  }

  settingsChanged(changes: Settings): void {
    this.record((subject) => {
      const { session } = subject.conversation;
      if (session === null) return begin(subject);
      const config = { ...session.settings.config, ...changes.config };
      const settings = { ...session.settings, ...changes, config };
      return withConversation(begin(subject), { session: { ...session, settings } });
    });
  }

  async grant(action: Omit<Action, "status">): Promise<boolean> {
    if (this.closing.aborted) return false;
    try {
      await this.job.change((subject) => {
        const barred = subject.prompt.cancelRequested || this.closing.aborted;
        return barred ? begin(subject) : journalled(begin(subject), { ...action, status: "granted" });
      });
    } catch (error) {
      this.fail(error);
      return false;
    }
    // A cancel from another process may have reached the store ahead of our next look at it.
    if (this.job.prompt.cancelRequested) this.cancel();
    if (this.closing.aborted) return false;
    this.openTools.add(action.id);
    this.watchSilence();
    return true;
  }

  deny(action: Omit<Action, "status">, unwanted: string | null): void {
    if (unwanted !== null) this.spoiled ??= { cause: "permission-denied", detail: unwanted };
    this.openTools.delete(action.id);
    this.record((subject) => {
      const counted = withPrompt(begin(subject), { denied: subject.prompt.denied + 1 });
      return journalled(counted, { ...action, status: "denied" });
    });
  }

  withdraw(action: Omit<Action, "status">): void {
    if (this.answer !== null) return;
    if (this.closing.aborted) this.spoiled ??= this.trouble ?? CANCELLED;
    this.openTools.delete(action.id);
    this.journal({ ...action, status: "withdrawn" });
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
    // Closing its input makes an agent abort its commands, and then answer as if all were well.
    const { inputClosed } = this.connection;
    if (inputClosed) this.spoiled = this.trouble ?? LINK_CLOSED;
    if (!inputClosed || (answer.type === "answered" && answer.stopReason !== "cancelled"))
      this.answer = answer;
    // Whatever follows the answer belongs to no turn. After an error we listen on, since work may go on.
    if (answer.type === "answered") this.opened?.detach();
    this.close();
  }

  private timeOut(detail: string): void {
    this.trouble ??= { cause: "timeout", detail };
    this.spoiled = this.trouble;
    this.cancel();
  }

  private watchSilence(): void {
    this.disarm("silence");
    if (this.closing.aborted || this.debts > 0) return;
    const ms = this.job.context.policy.idleMs * (this.openTools.size > 0 ? TOOL_SILENCE_FACTOR : 1);
    this.arm("silence", ms, () => this.timeOut(`the agent was silent for ${seconds(ms)}`));
  }

  private close(): void {
    this.closer.abort();
    this.disarm("silence", "turn", "cancel");
    this.goQuiet();
  }

  private journal(action: Action): void {
    this.record((subject) => journalled(begin(subject), action));
  }

  /** Writes are applied in the order made, so these land before the ending does. */
  private record(decide: Decision): void {
    // A handler of the caller's can end long after the turn, when the lease is no longer ours.
    if (!this.detached) this.job.change(decide).catch(this.fail);
  }

  private arm(timer: Timer, ms: number, fire: () => void): void {
    const callOff = this.job.context.clock.after(ms, () => {
      this.timers.delete(timer);
      fire();
    });
    this.timers.set(timer, callOff);
  }

  private disarm(...timers: Timer[]): void {
    for (const timer of timers) {
      this.timers.get(timer)?.();
      this.timers.delete(timer);
    }
  }
}

function journalled(change: Change, action: Action): Change {
  return note(change, { type: "action", ...action });
}
