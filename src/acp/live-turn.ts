import type { SessionNotification } from "@agentclientprotocol/sdk";
import { type LimitSigns, signsInError, signsInUsage } from "../agents/limit-signals.js";
import { FailureSignals, hidesExitCodes, isAside } from "../agents/signals.js";
import type { Answer, Outgoing, TurnListener } from "../core/agent-client.js";
import type { TextEdit } from "../core/answer-text.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import { hiddenFailure } from "../core/turn-end.js";
import type { Failure } from "../core/verdicts.js";
import { type Reply, type RpcError, rpcErrorOf } from "../rpc/peer.js";
import { detailsOf, ShownTerminals } from "./call-details.js";
import type { ClientOptions } from "./client-options.js";
import {
  BEING_REPLACED,
  EXTENSION,
  endMeta,
  errorData,
  SESSION_BUSY,
  VERDICT_ERROR,
  withMeta,
} from "./extension.js";
import type { Greeting } from "./greeting.js";
import { textOf, type Update } from "./schemas.js";
import type { OpenSession } from "./sessions.js";
import { costIn, usageIn } from "./spending.js";
import { ToolCalls } from "./tool-calls.js";
import { isActivity, isChatter, showsWork } from "./updates.js";
import { type TurnEnd, V2Turn } from "./v2-turn.js";
import { AGENTS_WORD, verdictOf } from "./verdict-of.js";

const HEARD = { type: "heard", active: false } as const;
const HEARD_AT_WORK = { type: "heard", active: true } as const;

export interface TurnSetting {
  readonly greeting: Greeting;
  readonly options: ClientOptions;
  readonly session: OpenSession;
  /** It only takes the requests and tool calls that come after the session's last turn. */
  readonly isLate: boolean;
  failureOf(error: RpcError): Failure;
  /** The agent has ended the turn with a stop reason. */
  ended(turn: LiveTurn): void;
}

/** Turns the messages of one ACP turn into the events of delivery's reducer. */
export class LiveTurn {
  readonly tools: ToolCalls;
  readonly isLate: boolean;
  /** The agent has ended the turn with a stop reason. */
  isOver: boolean;
  private readonly v2: V2Turn | null;
  private readonly signals = new FailureSignals();
  private limit: LimitSigns = {};
  private terminals: ShownTerminals | undefined;
  /** The background work that an earlier turn left. */
  private readonly olderWork: readonly string[];
  /** With a ledger, nothing belongs to the turn until the ledger has said that it took it. */
  private begun: boolean;

  constructor(
    private readonly outgoing: Outgoing,
    readonly listener: TurnListener,
    private readonly setting: TurnSetting,
  ) {
    const { greeting, session, isLate } = setting;
    this.tools = new ToolCalls(hidesExitCodes(greeting.name));
    this.isLate = isLate;
    this.isOver = isLate;
    this.v2 = greeting.protocol >= 2 && !isLate ? new V2Turn(greeting.ledger === null && session.busy) : null;
    this.olderWork = session.background;
    this.begun = greeting.ledger === null || isLate;
  }

  get sessionId(): string {
    return this.outgoing.sessionId;
  }

  get promptParams(): Fields {
    const {
      sessionId,
      content: prompt,
      key,
      attempt,
      follows,
      backgroundMs = null,
      traceparent,
    } = this.outgoing;
    const { ledger: ledgerId } = this.setting.greeting;
    const params = {
      sessionId,
      prompt,
      ...(this.v2 !== null && { idempotencyKey: key }),
      ...(traceparent !== undefined && { _meta: { traceparent } }),
    };
    return ledgerId === null
      ? params
      : withMeta(params, {
          key,
          attempt,
          ledgerId,
          ...(follows !== null && { follows }),
          ...(backgroundMs !== null && { backgroundMs }),
        });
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
    const isWork = !method.startsWith("_") && this.isUnderWay;
    if (isWork) this.signals.asked();
    this.listener.report(isWork ? HEARD_AT_WORK : HEARD);
  }

  accepted(key: unknown): void {
    if (key !== this.outgoing.key) return;
    this.begun = true;
    this.listener.report({ type: "noticed" });
  }

  /** `isOwn` is false for the update of a sub-agent's session, which counts only for its actions. */
  update(update: Update, params: unknown, isOwn: boolean, isUnannounced: boolean): void {
    const { listener, v2 } = this;
    if (!this.begun) return;
    // A ledger does not replay an unannounced sub-agent's updates. If they were counted, a rejoin would skip others.
    const isNews = isUnannounced || listener.isNews();
    const type = update.sessionUpdate;
    const raw = fieldsOf(fieldsOf(params).update);
    const end = isOwn ? (v2?.take(raw) ?? null) : null;
    if (isOwn && this.signals.take(type, raw)) listener.report({ type: "text", edit: { type: "reset" } });
    if (type === "usage_update") this.limit = signsInUsage(raw) ?? this.limit;
    const isOutput = isOwn && !this.isLate && (this.isUnderWay || v2?.busy === true);
    const edit = isOutput ? editIn(update, raw) : undefined;
    if (!isChatter(type))
      listener.report({ type: "heard", active: isActivity(type) && this.isUnderWay, edit });
    if (type !== "agent_message_chunk") this.reportDetails(update, raw, isOwn);
    if (type === "tool_call" || type === "tool_call_update") {
      const action = this.tools.update(update, raw);
      if (action !== null) listener.report({ type: "tool-call", action });
    } else if (isOutput && messageIn(update) === "" && showsWork(update, raw)) {
      listener.report({ type: "worked" });
    }
    if (isOwn && v2 !== null && type === "state_update") this.reportBackground(end === null);
    if (isNews) this.setting.options.onUpdate(params as SessionNotification, listener.key);
    if (end !== null && !this.isOver) this.end(end);
  }

