import { type Fields, fieldsOf, metaIn, withMeta } from "../acp/extension.js";
import { PERMISSION } from "../acp/methods.js";
import { stateUpdate } from "../acp/v2-turn.js";
import { sleep } from "../base/clock.js";
import { sends, withLastAttempt } from "../core/change.js";
import type { Block } from "../core/model.js";
import { cancel, resolve } from "../core/orders.js";
import { failureOf } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import { type Failure, leastSafe } from "../core/verdicts.js";
import type { ClaimedPrompt } from "../delivery/claimed-prompt.js";
import type { Context } from "../delivery/context.js";
import { deliver } from "../delivery/deliver.js";
import type { Message } from "../rpc/link.js";
import type { Agents, Spell } from "./agents.js";
import type { Caller, OwnPrompt, Thread } from "./caller.js";
import { describeFailure, errorFor, REQUEST_CANCELLED } from "./failure.js";
import type { SessionLog } from "./session-log.js";

export interface PromptSetting {
  readonly context: Context;
  readonly caller: Caller;
  readonly agents: Agents;
  readonly thread: Thread;
  readonly books: SessionLog;
  readonly isV2: boolean;
  /** Whether to ask the user about a held prompt. */
  readonly asks: boolean;
}

const UNSENT: Failure = { cause: "link-closed", detail: "the message could not be sent" };
const CHOICES = [
  { optionId: "continue", name: "Continue", kind: "allow_once" },
  { optionId: "stop", name: "Stop", kind: "reject_once" },
];

/** One prompt of the caller's, from its request to its answer. Delivery and recovery are the outbox's. */
export class CallerPrompt implements OwnPrompt {
  isFollowUp = false;
  isCancelled = false;
  /** The caller has had the end of the turn. */
  isAnswered = false;
  /** Delivery or recovery is at work on it, and may be loading its session. */
  isDelivering = false;
  /** Resolves when it is first written, or will never be. */
  readonly left: Promise<void>;
  private readonly key: string;
  private readonly stopper = new AbortController();
  private depart: () => void = () => {};
  private isOver = false;
  private isInserted = false;
  private writes = 0;
  private agentsError: unknown;

  constructor(
    readonly request: Message,
    private readonly setting: PromptSetting,
  ) {
    this.key = setting.books.add(fieldsOf(request.params).prompt as Block[]);
    this.left = new Promise((resolve) => {
      this.depart = resolve;
    });
  }

  dress(ours: Fields): Message {
    const { idempotencyKey, sessionId, prompt } = ours;
    const theirs = fieldsOf(this.request.params);
    this.isFollowUp = (prompt as unknown[]).length > (theirs.prompt as unknown[]).length;
    // v2's key is a field of the protocol's, so it is added only for the user who relies on it.
    const keyed =
      idempotencyKey !== undefined && this.setting.context.policy.assume.includes("v2-conformant");
    const params = { ...theirs, sessionId, prompt, ...(keyed && { idempotencyKey }) };
    const meta = metaIn(ours);
    return { ...this.request, params: meta === undefined ? params : withMeta(params, fieldsOf(meta)) };
  }

  written(): void {
    this.writes++;
    this.agentsError = undefined;
    this.depart();
  }

  /** A good answer goes to the caller at once, in its place among the agent's messages. An error waits for its verdict. */
  replied(reply: Message, isEnd: boolean): void {
    const { caller, isV2 } = this.setting;
    if (!("result" in reply)) this.agentsError = reply.error;
    if (!("result" in reply) || this.isAnswered) return;
    if (!this.isInserted) caller.reply(this.request.id, reply);
    this.isInserted = isV2;
    if (!isV2 || isEnd) this.answered();
  }

  shows(update: Fields, isNews: boolean, isEnd: boolean): boolean {
    if (this.writes > 1 && !isNews && this.setting.agents.usable?.client.ledger) return false;
    if (!isEnd) return true;
    if (update.stopReason === "error") this.agentsError = update.error ?? undefined;
    else this.answered();
    return this.isAnswered;
  }

  get isWritten(): boolean {
    return this.writes > 0;
  }

  private answered(): void {
    this.isAnswered = true;
    this.cancel();
  }

  /** Bars any further attempt. The caller's own cancel is passed on to the agent by the proxy. */
  cancel(): void {
    if (this.isCancelled) return;
    this.isCancelled = true;
    this.stopper.abort();
    if (this.isOver) return;
    this.setting.books.apply(this.key, (current) => {
      const isOut = phaseOf(current.prompt.state) === "in-flight";
      if (current.prompt.state === "queued" && !this.isAnswered) this.tellCancelled();
      return isOut ? withLastAttempt(cancel(current), { cancelSent: true }) : cancel(current);
    });
  }

