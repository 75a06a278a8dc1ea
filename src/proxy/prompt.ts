import { type Fields, fieldsOf, metaIn, withMeta } from "../acp/extension.js";
import { PERMISSION } from "../acp/methods.js";
import type { ToolCalls } from "../acp/tool-calls.js";
import { stateUpdate } from "../acp/v2-turn.js";
import { seconds, sleep, within } from "../base/clock.js";
import { sends, withLastAttempt } from "../core/change.js";
import { CANCEL_MS } from "../core/limits.js";
import type { Message } from "../core/link.js";
import type { Block } from "../core/model.js";
import { cancel, resolve } from "../core/orders.js";
import { failureOf } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import { type Failure, leastSafe } from "../core/verdicts.js";
import type { ClaimedPrompt } from "../delivery/claimed-prompt.js";
import type { Context } from "../delivery/context.js";
import { deliver } from "../delivery/deliver.js";
import type { Agents, Supervision } from "./agents.js";
import type { Editor, EditorSession, RelayedPrompt } from "./editor.js";
import { type EditorMessage, protocolIn } from "./editor-messages.js";
import { describeFailure, errorFor, REQUEST_CANCELLED } from "./failure.js";
import type { SessionLog } from "./session-log.js";

export interface PromptSetting {
  readonly context: Context;
  readonly editor: Editor;
  readonly agents: Agents;
  readonly session: EditorSession;
}

const UNSENT: Failure = { cause: "link-closed", detail: "the message could not be sent" };
const CANCEL_IGNORED: Failure = {
  cause: "timeout",
  detail: `the agent did not confirm the cancel within ${seconds(CANCEL_MS)}, and may still be at work`,
};
const CHOICES = [
  { optionId: "continue", name: "Continue", kind: "allow_once" },
  { optionId: "stop", name: "Stop", kind: "reject_once" },
];

/** One prompt of the editor's, from its request to its answer. Delivery and recovery are the outbox's. */
export class EditorPrompt implements RelayedPrompt {
  isFollowUp = false;
  isCancelled = false;
  /** The editor has had the end of the turn. */
  isAnswered = false;
  /** Delivery or recovery is at work on it, and may be loading its session. */
  isDelivering = false;
  /** Resolves when it is first written, or will never be. */
  readonly left: Promise<void>;
  tools: ToolCalls | null = null;
  private readonly key: string;
  private readonly log: SessionLog;
  private readonly isV2: boolean;
  private readonly over: Promise<true>;
  private end: (isOver: true) => void = () => {};
  private hasCancelDeadline = false;
  private cancelWasIgnored = false;
  private readonly stopper = new AbortController();
  private depart: () => void = () => {};
  private isOver = false;
  private isInserted = false;
  private writes = 0;
  private agentsError: unknown;

  constructor(
    readonly request: EditorMessage,
    content: readonly Block[],
    private readonly setting: PromptSetting,
  ) {
    this.log = setting.session.log;
    this.key = this.log.add(content);
    this.isV2 = protocolIn(setting.editor.handshake?.reply?.result) === 2;
    this.over = new Promise((resolve) => {
      this.end = resolve;
    });
    this.left = new Promise((resolve) => {
      this.depart = resolve;
    });
  }

  requestWith(ours: Fields): Message {
    const { idempotencyKey, sessionId, prompt } = ours;
    const theirs = this.request.params;
    this.isFollowUp = (prompt as unknown[]).length > (theirs.prompt as unknown[]).length;
    // v2's key is a field of the protocol's, so it is added only for the user who relies on it.
    const keyed =
      idempotencyKey !== undefined && this.setting.context.policy.assume.includes("v2-conformant");
    const params = { ...theirs, sessionId, prompt, ...(keyed && { idempotencyKey }) };
    const meta = metaIn(ours);
    return { ...this.request.raw, params: meta === undefined ? params : withMeta(params, fieldsOf(meta)) };
  }

  written(): void {
    this.writes++;
    this.agentsError = undefined;
    this.depart();
  }

