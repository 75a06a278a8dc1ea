// Drives the reducer in core/turn.ts for one attempt on one connection. `run`, the proxy and A2A all use it.
import type { ActionAnswer, WitnessReport } from "../core/actions.js";
import type {
  LateListener,
  OpenedTurn,
  Outgoing,
  Request,
  TurnEvent,
  TurnListener,
} from "../core/agent-client.js";
import { textOf } from "../core/answer-text.js";
import type { Call } from "../core/approvals.js";
import { newsOfCall } from "../core/call-news.js";
import { begin } from "../core/change.js";
import type { ToolCall } from "../core/journal.js";
import { LATE_TEXT_MS, LATE_WAITS } from "../core/limits.js";
import type { Decision } from "../core/model.js";
import { nextDeadline, step } from "../core/turn.js";
import { spoilerOf } from "../core/turn-actions.js";
import { type Effect, isClosing, newTurn, type TurnInput, type TurnState } from "../core/turn-state.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import { answerAction } from "./answer-action.js";
import { ApprovalGate } from "./approval-gate.js";
import { withdraw } from "./assumed.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { Transcriber } from "./transcriber.js";

/** What a turn needs of its prompt. A late turn has this much without a lease. */
export type TurnPrompt = Pick<
  ClaimedPrompt,
  "context" | "view" | "prompt" | "conversation" | "attempt" | "change"
>;

export interface TurnSetting {
  /** When the attempt began, which for a rejoin is before now. */
  readonly since: number;
  /** Takes a write that failed. The worker cannot go on without its store or its lease. */
  readonly fail: (error: unknown) => void;
  /** Only for a rejoin: how many of the turn's updates the caller has had. */
  readonly shown?: number;
  /** It only takes the requests that come after the turn has completed. */
  readonly isLate?: boolean;
}

export class TurnDriver implements TurnListener {
  readonly key: string;
  readonly conversationId: string;
  readonly since: number;
  readonly isLate: boolean;
  readonly approvals: ApprovalGate | null;
  /** Resolves when there is nothing left to wait for. The turn still listens until `detach`. */
  readonly quiet: Promise<void>;
  /** Resolves once the assumptions that this turn has broken are withdrawn. */
  refutations: Promise<void> = Promise.resolve();
  state: TurnState;
  updates = 0;
  hasUsedTools = false;
  /** When the agent will ask its model again, if it has shown no work since it said so. */
  modelRetryAt: number | null = null;
  /** Null in an editor, which keeps its own transcript. */
  readonly transcriber: Transcriber | null;

  private opened: OpenedTurn | null = null;
  private timer: { readonly at: number; readonly callOff: () => void } | null = null;
  /** Made only when asked for, since an abort costs as much as a tenth of a quick turn. */
  private closer: AbortController | null = null;
  /** Null once it is detached. */
  private onDetach: (() => void)[] | null = [];
  private goQuiet: () => void = () => {};

  constructor(
    private readonly claimed: TurnPrompt,
    private readonly agent: Agent,
    private readonly setting: TurnSetting,
  ) {
    const { policy, clock } = claimed.context;
    const { client, lateMs } = agent;
    const interactive = policy.interactive === true;
    // An editor's user sees the answer and what follows it, and a task's state is its agent's last word.
    const endsAtAnswer = interactive || client.linksAfter !== undefined;
    const isRuled = policy.patterns !== null || claimed.prompt.approvals !== null;
    const rules = {
      idleMs: policy.idleMs,
      turnMs: policy.turnMs ?? (setting.isLate ? LATE_WAITS * policy.backgroundMs : null),
      backgroundMs: endsAtAnswer ? null : policy.backgroundMs,
      lateMs,
      interactive,
      isRuled,
      hasLedger: client.ledger !== null,
      seesCommands: client.commands !== undefined,
      givesResults: client.witness?.state === "live",
      rejoins: setting.shown !== undefined,
    };
    this.isLate = setting.isLate === true;
    this.transcriber = interactive
      ? null
      : new Transcriber(claimed, { rejoins: rules.rejoins, isLate: this.isLate });
    this.key = claimed.prompt.key;
    this.conversationId = claimed.conversation.id;
    this.since = setting.since;
    this.state = newTurn(rules, clock.monotonic());
    this.approvals = isRuled ? new ApprovalGate(claimed, this) : null;
    this.quiet = new Promise((resolve) => {
      this.goQuiet = resolve;
    });
  }

