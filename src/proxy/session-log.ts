// The records that delivery keeps about one of the editor's sessions. They are in memory, and end with the session.
import { newPrompt } from "../core/admission.js";
import { begin, note, withConversation } from "../core/change.js";
import { type ToolCall, toolCallsIn } from "../core/journal.js";
import type { Action, Block, Conversation, Decision, Prompt, Session, TimelineEvent } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import { ClaimedPrompt } from "../delivery/claimed-prompt.js";
import type { Context, ConversationLog, Exchange } from "../delivery/context.js";

/** How much of a session's earlier turns is kept for matching a replay, in characters. */
const HISTORY_LENGTH = 512 * 1024;
/** Of an answer, enough to recognise it in a replay. */
const ANSWER_LENGTH = 500;
/** What a turn's record counts for, beside its text. */
const RECORD_LENGTH = 500;

interface OpenPrompt {
  prompt: Prompt;
  text: string | null;
  readonly content: readonly Block[];
  readonly timeline: TimelineEvent[];
}

export class SessionLog implements ConversationLog {
  /** Nobody else works on an editor's session. */
  readonly worker = 1;
  conversation: Conversation;
  /** Whether we know every prompt in the agent's history. If not, no prompt can be looked for in a replay. */
  knowsHistory: boolean;
  private readonly open = new Map<string, OpenPrompt>();
  private earlier: Exchange[] = [];
  private earlierLength = 0;

  constructor(
    private readonly context: Context,
    session: Session,
  ) {
    this.knowsHistory = !session.finished;
    this.conversation = {
      id: session.id,
      name: session.id,
      folder: null,
      session,
      sessionKey: null,
      openTurn: null,
      pauseReason: null,
      pausedBy: null,
    };
  }

  /** Queues a prompt, and gives its key. It is kept whole until `finish`. */
  add(content: readonly Block[]): string {
    const { clock } = this.context;
    const key = clock.uniqueId();
    const queued = newPrompt({ key, fingerprint: key, conversation: this.conversation.name }, 0, clock.now());
    const prompt = { ...queued, conversationId: this.conversation.id };
    this.open.set(key, { prompt, text: null, content, timeline: [] });
    return key;
  }

  claim(key: string, context: Context = this.context): ClaimedPrompt {
    return new ClaimedPrompt(context, this, this.view(key));
  }

  view(key: string): PromptView {
    const { prompt, text } = this.entry(key);
    return { prompt, conversation: this.conversation, heldKey: null, owner: this.worker, halt: null, text };
  }

  /** Takes effect before it returns. */
  apply(key: string, decide: Decision): PromptView {
    const entry = this.entry(key);
    const change = decide({ prompt: entry.prompt, conversation: this.conversation }, true);
    entry.prompt = change.prompt;
    this.conversation = change.conversation;
    if (change.text !== undefined) entry.text = change.text;
    for (const event of change.events) entry.timeline.push({ ...event, at: this.context.clock.now() });
    return this.view(key);
  }

  changeSession(change: (session: Session) => Session): void {
    const { session } = this.conversation;
    this.conversation = { ...this.conversation, session: session && change(session), pauseReason: null };
  }

  /** An action outside any turn. It counts for a prompt that may yet get a follow-up, so that the guard knows it. */
  noteLateAction(action: Action): void {
    if (action.always) this.changeSession((session) => ({ ...session, modeChanged: true }));
    for (const [key, { prompt }] of this.open) {
      if (prompt.attempts.length > 0)
        this.apply(key, (current) => note(begin(current), { type: "action", ...action }));
    }
  }

  toolCalls(key: string): ToolCall[] {
    return toolCallsIn(this.entry(key).timeline);
  }

  /**
   * Takes the user's word on a call whose result is not known. `done` makes the guard answer a repeat as it does for
   * any completed call. `again` counts it as never run, which lifts the guard for that call alone.
   */
  settle(key: string, { attempt, id, kind, title, witnessed }: ToolCall, word: "done" | "again"): void {
    const { timeline } = this.entry(key);
    const status = word === "done" ? "completed" : "withdrawn";
    const boundary = witnessed === "started" ? "result" : word === "again" ? "asked" : undefined;
    // A line belongs to the attempt that it follows.
    const next = timeline.findIndex((event) => event.type === "attempt" && event.number > attempt);
    const line: Action = { id, kind, title, status, ...(boundary && { boundary }) };
    timeline.splice(next === -1 ? timeline.length : next, 0, {
      type: "action",
      ...line,
      at: this.context.clock.now(),
    });
  }

  /** Keeps of the prompt only what a replay is matched against: its text, and the start of its answer. */
  finish(key: string): void {
    const view = this.apply(key, (current) => withConversation(begin(current), { pausedBy: null }));
    const content = this.entry(key).content.flatMap(textBlock);
    this.open.delete(key);
    if (view.prompt.attempts.length === 0) return;
    // A slice alone would keep the whole answer alive.
    const text = view.text && structuredClone(view.text.slice(0, ANSWER_LENGTH));
    this.earlier.push({ view: { ...view, text }, content });
    for (const block of content) this.earlierLength += block.text.length;
    this.earlierLength += RECORD_LENGTH + (text?.length ?? 0);
    if (this.earlierLength > HISTORY_LENGTH) this.forgetHistory();
  }

  /** One finished turn stays, so that a session which comes back empty is still known to be lost. */
  private forgetHistory(): void {
    const last = this.earlier.findLast(({ view }) => view.prompt.attempts.some(({ finished }) => finished));
    this.earlier = last === undefined ? [] : [{ view: last.view, content: null }];
    this.earlierLength = 0;
    this.knowsHistory = false;
  }

  async change(key: string, decide: Decision): Promise<PromptView> {
    return this.apply(key, decide);
  }

  async content(key: string): Promise<readonly Block[]> {
    return this.entry(key).content;
  }

  async timeline(key: string): Promise<TimelineEvent[]> {
    return [...this.entry(key).timeline];
  }

  async exchanges(): Promise<Exchange[]> {
    const open = [...this.open].map(([key, { content }]) => ({ view: this.view(key), content }));
    return [...this.earlier, ...open];
  }

  private entry(key: string): OpenPrompt {
    const entry = this.open.get(key);
    if (entry === undefined) throw new Error(`the prompt ${key} is over`);
    return entry;
  }
}

/** The editor's blocks are the agent's to judge, so they may be anything. */
function textBlock(block: Block | null): { type: "text"; text: string }[] {
  return block?.type === "text" && typeof block.text === "string" ? [{ type: "text", text: block.text }] : [];
}
