import type { SessionNotification } from "@agentclientprotocol/sdk";
import type { Answer, Outgoing, TurnListener } from "../core/agent-client.js";
import type { Failure } from "../core/verdicts.js";
import { type Reply, type RpcError, rpcErrorOf } from "../rpc/peer.js";
import type { ClientOptions } from "./client-options.js";
import { EXTENSION, errorData, type Fields, fieldsOf, VERDICT_ERROR, withMeta } from "./extension.js";
import type { Greeting } from "./greeting.js";
import { signalsFailure } from "./quirks.js";
import { textOf, type Update } from "./schemas.js";
import { ToolCalls } from "./tool-calls.js";
import { isActivity, isChatter } from "./updates.js";
import { type TurnEnd, V2Turn } from "./v2-turn.js";
import { AGENTS_WORD, verdictOf } from "./verdict-of.js";

const MODEL_FAILED: Failure = {
  cause: "agent-error",
  detail: "the agent signalled a failure, and then ended the turn",
};

export interface TurnSetting {
  readonly greeting: Greeting;
  readonly options: ClientOptions;
  /** On v2, whether the session has foreground work already. */
  readonly busy: boolean;
  failureOf(error: RpcError): Failure;
}

/** Turns the messages of one ACP turn into what delivery needs to know. */
export class LiveTurn {
  readonly tools = new ToolCalls();
  /** The agent has ended the turn with a stop reason. */
  isOver = false;
  private readonly v2: V2Turn | null;
  /** With a ledger, nothing belongs to the turn until the ledger has said that it took it. */
  private begun: boolean;
  private hasFailed = false;
  /** On v2 a message can be replaced as a whole, so the text is kept by message. */
  private readonly messages = new Map<string | undefined, string>();

  constructor(
    private readonly outgoing: Outgoing,
    readonly listener: TurnListener,
    private readonly setting: TurnSetting,
  ) {
    const { protocol, ledger } = setting.greeting;
    this.v2 = protocol >= 2 ? new V2Turn(ledger === null && setting.busy) : null;
    this.begun = ledger === null;
  }

  get sessionId(): string {
    return this.outgoing.sessionId;
  }

  get promptParams(): Fields {
    const { sessionId, content: prompt, key, attempt, follows } = this.outgoing;
    const { ledger: ledgerId } = this.setting.greeting;
    const params = { sessionId, prompt, ...(this.v2 !== null && { idempotencyKey: key }) };
    return ledgerId === null
      ? params
      : withMeta(params, { key, attempt, ledgerId, ...(follows !== null && { follows }) });
  }

  get cancelParams(): Fields {
    const { sessionId, key } = this.outgoing;
    return this.setting.greeting.ledger === null ? { sessionId } : withMeta({ sessionId }, { key });
  }

  /** On v2, what comes before the insertion may be background work. */
  get isUnderWay(): boolean {
    return this.begun && (this.v2?.begun ?? true);
  }

  /** The agent has made a request in this turn's session. An extension's own may come at any time. */
  requested(method: string): void {
    this.listener.heard(!method.startsWith("_") && this.isUnderWay);
  }

  accepted(key: unknown): void {
    if (key !== this.outgoing.key) return;
    this.begun = true;
    this.listener.noticed();
  }

  /** `isOwn` is false for the update of a sub-agent's session, which counts only for its actions. */
  update(update: Update, params: unknown, isOwn: boolean): void {
    const { listener, v2 } = this;
    if (!this.begun) return;
    const isNews = listener.isNews();
    const type = update.sessionUpdate;
    const end = isOwn ? (v2?.take(fieldsOf(params).update) ?? null) : null;
    if (isOwn) this.hasFailed = signalsFailure(fieldsOf(fieldsOf(params).update)) ?? this.hasFailed;
    if (!isChatter(type)) listener.heard(isActivity(type) && this.isUnderWay);
    if (isOwn && type.startsWith("agent_message") && (this.isUnderWay || v2?.busy))
      this.takeText(update, params);
    if (type === "tool_call" || type === "tool_call_update") {
      const merged = this.tools.merge(update);
      if (merged.isNews) listener.reported(merged.action);
    }
    if (isNews) this.setting.options.onUpdate(params as SessionNotification, listener.key);
    if (end !== null) this.end(end);
  }