  /**
   * The order here is the guarantee: a step's effects, such as a grant or a cancel, reach the agent only once its
   * save is durable. The other way round, a crash in between would leave an action that the journal lacks.
   */
  take(input: TurnInput): Promise<ActionAnswer | null> | null {
    const { client } = this.agent;
    const { shown = 0 } = this.setting;
    const { started } = this.state;
    const { turn, save, deferred, effects } = step(this.state, input, {
      now: this.claimed.context.clock.monotonic(),
      linkOpen: client.open,
      inputClosed: client.inputClosed,
      isNews: shown === 0 || this.updates > shown,
    });
    this.state = turn;
    if (input.type !== "text" && input.type !== "heard") this.transcribe(input, effects, started);
    const saved =
      save.length > 0 &&
      this.commit((current) => save.reduce((change, part) => part(change), begin(current)), deferred);
    if (isClosing(turn)) this.closer?.abort();
    if (turn.phase === "quiet") this.goQuiet();
    this.setTimer();
    if (saved !== false) return saved.then((isDurable) => (isDurable ? this.perform(effects) : null));
    return effects.length > 0 ? Promise.resolve(this.perform(effects)) : null;
  }

  /** `started`: the actions that had no result before this input. */
  private transcribe(input: TurnInput, effects: readonly Effect[], started: readonly Request[]): void {
    const { transcriber } = this;
    if (transcriber === null) return;
    if (input.type === "cost") transcriber.cost(input.total);
    if (input.type === "details") transcriber.detail(input);
    const news = newsOfCall(input, effects, started, this.state);
    if (news === null) return;
    transcriber.detail({ type: "details", id: news.id, exitCode: news.exitCode, output: news.output });
    transcriber.call(news, () => this.bestText);
  }

  private checkpoint(): void {
    const text = this.bestText;
    this.transcriber?.hear(text);
    const isSilent = text === "" && this.claimed.view.text === null;
    void this.commit((current) => (isSilent ? begin(current) : { ...begin(current), text }));
  }

  /** Gives the reply among the effects, if there is one. */
  private perform(effects: readonly Effect[]): ActionAnswer | null {
    // A cancel from another process may have reached the store ahead of our next look at it.
    // An editor's own cancel has already been passed on to the agent.
    const { cancelRequested } = this.claimed.prompt;
    if (cancelRequested && this.state.phase !== "new" && !this.state.rules.interactive) this.cancel();
    const allowsNothing = cancelRequested || isClosing(this.state);
    let reply: ActionAnswer | null = null;
    for (const effect of effects) {
      if (effect.type === "reply") reply = effect.answer.run && allowsNothing ? null : effect.answer;
      else if (effect.type === "refute") this.refute(effect);
      else if (effect.type === "look-for-commands") void this.lookForCommands();
      else if (effect.type === "checkpoint") this.checkpoint();
      else if (this.state.answer === null) this.opened?.cancel();
    }
    return reply;
  }

  /** Writes are applied in the order made, so these land before the ending does. */
  async commit(decide: Decision, deferred?: boolean): Promise<boolean> {
    // A handler of the caller's can end long after the turn, when the lease is no longer ours.
    if (this.onDetach === null) return false;
    const add = this.transcriber?.take();
    try {
      await this.claimed.change(add ? (...given) => add(decide(...given)) : decide, deferred);
      return true;
    } catch (error) {
      this.setting.fail(error);
      this.take({ type: "lost-write" });
      // An agent that got a refusal which is not on record could end the turn as if all were well.
      await new Promise<void>((resolve) => this.onDetach?.push(resolve) ?? resolve());
      return false;
    }
  }

  /** A chunk only moves the deadline further off, so the timer is left to fire early rather than set anew each time. */
  private setTimer(): void {
    const at = this.onDetach === null ? Number.POSITIVE_INFINITY : nextDeadline(this.state);
    if (at >= (this.timer?.at ?? Number.POSITIVE_INFINITY)) return;
    const { clock } = this.claimed.context;
    const fire = (): void => {
      if (this.timer !== timer) return;
      this.timer = null;
      this.take({ type: "deadline" });
    };
    this.timer?.callOff();
    const ms = Math.ceil(at - clock.monotonic());
    // Timers fire before reads. If this process was held up, what has arrived meanwhile must be read first.
    const timer = { at, callOff: ms > 0 ? clock.after(ms, () => void clock.after(0, fire)) : () => {} };
    this.timer = timer;
    if (ms <= 0) void Promise.resolve().then(fire);
  }