  async run(): Promise<void> {
    const { books, agents, thread, caller } = this.setting;
    thread.prompt = this;
    try {
      const spell = await agents.current();
      const claimed = await this.deliverAll(spell);
      if (!this.isAnswered && caller.present) await this.conclude(claimed, spell);
    } finally {
      thread.prompt = null;
      this.isOver = true;
      books.finish(this.key);
      thread.isOpaque ||= !books.knowsHistory;
      this.depart();
    }
  }

  private async deliverAll(spell: Spell): Promise<ClaimedPrompt> {
    const { books, caller } = this.setting;
    const context = this.contextOfJobs();
    for (;;) {
      const claimed = books.claim(this.key, context);
      const { state, dueAt, failure } = claimed.prompt;
      if (phaseOf(state) === "held" && (await this.isToldToContinue(claimed))) {
        books.apply(this.key, (current) => resolve(current, "continue"));
        continue;
      }
      const isStuck = claimed.conversation.pausedBy !== null || failure?.cause === "auth-required";
      if (state !== "queued" || isStuck || spell.ender.signal.aborted || !caller.present) return claimed;
      if (dueAt > context.clock.now()) {
        await sleep(
          context.clock,
          dueAt - context.clock.now(),
          AbortSignal.any([this.stopper.signal, spell.ender.signal]),
        );
        continue;
      }
      this.isDelivering = true;
      await deliver(claimed, spell.supervisor).finally(() => {
        this.isDelivering = false;
      });
    }
  }

  /** Once the caller has the end of the turn, nothing more is done about it, whatever the stop reason was. */
  private contextOfJobs(): Context {
    const { context, caller } = this.setting;
    const { verify } = context.policy;
    return {
      ...context,
      policy: {
        ...context.policy,
        verify:
          verify && (async (...args) => (this.isAnswered || !caller.present ? "unknown" : verify(...args))),
      },
    };
  }

  private async isToldToContinue(claimed: ClaimedPrompt): Promise<boolean> {
    const { asks, caller, thread, context, isV2 } = this.setting;
    const { attempts, failure } = claimed.prompt;
    // A client that grants everything by itself would otherwise go round for ever.
    const mayAsk = asks && !this.isCancelled && sends(attempts) < context.policy.maxAttempts;
    if (!mayAsk || !caller.present || failure === null || failure.cause === "auth-required") return false;
    const title = describeFailure(
      failure,
      leastSafe(attempts.map(({ evidence }) => evidence)),
      await claimed.toolCalls(),
    );
    const toolCall = {
      toolCallId: `${this.key}:${attempts.length}`,
      title,
      kind: "other",
      status: "pending",
    };
    const asked = caller.ask(PERMISSION, {
      sessionId: thread.id,
      options: CHOICES,
      ...(isV2 ? { title } : { toolCall }),
    });
    const stopped = new Promise<Message>((done) =>
      this.stopper.signal.addEventListener("abort", () => done({})),
    );
    const goesOn =
      fieldsOf(fieldsOf((await Promise.race([asked, stopped])).result).outcome).optionId === "continue";
    if (!isV2) {
      const update = {
        sessionUpdate: "tool_call_update",
        toolCallId: toolCall.toolCallId,
        status: goesOn ? "completed" : "failed",
      };
      caller.send({ jsonrpc: "2.0", method: "session/update", params: { sessionId: thread.id, update } });
    }
    return goesOn && !this.isCancelled;
  }

  private async conclude(claimed: ClaimedPrompt, { halt }: Spell): Promise<void> {
    const { state, attempts } = claimed.prompt;
    if (state === "cancelled") return this.tellCancelled();
    // `verify` has said that the work is done.
    if (state === "completed") return this.tellEnd({ stopReason: "end_turn" });
    const failure = failureOf({ ...claimed.view, halt }) ?? UNSENT;
    const reason = leastSafe(attempts.map(({ evidence }) => evidence));
    this.tellEnd({ error: errorFor(failure, reason, await claimed.toolCalls(), this.agentsError) });
  }

  private tellCancelled(): void {
    if (this.setting.isV2 && !this.isInserted)
      this.tellEnd({ error: { code: REQUEST_CANCELLED, message: "Request cancelled" } });
    else this.tellEnd({ stopReason: "cancelled" });
  }

  private tellEnd(end: { stopReason: string } | { error: unknown }): void {
    const { caller, thread, isV2 } = this.setting;
    if (this.isAnswered) return;
    this.isAnswered = true;
    if (!isV2 || (!this.isInserted && "error" in end)) {
      caller.reply(this.request.id, "error" in end ? end : { result: end });
      return;
    }
    if (!this.isInserted) caller.reply(this.request.id, { result: { messageId: this.key } });
    caller.send(stateUpdate(thread.id, { state: "running" }));
    caller.send(stateUpdate(thread.id, { state: "idle", stopReason: "error", ...end }));
  }
}