  private takeText({ sessionUpdate, content, messageId }: Update, params: unknown): void {
    const text = textOf(content);
    const isChunk = sessionUpdate === "agent_message_chunk";
    if (this.v2 === null) {
      if (isChunk && text !== "") this.listener.said(text);
    } else if (isChunk || fieldsOf(fieldsOf(params).update).content !== undefined) {
      const isLast = !this.messages.has(messageId) || [...this.messages.keys()].at(-1) === messageId;
      this.messages.set(messageId, isChunk ? (this.messages.get(messageId) ?? "") + text : text);
      if (isChunk && isLast) this.listener.said(text);
      else this.listener.said([...this.messages.values()].join(""), true);
    }
  }

  reply(reply: Reply): void {
    const { stopReason, messageId } = fieldsOf("result" in reply ? reply.result : null);
    if ("error" in reply) {
      this.fail(reply.error, false);
    } else if (this.v2 === null && typeof stopReason === "string") {
      this.end({ stopReason, error: undefined });
    } else if (this.v2 !== null && typeof messageId === "string") {
      this.listener.acknowledged();
      const end = this.v2.insert(messageId);
      if (end !== null) this.end(end);
    } else {
      const message = `the response has no ${this.v2 === null ? "stopReason" : "messageId"}`;
      this.listener.answered(
        this.failure(rpcErrorOf({ code: 0, message }), this.setting.greeting.ledger !== null),
      );
    }
  }

  private end({ stopReason, error }: TurnEnd): void {
    this.isOver = true;
    if (stopReason === "error" && this.v2 !== null) {
      this.fail(rpcErrorOf(error ?? { message: "it gave no details" }), true);
    } else if (stopReason === "end_turn" && this.hasFailed) {
      const claim = {
        verdict: "incorporated",
        reason: "acknowledged",
        cause: "agent-error",
        transient: true,
      } as const;
      this.listener.answered({ type: "failed", claim, failure: MODEL_FAILED });
    } else {
      this.listener.answered({ type: "answered", stopReason });
    }
  }

  private fail(error: RpcError, inserted: boolean): void {
    const hasVerdict = fieldsOf(error.data)[EXTENSION] !== undefined;
    // A ledger puts a verdict on every end of a turn. Any other error is the transport's or the store's.
    const isLedgers = hasVerdict || (inserted && error.code !== VERDICT_ERROR);
    if (this.setting.greeting.ledger === null || isLedgers)
      this.listener.answered(this.failure(error, inserted));
    else this.listener.cut({ cause: "link-closed", detail: this.setting.failureOf(error).detail });
  }

  private failure(error: RpcError, taken: boolean): Answer {
    const claim = verdictOf(error);
    const verdict = taken ? "incorporated" : claim.verdict;
    const { mayGoOn, stderr } = errorData.safeParse(fieldsOf(error.data)[EXTENSION]).data ?? {};
    const failure = mayGoOn === undefined ? this.setting.failureOf(error) : { detail: error.message, stderr };
    // Whatever reason an agent names, what we have is its word. Only a ledger has records to go by.
    const isLedgers = this.setting.greeting.ledger !== null && verdict === claim.verdict;
    // On v2 an echo is no proof that it is of our prompt, but it is too much to call the prompt safe.
    if (this.v2?.begun) this.listener.heard(true);
    return {
      type: "failed",
      claim: { ...claim, verdict, reason: isLedgers ? claim.reason : AGENTS_WORD[verdict] },
      failure: { ...failure, cause: claim.cause ?? "agent-error" },
      mayGoOn,
    };
  }
}