  /** A good answer goes to the editor at once, in its place among the agent's messages. An error waits for its verdict. */
  replied(reply: Message, isEnd: boolean): void {
    const { editor } = this.setting;
    const { isV2 } = this;
    if (!("result" in reply)) this.agentsError = reply.error;
    if (!("result" in reply) || this.isAnswered) return;
    if (!this.isInserted) editor.reply(this.request.id, reply);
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

  /** Bars any further attempt. The editor's own cancel is passed on to the agent by the proxy. */
  cancel(): void {
    if (this.isCancelled) return;
    this.isCancelled = true;
    this.stopper.abort();
    if (this.isOver) return;
    this.log.apply(this.key, (current) => {
      const isOut = phaseOf(current.prompt.state) === "in-flight";
      if (current.prompt.state === "queued" && !this.isAnswered) this.tellCancelled();
      return isOut ? withLastAttempt(cancel(current), { cancelSent: true }) : cancel(current);
    });
  }

  /** Gives the agent a short time to obey the editor's cancel. Then the turn is cut, which stops the agent. */
  async enforceCancel(): Promise<void> {
    const { context, editor, agents } = this.setting;
    if (this.hasCancelDeadline) return;
    this.hasCancelDeadline = true;
    // The agent's answer cannot reach us while we wait for the editor to read.
    await editor.drained();
    if ((await within(context.clock, CANCEL_MS, this.over)) || this.isAnswered) return;
    const turns = [...(agents.latest?.turns ?? [])];
    const turn = turns.find(({ key }) => key === this.key);
    if (turn === undefined) return;
    this.cancelWasIgnored = true;
    context.warn(CANCEL_IGNORED.detail);
    turn.cut(CANCEL_IGNORED);
    // The agent is stopped only after the turns of other sessions, and the editor cannot wait that long.
    if (turns.length > 1) await this.tellFailure(this.log.claim(this.key), CANCEL_IGNORED);
  }

  async run(): Promise<void> {
    const { agents, session, editor } = this.setting;
    session.prompt = this;
    try {
      const supervision = await agents.current();
      const claimed = await this.deliverAll(supervision);
      if (!this.isAnswered && editor.isPresent) await this.conclude(claimed, supervision);
    } finally {
      session.prompt = null;
      this.isOver = true;
      this.log.finish(this.key);
      this.end(true);
      this.depart();
    }
  }

  private async deliverAll(supervision: Supervision): Promise<ClaimedPrompt> {
    const { log } = this;
    const { editor } = this.setting;
    const context = this.deliveryContext();
    for (;;) {
      const claimed = log.claim(this.key, context);
      const { state, dueAt, failure } = claimed.prompt;
      if (phaseOf(state) === "held" && (await this.isToldToContinue(claimed))) {
        log.apply(this.key, (current) => resolve(current, "continue"));
        continue;
      }
      const isStuck = claimed.conversation.pausedBy !== null || failure?.cause === "auth-required";
      if (state !== "queued" || isStuck || supervision.ender.signal.aborted || !editor.isPresent)
        return claimed;
      if (dueAt > context.clock.now()) {
        await sleep(
          context.clock,
          dueAt - context.clock.now(),
          AbortSignal.any([this.stopper.signal, supervision.ender.signal]),
        );
        continue;
      }
      this.isDelivering = true;
      await deliver(claimed, supervision.supervisor).finally(() => {
        this.isDelivering = false;
      });
    }
  }

  /** Once the editor has the end of the turn, nothing more is done about it, whatever the stop reason was. */
  private deliveryContext(): Context {
    const { context, editor } = this.setting;
    const { verify } = context.policy;
    return {
      ...context,
      policy: {
        ...context.policy,
        verify:
          verify &&
          (async (...args) =>
            this.isAnswered || !editor.isPresent ? { answer: "unknown" } : verify(...args)),
      },
    };
  }

  private async isToldToContinue(claimed: ClaimedPrompt): Promise<boolean> {
    const { editor, session, context } = this.setting;
    const { isV2 } = this;
    const { attempts, failure } = claimed.prompt;
    // A client that grants everything by itself would otherwise go round for ever.
    const { offersFollowUp, maxAttempts } = context.policy;
    const mayAsk = offersFollowUp && !this.isCancelled && sends(attempts) < maxAttempts;
    if (!mayAsk || !editor.isPresent || failure === null || failure.cause === "auth-required") return false;
    const reason = leastSafe(attempts.map(({ evidence }) => evidence));
    const mayRun = claimed.conversation.openTurn === null ? "" : " Its work was not seen to stop.";
    const title = describeFailure(failure, reason, await claimed.toolCalls()) + mayRun;
    const toolCall = {
      toolCallId: `${this.key}:${attempts.length}`,
      title,
      kind: "other",
      status: "pending",
    };
    const asked = editor.ask(PERMISSION, {
      sessionId: session.id,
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
      editor.update(session, update);
    }
    return goesOn && !this.isCancelled;
  }

  private async conclude(claimed: ClaimedPrompt, { halt }: Supervision): Promise<void> {
    const { state } = claimed.prompt;
    const wasStopped = this.cancelWasIgnored && claimed.conversation.openTurn === null;
    if (state === "cancelled" || wasStopped) return this.tellCancelled();
    // `verify` has said that the work is done.
    if (state === "completed") return this.tellEnd({ stopReason: "end_turn" });
    await this.tellFailure(claimed, failureOf({ ...claimed.view, halt }) ?? UNSENT);
  }

  private async tellFailure(claimed: ClaimedPrompt, failure: Failure): Promise<void> {
    const reason = leastSafe(claimed.prompt.attempts.map(({ evidence }) => evidence));
    this.tellEnd({ error: errorFor(failure, reason, await claimed.toolCalls(), this.agentsError) });
  }

  private tellCancelled(): void {
    if (this.isV2 && !this.isInserted)
      this.tellEnd({ error: { code: REQUEST_CANCELLED, message: "Request cancelled" } });
    else this.tellEnd({ stopReason: "cancelled" });
  }

  private tellEnd(end: { stopReason: string } | { error: unknown }): void {
    const { editor, session } = this.setting;
    const { isV2 } = this;
    if (this.isAnswered) return;
    this.isAnswered = true;
    if (!isV2 || (!this.isInserted && "error" in end)) {
      editor.reply(this.request.id, "error" in end ? end : { result: end });
      return;
    }
    if (!this.isInserted) editor.reply(this.request.id, { result: { messageId: this.key } });
    editor.send(stateUpdate(session.id, { state: "running" }));
    editor.send(stateUpdate(session.id, { state: "idle", stopReason: "error", ...end }));
  }
}
