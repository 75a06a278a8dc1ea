import { metaIn, withMeta } from "../acp/extension.js";
import type { ToolCalls } from "../acp/tool-calls.js";
import { stateUpdate } from "../acp/v2-turn.js";
import { sleep, within } from "../base/clock.js";
import type { AgentClient, Request } from "../core/agent-client.js";
import { begin, note, sends, withLastAttempt } from "../core/change.js";
import { seconds } from "../core/duration.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { ToolCall } from "../core/journal.js";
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
import type { EditorMessage } from "./editor-messages.js";
import { describeFailure, errorFor, REQUEST_CANCELLED, sentence } from "./failure.js";
import { askUser, callsInDoubt, titlesOf } from "./question.js";
import type { SessionLog } from "./session-log.js";
import { ShownCalls } from "./shown-calls.js";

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
  readonly shownCalls = new ShownCalls();
  private readonly key: string;
  /** The connection that its last attempt went to. */
  private client: AgentClient | undefined;
  private reruns: readonly ToolCall[] = [];
  private wasAskedAboutDoubt = false;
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
    this.isV2 = setting.editor.isV2;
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
    this.client = this.setting.agents.latest?.client;
    this.depart();
  }

  /** Recovery can take many seconds, in which the thread would otherwise look stuck. */
  interrupted({ detail }: Failure): void {
    if (!this.isAnswered) this.say(`${sentence(detail)} Finding out how far it had got.`);
  }

  private say(sentences: string): void {
    const { editor, session, context } = this.setting;
    editor.say(session, sentences, context.clock.uniqueId());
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
    this.setting.agents.stopKeptCommands(this.key);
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
    for (let announced = 0; ; ) {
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
      if (claimed.prompt.continuing && announced < claimed.prompt.attempts.length) {
        announced = claimed.prompt.attempts.length;
        this.say("The turn was cut short, and goes on from where it stopped.");
      }
      this.isDelivering = true;
      await deliver(claimed, supervision.supervisor).finally(() => {
        this.isDelivering = false;
      });
      if (this.client?.open === false && !this.isAnswered)
        this.shownCalls.endAll(editor, log.toolCalls(this.key));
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

  private async isToldToContinue({ prompt, conversation }: ClaimedPrompt): Promise<boolean> {
    const { editor, session, context } = this.setting;
    const { attempts, failure } = prompt;
    const { offersFollowUp, maxAttempts } = context.policy;
    // A client that grants everything by itself would otherwise go round for ever.
    const mayAsk = offersFollowUp && !this.isCancelled && sends(attempts) < maxAttempts;
    if (!mayAsk || !editor.isPresent || failure === null || failure.cause === "auth-required") return false;
    // The user has had this question, and left the call in doubt. Another follow-up would stop at it again.
    if (failure.cause === "action-unconfirmed" && this.wasAskedAboutDoubt) return false;
    const toolCalls = this.log.toolCalls(this.key);
    const hasStopped = conversation.openTurn === null;
    const inDoubt = hasStopped ? callsInDoubt(toolCalls) : [];
    const account = describeFailure(failure, leastSafe(attempts.map(({ evidence }) => evidence)), toolCalls);
    const choice = await askUser(editor, session, {
      id: `${this.key}:${attempts.length}`,
      account: hasStopped ? account : `${account} Its work was not seen to stop.`,
      inDoubt,
      signal: this.stopper.signal,
    });
    if (choice === "stop" || this.isCancelled) return false;
    this.wasAskedAboutDoubt = inDoubt.length > 0;
    if (choice !== "continue") this.settle(inDoubt, choice);
    return true;
  }

  private settle(inDoubt: readonly ToolCall[], word: "done" | "again"): void {
    for (const call of inDoubt) this.log.settle(this.key, call, word);
    if (word === "again") this.reruns = inDoubt.filter(({ grantedAt }) => grantedAt !== null);
    const words = `The user ${word === "done" ? "says that this took effect" : "wants this run again"}: ${titlesOf(inDoubt)}.`;
    this.log.apply(this.key, (current) =>
      note(begin(current), { type: "verified", answer: "partial", note: words }),
    );
  }

  takeRerun({ likeness }: Request): boolean {
    const call = this.reruns.find(
      (rerun) => likeness?.exact !== undefined && rerun.likeness?.exact === likeness.exact,
    );
    this.reruns = this.reruns.filter((rerun) => rerun !== call);
    return call !== undefined && !this.isCancelled;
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
