import type { Request } from "../core/agent-client.js";
import { begin, note, withLastAttempt, withPrompt } from "../core/change.js";
import { guard, guardedCalls } from "../core/follow-up.js";
import { hasResult, isWrite, type ToolCall } from "../core/journal.js";
import type { Action, Change, Decision } from "../core/model.js";
import type { Failure } from "../core/verdicts.js";
import { withdraw } from "./assumed.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";

/** Commits a decision. Gives false if the store or the lease has failed, or the turn is over. */
export type Commit = (decide: Decision) => Promise<boolean>;

/** The actions of one attempt: what was asked for, granted and reported, and which are still open. */
export class TurnJournal {
  readonly open = new Set<string>();
  /** Set once a normal end would no longer mean that the work was done. */
  spoiled: Failure | null = null;
  /** Resolves once the assumptions that this turn has broken are withdrawn. */
  withdrawals: Promise<void> = Promise.resolve();
  /** The turn has had a tool call or a request. */
  used = false;
  /**
   * Set from a denial of the guard's until the agent next speaks. Some agents end their turn at a denial, as if
   * all were done, and then the rest of the work has not been begun.
   */
  barred: Failure | null = null;
  private readonly asked = new Set<string>();
  /** The calls that the guard denied before a rejoin. */
  private readonly barredBefore = new Set<string>();
  private guarded: readonly ToolCall[] = [];

  constructor(
    private readonly claimed: ClaimedPrompt,
    private readonly commit: Commit,
    private readonly fail: (error: unknown) => void,
  ) {}

  /** Picks up from the store, since a rejoined turn does not ask again for what has been answered. */
  recall(toolCalls: readonly ToolCall[]): void {
    const { prompt, attempt } = this.claimed;
    this.guarded = guardedCalls(prompt, toolCalls);
    this.spoiled = attempt.spoiled;
    for (const { id, attempt: number, grantedAt, status, title } of toolCalls) {
      if (number !== prompt.attempts.length) continue;
      if (status === "denied" && this.guarded.some((call) => call.title === title)) {
        this.barredBefore.add(id);
        this.barred = stoppedAt(title);
      }
      if (grantedAt !== null || status === "denied" || status === "withdrawn") this.asked.add(id);
      if (status === "granted" || status === "in_progress") this.open.add(id);
    }
  }

  report(action: Action, isNews: boolean): void {
    const { id, kind, status, title } = action;
    this.used = true;
    if (hasResult(status)) this.open.delete(id);
    else this.open.add(id);
    // The replay of a rejoin lacks the request, so the call's own updates show where the denial came.
    if (this.barredBefore.has(id)) this.barred = stoppedAt(title);
    if (!isNews) return;
    void this.commit((current) => journalled(begin(current), action));
    // Only now: some agents announce a call as running before they ask.
    if (status === "completed" && isWrite(kind) && !this.asked.has(id))
      this.stopsAsking(`it ran "${title}" unasked`);
  }

  async bars(request: Request): Promise<boolean> {
    this.used = true;
    this.asked.add(request.id);
    const ruling = guard(this.guarded, request);
    if (ruling === "free") return false;
    this.barred = stoppedAt(request.title);
    const detail = `the agent asked again for "${request.title}", and it is not known whether that took effect`;
    await this.deny(request, ruling === "done" ? null : { cause: "action-unconfirmed", detail });
    return true;
  }

  /** `isClosing` is read inside the transaction, so that no grant is recorded after a cancel. */
  async grant(request: Request, always: boolean, isClosing: () => boolean): Promise<boolean> {
    if (always) this.stopsAsking(`"${request.title}" was allowed for always`);
    let granted = false;
    const committed = await this.commit((current) => {
      granted = !current.prompt.cancelRequested && !isClosing();
      return granted
        ? journalled(begin(current), { ...request, status: "granted", ...(always && { always }) })
        : begin(current);
    });
    if (committed && granted) this.open.add(request.id);
    return committed && granted;
  }

  async deny(request: Request, spoils: Failure | null): Promise<void> {
    await this.refuse({ ...request, status: "denied" }, spoils);
  }

  async withdraw(request: Request, spoils: Failure | null): Promise<void> {
    await this.refuse({ ...request, status: "withdrawn" }, spoils);
  }

  /** Durable before the agent hears of it: after a crash of ours, a rejoin must not call the turn completed. */
  private refuse({ signature: _, ...action }: Action, spoils: Failure | null): Promise<boolean> {
    this.spoiled ??= spoils;
    this.open.delete(action.id);
    return this.commit((current) => {
      const denied = current.prompt.denied + Number(action.status === "denied");
      const change = withLastAttempt(withPrompt(begin(current), { denied }), { spoiled: this.spoiled });
      return journalled(change, action);
    });
  }

  private stopsAsking(why: string): void {
    const { context } = this.claimed;
    if (context.policy.assume.includes("asks-before-acting")) {
      this.withdrawals = this.withdrawals
        .then(() => withdraw(context, "asks-before-acting", why))
        .catch(this.fail);
    }
  }
}

function stoppedAt(title: string): Failure {
  return { cause: "stopped-early", detail: `the agent stopped when it was denied a repeat of "${title}"` };
}

function journalled(change: Change, action: Action): Change {
  return note(change, { type: "action", ...action });
}