  private refute({ assumption, why }: Extract<Effect, { type: "refute" }>): void {
    const { context } = this.claimed;
    if (!context.policy.assume.includes(assumption)) return;
    this.refutations = this.refutations
      .then(() => withdraw(context, assumption, why))
      .catch(this.setting.fail);
  }

  private async lookForCommands(): Promise<void> {
    const { own, shared } = await this.agent.commandsOf(this);
    this.take({ type: "commands", running: [...own, ...shared].map(({ command }) => command) });
  }

  /** Writes the prompt. The attempt must be committed by now. */
  start(outgoing: Outgoing, toolCalls: readonly ToolCall[]): boolean {
    const { claimed } = this;
    this.take({ type: "recall", prompt: claimed.prompt, toolCalls });
    if (this.state.phase === "new") this.opened = this.agent.client.startTurn(outgoing, this);
    if (this.opened !== null) this.take({ type: "written" });
    if (this.opened === null || claimed.prompt.cancelRequested || claimed.attempt.cancelSent) this.cancel();
    return this.opened !== null;
  }

  cancel(): void {
    if (!isClosing(this.state)) this.take({ type: "cancel" });
  }

  /** Stops waiting for an answer. */
  cut(failure: Failure): void {
    this.take({ type: "cut", failure });
  }

  /** The worker is closing. */
  leave(): void {
    this.take({ type: "leaving" });
  }

  takeAsRefusal(): void {
    this.take({ type: "not-inserted" });
  }

  /** `late` takes any request that the session still makes. */
  detach(late?: LateListener): void {
    const waiting = this.onDetach ?? [];
    this.onDetach = null;
    this.timer?.callOff();
    this.timer = null;
    if (this.state.phase !== "quiet") this.state = { ...this.state, phase: "quiet" };
    this.closer?.abort();
    this.goQuiet();
    this.agent.lateMs = Math.max(this.agent.lateMs, Math.min(2 * this.state.lateMs, LATE_TEXT_MS));
    this.opened?.detach(late);
    for (const tell of waiting) tell();
  }

  get closing(): AbortSignal {
    this.closer ??= new AbortController();
    if (isClosing(this.state)) this.closer.abort();
    return this.closer.signal;
  }

  get isSpoiled(): boolean {
    return spoilerOf(this.state) !== null || this.agent.client.inputClosed;
  }

  get isGuarded(): boolean {
    return this.state.guarded.length > 0;
  }

  get isTentative(): boolean {
    return this.opened?.tentative === true;
  }

  /** The longer of what has arrived and what is stored, since a rejoin starts again from the first word. */
  get bestText(): string | null {
    const { answer, rules } = this.state;
    const stored = this.claimed.view.text;
    const text = textOf(this.state.text);
    const mayBeBehind = rules.rejoins && answer?.type !== "answered";
    return mayBeBehind && (stored?.length ?? 0) >= text.length ? stored : text;
  }

  report(event: TurnEvent): void {
    this.hasUsedTools ||= event.type === "tool-call";
    if (event.type === "heard" && event.active) this.modelRetryAt = null;
    this.take(event);
    this.approvals?.hear(event);
  }

  waitsForModel(at: number): void {
    this.modelRetryAt = at;
  }

  isNews(): boolean {
    return ++this.updates > (this.setting.shown ?? 0);
  }

  async bars(request: Request): Promise<boolean> {
    const replied = this.take({ type: "ask", request });
    await replied;
    return replied !== null;
  }

  async grant(request: Request, always: boolean = false): Promise<boolean> {
    return (await this.take({ type: "grant", request, always }))?.run === true;
  }

  async deny(request: Request, unwanted: string | null): Promise<void> {
    await this.take({ type: "deny", request, unwanted });
  }

  async withdraw(request: Request): Promise<void> {
    await this.take({ type: "withdraw", request });
  }

  act(request: Request, call: Call): Promise<ActionAnswer> {
    return answerAction(this, this.agent.client, request, call);
  }

  async witnessed(report: Omit<WitnessReport, "sessionId">): Promise<void> {
    await this.take({ type: "witness", report });
  }

  async owing<T>(answer: Promise<T>): Promise<T> {
    this.take({ type: "debt", change: 1 });
    try {
      return await answer;
    } finally {
      this.take({ type: "debt", change: -1 });
    }
  }
}
