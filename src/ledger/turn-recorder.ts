import { withMeta, withVerdict } from "../acp/extension.js";
import { stateUpdate, type TurnEnd, V2Turn } from "../acp/v2-turn.js";
import { verdictOf } from "../acp/verdict-of.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import { type AgentNotification, type AgentUpdate, promptResult, withUpdate } from "./agent-messages.js";
import type { Line, TurnLog } from "./turn-log.js";
import type { TurnWork } from "./turn-work.js";

/** The message that ends a turn: the prompt's result on v1, and an update on v2. */
type End = AgentUpdate | { readonly type: "result"; readonly result: unknown };

export interface RecordedTurn {
  readonly sessionId: string;
  /** False if the record ends with the prompt's insertion. */
  readonly whole: boolean;
  readonly log: TurnLog;
  readonly work: TurnWork;
  /** Whether an `end_turn` would now have to wait for the turn's work. */
  waitsForWork(): boolean;
  /** `line` ends the turn, and is not in the log yet. */
  finish(line: Line, stopReason: string | null): void;
}

/** Writes what the agent says into a turn's log, and picks out the message that ends the turn. */
export class TurnRecorder {
  /** The agent's `end_turn`, which is kept back until the turn's work is over, so that a replay has all of it. */
  private heldEnd: End | null = null;
  /** On v2, an `end_turn` that came before the response. Only the response can tell whether it is this turn's. */
  private earlyEnd: End | null = null;
  private v2: V2Turn | null = null;

  constructor(private readonly turn: RecordedTurn) {}

  get holdsEnd(): boolean {
    return this.heldEnd !== null;
  }

  /** On v2, whether the prompt may have been inserted. */
  get mayBeInserted(): boolean {
    return this.v2?.begun === true;
  }

  /** `busy` is whether the session already has foreground work. */
  startV2(busy: boolean): void {
    this.v2 = new V2Turn(busy);
    // The agent will not say it again, and a client that joins later must see the change to idle as a change.
    if (busy && this.turn.whole) this.showRunning();
  }

  notification(message: AgentNotification): void {
    const { log, work } = this.turn;
    if (message.type === "update") {
      this.update(message);
      return;
    }
    const isResult = message.type === "action-result";
    if (isResult) work.gotResult(message.params);
    log.add({ notify: message.raw }, isResult ? "now" : "soon");
  }

  private update(message: AgentUpdate): void {
    const { log, work, sessionId } = this.turn;
    const { kind, fields } = message.update;
    const isOwn = message.sessionId === sessionId;
    if (isOwn && kind === "echo") this.showEarlyEnd();
    const wasBusy = this.v2?.busy === true;
    const end = isOwn ? (this.v2?.take(fields) ?? null) : null;
    work.update(message, isOwn);
    const isState = isOwn && kind === "state";
    const withBackground = (held: Fields): Fields => ({ ...held, background: fields.background });
    if (this.heldEnd !== null && isState) {
      // A client would take any change to idle for the turn's end.
      this.heldEnd = amended(this.heldEnd, withBackground);
    } else if (this.earlyEnd !== null && isState) {
      this.earlyEnd = amended(this.earlyEnd, withBackground);
    } else if (isState && wasBusy && this.endsEarly(fields)) {
      this.earlyEnd = message;
    } else if (end === null) {
      log.add({ notify: message.raw }, kind === "tool" ? "now" : "soon");
    } else {
      const failure = end.error === undefined ? {} : { error: incorporated(end.error) };
      this.finishAfterWork(withUpdate(message, { ...fields, ...failure }), end.stopReason);
    }
  }

  /** The agent has answered the prompt with a result. */
  result(result: unknown): void {
    const { turn } = this;
    const { stopReason = null, messageId } = promptResult.parse(result);
    const line = { reply: { result } };
    if (this.v2 === null) {
      this.finishAfterWork({ type: "result", result }, stopReason);
      return;
    }
    if (messageId === undefined) {
      turn.finish(line, null);
      return;
    }
    const end: TurnEnd | null = this.v2.insert(messageId);
    if (end === null) this.showEarlyEnd();
    if (!turn.whole) {
      turn.finish(line, "end_turn");
    } else if (end !== null && this.earlyEnd === null) {
      turn.finish(line, end.stopReason);
    } else {
      turn.log.add(line, "first");
      if (this.earlyEnd !== null) this.finishAfterWork(this.earlyEnd, "end_turn");
      this.earlyEnd = null;
    }
  }

  /** The agent has answered the prompt with an error, and may have taken it in. */
  error(error: unknown): void {
    this.turn.finish({ reply: { error: incorporated(error) } }, null);
  }

  /** Lets the held end through. `stopped` lists the commands that had to be stopped for it. */
  releaseEnd(stopReason: string, stopped: readonly string[]): void {
    if (this.heldEnd === null) return;
    const end = amended(this.heldEnd, (held) => withMeta({ ...held, stopReason }, { stopped }));
    this.turn.finish(lineOf(end), stopReason);
  }

  private endsEarly({ stopReason }: Fields): boolean {
    const { v2 } = this;
    return v2?.begun === true && !v2.inserted && !v2.busy && this.waitsAfter(stopReason);
  }

  /** The end was that of another message, so the client gets it as it came. */
  private showEarlyEnd(): void {
    if (this.earlyEnd === null) return;
    this.turn.log.add(lineOf(this.earlyEnd), "soon");
    if (this.v2?.busy) this.showRunning();
    this.earlyEnd = null;
  }

  private showRunning(): void {
    this.turn.log.add({ notify: stateUpdate(this.turn.sessionId, { state: "running" }) }, "soon");
  }

  private waitsAfter(stopReason: unknown): boolean {
    return stopReason === "end_turn" && this.turn.waitsForWork();
  }

  private finishAfterWork(end: End, stopReason: string | null): void {
    if (!this.waitsAfter(stopReason)) {
      this.turn.finish(lineOf(end), stopReason);
      return;
    }
    this.heldEnd = end;
    this.turn.work.ended();
  }
}

function lineOf(end: End): Line {
  return end.type === "result" ? { reply: { result: end.result } } : { notify: end.raw };
}

function amended(end: End, change: (fields: Fields) => Fields): End {
  return end.type === "result"
    ? { type: "result", result: change(fieldsOf(end.result)) }
    : withUpdate(end, change(end.update.fields));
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