  private reportDetails({ sessionUpdate: type, toolCallId: id }: Update, raw: Fields, isOwn: boolean): void {
    const { listener } = this;
    if (type.startsWith("tool_call") && id !== undefined) {
      this.terminals ??= new ShownTerminals();
      this.terminals.note(id, raw);
      listener.report(detailsOf(id, raw));
    }
    const shown = type.startsWith("terminal_") ? this.terminals?.detailsOf(raw) : null;
    if (shown) listener.report(shown);
    const total = type === "usage_update" && isOwn && !this.isLate ? costIn(raw) : undefined;
    if (total !== undefined) listener.report({ type: "cost", total });
  }

  /** After its end a session can become busy again, when background work wakes the model. */
  private reportBackground(mayBeBusy: boolean): void {
    const { background, busy } = this.setting.session;
    const work = background.filter((name) => !this.olderWork.includes(name));
    if (this.isOver && busy && mayBeBusy) work.push("work that the agent began after the turn");
    this.listener.report({ type: "background", work });
  }

  /** A slash command may do its work without a word. */
  private get isListedCommand(): boolean {
    const name = /^\s*\/(\S+)/.exec(this.outgoing.content[0]?.text ?? "")?.[1];
    return name !== undefined && this.setting.session.commands.has(name);
  }

  reply(reply: Reply): void {
    const { stopReason, messageId, usage, _meta: meta } = fieldsOf("result" in reply ? reply.result : null);
    if ("error" in reply) {
      this.fail(reply.error, false);
    } else if (this.v2 === null && typeof stopReason === "string") {
      this.end({ stopReason, error: undefined, meta, usage });
    } else if (this.v2 !== null && typeof messageId === "string") {
      this.listener.report({ type: "acknowledged" });
      const end = this.v2.insert(messageId);
      if (end !== null) this.end(end);
    } else {
      const message = `the response has no ${this.v2 === null ? "stopReason" : "messageId"}`;
      this.answer(this.failure(rpcErrorOf({ code: 0, message }), this.setting.greeting.ledger !== null));
    }
  }

  private end({ stopReason, error, meta, usage: given }: TurnEnd): void {
    this.isOver = true;
    const usage = usageIn(given, meta);
    if (usage !== undefined) this.listener.report({ type: "usage", usage });
    if (stopReason === "error" && this.v2 !== null) {
      this.fail(rpcErrorOf(error ?? { message: "it gave no details" }), true);
      return;
    }
    const hidden = stopReason === "end_turn" ? this.signals.failure(meta) : null;
    if (this.isListedCommand) this.listener.report({ type: "worked" });
    const waited =
      this.setting.greeting.ledger === null ? null : endMeta.safeParse(fieldsOf(meta)[EXTENSION]).data;
    this.answer(hidden === null ? { type: "answered", stopReason, ...waited } : hiddenFailure(hidden));
    this.setting.ended(this);
  }

  private answer(answer: Answer): void {
    this.listener.report({ type: "answered", answer });
  }

  private fail(error: RpcError, inserted: boolean): void {
    const hasVerdict = fieldsOf(error.data)[EXTENSION] !== undefined;
    // A ledger puts a verdict on every end of a turn. Any other error is the transport's or the store's.
    const isLedgers = hasVerdict || (inserted && error.code !== VERDICT_ERROR);
    if (this.setting.greeting.ledger === null || isLedgers) this.answer(this.failure(error, inserted));
    else
      this.listener.report({
        type: "cut",
        failure: { ...this.setting.failureOf(error), cause: "link-closed" },
      });
  }

  private failure(error: RpcError, taken: boolean): Answer {
    const claim = verdictOf(error);
    const verdict = taken ? "incorporated" : claim.verdict;
    const { mayGoOn, stderr } = errorData.safeParse(fieldsOf(error.data)[EXTENSION]).data ?? {};
    const failure = mayGoOn === undefined ? this.setting.failureOf(error) : { detail: error.message, stderr };
    // Whatever reason an agent names, what we have is its word. Only a ledger has records to go by.
    const isLedgers = this.setting.greeting.ledger !== null && verdict === claim.verdict;
    // On v2 an echo is no proof that it is of our prompt, but it is too much to call the prompt safe.
    if (this.v2?.begun) this.listener.report(HEARD_AT_WORK);
    // A ledger's session that is busy says nothing about the others.
    const signs: LimitSigns =
      error.message === SESSION_BUSY || error.message === BEING_REPLACED
        ? { kind: "own" }
        : { ...this.limit, ...signsInError(error.code, error.data) };
    return {
      type: "failed",
      claim: { ...claim, verdict, reason: isLedgers ? claim.reason : AGENTS_WORD[verdict] },
      failure: { ...failure, ...signs, cause: claim.cause ?? "agent-error" },
      mayGoOn,
    };
  }
}

function messageIn({ sessionUpdate: type, content }: Update): string {
  return type === "agent_message_chunk" || type === "agent_message" ? textOf(content) : "";
}

/** What the update does to the turn's answer. */
function editIn(update: Update, raw: Fields): TextEdit | undefined {
  const { sessionUpdate: type, messageId } = update;
  const text = messageIn(update);
  if (type === "agent_message")
    return raw.content === undefined ? undefined : { type: "replace", text, messageId };
  return text === "" || isAside(raw, text) ? undefined : { type: "append", text, messageId };
}
