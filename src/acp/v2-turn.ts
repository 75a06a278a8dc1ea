// When a v2 turn is over. The response to a prompt only says that it was inserted.
import { type Fields, fieldsOf } from "../core/fields.js";

export interface TurnEnd {
  readonly stopReason: string;
  /** With the stop reason `error`, the failure, if the agent gave it. */
  readonly error: unknown;
  readonly meta: unknown;
  readonly usage?: unknown;
}

/** Whether the session has foreground work after this update. `unknown` and custom states change nothing. */
export function isBusyAfter(update: Fields, before: boolean): boolean {
  if (update.sessionUpdate !== "state_update") return before;
  if (update.state === "idle") return false;
  return update.state === "running" || update.state === "requires_action" || before;
}

/** A name for each piece of work that a state update lists. Undefined if it does not report on that. */
export function backgroundIn({ background }: Fields): string[] | undefined {
  if (!Array.isArray(background)) return undefined;
  return background.map((item) => {
    const { type, terminalId, toolCallId, sessionId, id } = fieldsOf(item);
    return [type, terminalId ?? toolCallId ?? sessionId ?? id]
      .filter((part) => typeof part === "string")
      .join(" ");
  });
}

export function isEcho({ sessionUpdate }: Fields): boolean {
  return sessionUpdate === "user_message" || sessionUpdate === "user_message_chunk";
}

export function stateUpdate(sessionId: string, state: Fields): Fields {
  const update = { sessionUpdate: "state_update", ...state };
  return { jsonrpc: "2.0", method: "session/update", params: { sessionId, update } };
}

/** Only a live change from running to idle, after this prompt's insertion, ends its turn. */
export class V2Turn {
  private messageId: string | null = null;
  /** The user messages that were echoed before the response, and the first end that followed each. */
  private readonly echoed = new Map<unknown, TurnEnd | null>();

  constructor(public busy: boolean) {}

  /** Whether the prompt is inserted, or a user message that may be it has been echoed. */
  get begun(): boolean {
    return this.messageId !== null || this.echoed.size > 0;
  }

  get inserted(): boolean {
    return this.messageId !== null;
  }

  /** Takes the response. A quick turn can be over by then. */
  insert(messageId: string): TurnEnd | null {
    this.messageId = messageId;
    return this.echoed.get(messageId) ?? null;
  }

  take(value: unknown): TurnEnd | null {
    const update = fieldsOf(value);
    if (isEcho(update) && !this.inserted && !this.echoed.has(update.messageId))
      this.echoed.set(update.messageId, null);
    const wasBusy = this.busy;
    this.busy = isBusyAfter(update, wasBusy);
    if (!wasBusy || this.busy) return null;
    const stopReason = typeof update.stopReason === "string" ? update.stopReason : "unspecified";
    const end = { stopReason, error: update.error ?? undefined, meta: update._meta, usage: update.usage };
    if (this.inserted) return end;
    for (const [id, known] of this.echoed) this.echoed.set(id, known ?? end);
    return null;
  }
}
