// What a hosted turn has under way. It feeds the agent's messages to the reducer in core/turn.ts, so that a ledger and
// a client agree on when a turn's work is over. The reducer's saves are for an outbox, and are dropped here.

import { actionRequest, actionResult, permissionRequest, readNotification } from "../acp/schemas.js";
import { actionAtBoundary, ToolCalls } from "../acp/tool-calls.js";
import { isActivity, showsWork } from "../acp/updates.js";
import { isBusyAfter } from "../acp/v2-turn.js";
import type { Clock } from "../base/clock.js";
import type { Request } from "../core/agent-client.js";
import type { Message } from "../core/link.js";
import { nextDeadline, step } from "../core/turn.js";
import { newTurn, type TurnInput, type TurnState } from "../core/turn-state.js";
import type { AgentUpdate } from "./agent-messages.js";
import { clientAnswer } from "./client-messages.js";

const NEVER = Number.POSITIVE_INFINITY;
/** The reducer needs to know that the agent has spoken. The words stay in the log, where they cost no memory. */
const SPOKE: TurnInput = { type: "text", edit: { type: "whole", text: "(spoke)" } };

export interface WorkSetting {
  readonly clock: Clock;
  /** How long work may go on after the agent has ended the turn. Null if its word is the end. */
  readonly backgroundMs: number | null;
  /** The command lines of what the turn may have left running. */
  commands(): Promise<string[]>;
  /** The wait that `ended` began is over. */
  onQuiet(): void;
}

export class TurnWork {
  state: TurnState;
  private readonly tools = new ToolCalls();
  /** By the line of their permission request. */
  private readonly asks = new Map<number, { request: Request; refusals: readonly string[] }>();
  /** The ids of the actions that have no answer yet, by the line of their request. */
  private readonly actions = new Map<number, string>();
  /** On v2, the background work that an earlier turn left. */
  private olderWork: readonly string[] = [];
  private callOff: (() => void) | null = null;
  private dueAt = NEVER;
  private isClosed = false;

  constructor(private readonly setting: WorkSetting) {
    const { clock, backgroundMs } = setting;
    const limits = { idleMs: NEVER, turnMs: null, backgroundMs, lateMs: 0 };
    const traits = {
      interactive: false,
      hasLedger: false,
      seesCommands: true,
      givesResults: false,
      rejoins: false,
    };
    this.state = newTurn({ ...limits, ...traits }, clock.monotonic());
  }

  get isSettling(): boolean {
    return this.state.phase === "settling" && !this.isClosed;
  }

  /** Whether a tool call may be at work, as far as the agent has told. */
  get hasRunningTool(): boolean {
    return this.state.calls.some(({ status }) => status !== "asking");
  }

  start(olderWork: readonly string[]): void {
    this.olderWork = olderWork;
    this.take({ type: "written" });
  }

  /** `isOwn` is false for the update of a sub-agent's session. */
  update({ params, update: given }: AgentUpdate, isOwn: boolean): void {
    const update = readNotification(params)?.update;
    if (update === undefined) return;
    const type = update.sessionUpdate;
    const raw = given.fields;
    if (isActivity(type)) this.take({ type: "heard", active: true });
    if (type === "tool_call" || type === "tool_call_update") {
      const action = this.tools.update(update, raw);
      if (action !== null) this.take({ type: "tool-call", action });
    } else if (isOwn && given.kind === "state") {
      const work = (given.background ?? []).filter((name) => !this.olderWork.includes(name));
      if (this.isSettling && isBusyAfter(raw, false)) work.push("work that the agent began after the turn");
      this.take({ type: "background", work });
    } else if (isOwn && showsWork(update, raw)) {
      this.take(type.startsWith("agent_message") ? SPOKE : { type: "worked" });
    }
  }

  asked(line: number, params: unknown): void {
    const ask = permissionRequest.safeParse(params).data;
    const request = this.tools.request(ask?.toolCall ?? {});
    const refusing = ask?.options.filter(({ kind }) => kind.startsWith("reject")) ?? [];
    this.asks.set(line, { request, refusals: refusing.map(({ optionId }) => optionId) });
    this.take({ type: "ask", request });
  }

  /** A sub-agent's action may show no tool call, and can still leave a command running. */
  acted(line: number, params: unknown): void {
    const request = actionRequest.safeParse(params).data;
    if (request === undefined) return;
    this.actions.set(line, request.toolCallId);
    this.take({ type: "act", request: actionAtBoundary(request) });
  }

  gotResult(params: unknown): void {
    const result = actionResult.safeParse(params).data;
    if (result !== undefined) this.take({ type: "action-result", result });
  }

  /** An answer that is not plainly a refusal may be a grant. */
  answered(line: number, { result }: Message): void {
    const { run, outcome: choice } = clientAnswer.parse(result);
    const toolCallId = this.actions.get(line);
    this.actions.delete(line);
    if (toolCallId !== undefined && run === false)
      this.take({ type: "action-result", result: { sessionId: "", toolCallId, status: "not-run" } });
    const ask = this.asks.get(line);
    if (ask === undefined) return;
    this.asks.delete(line);
    const { request, refusals } = ask;
    const { outcome, optionId } = choice ?? {};
    const isRefused = outcome === "cancelled" || refusals.some((id) => id === optionId);
    this.take(
      isRefused ? { type: "deny", request, unwanted: null } : { type: "grant", request, always: false },
    );
  }

  /** The agent has said `end_turn`. */
  ended(): void {
    this.take({ type: "answered", answer: { type: "answered", stopReason: "end_turn" } });
  }

  /** Hears and waits no more. */
  close(): void {
    this.isClosed = true;
    this.callOff?.();
  }

  take(input: TurnInput): void {
    if (this.isClosed) return;
    const { clock, commands, onQuiet } = this.setting;
    const moment = { now: clock.monotonic(), linkOpen: true, inputClosed: false, isNews: false };
    const { turn, effects } = step(this.state, input, moment);
    this.state = turn;
    if (effects.some(({ type }) => type === "look-for-commands"))
      void commands().then((running) => this.take({ type: "commands", running }));
    if (turn.phase === "settling") this.wakeAt(nextDeadline({ ...turn, checkpointAt: null }));
    if (turn.phase !== "quiet") return;
    this.close();
    onQuiet();
  }

  private wakeAt(time: number): void {
    if (time >= this.dueAt) return;
    const { clock } = this.setting;
    const wake = (): void => {
      this.dueAt = NEVER;
      this.take({ type: "deadline" });
    };
    const ms = Math.ceil(time - clock.monotonic());
    this.callOff?.();
    this.dueAt = time;
    // Timers fire before reads. If this process was held up, what has arrived meanwhile must be read first.
    if (ms > 0) this.callOff = clock.after(ms, () => void clock.after(0, wake));
    else queueMicrotask(wake);
  }
}
