import type { RetryPolicy } from "../core/attempts.js";
import { type ToolCall, toolCallsIn } from "../core/journal.js";
import type { Attempt, Block, Conversation, Decision, Prompt } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import type { Context, ConversationLog } from "./context.js";
import { countChange } from "./telemetry.js";

/** One prompt, being worked on under its conversation's lease. */
export class ClaimedPrompt {
  /** How many changes have been made, and which of them `view` shows. */
  private made = 0;
  private shown = 0;

  constructor(
    readonly context: Context,
    readonly log: ConversationLog,
    public view: PromptView,
  ) {}

  get prompt(): Prompt {
    return this.view.prompt;
  }

  get conversation(): Conversation {
    return this.view.conversation;
  }

  /** The last attempt. Only for a prompt that has one. */
  get attempt(): Attempt {
    return this.prompt.attempts.at(-1) as Attempt;
  }

  get retryPolicy(): RetryPolicy {
    const { clock, policy } = this.context;
    return { maxAttempts: policy.maxAttempts, now: clock.now(), random: clock.random() };
  }

  /** Null once it is pruned. */
  content(): Promise<readonly Block[] | null> {
    return this.log.content(this.prompt.key);
  }

  /** Of all its attempts. */
  async toolCalls(): Promise<ToolCall[]> {
    return this.prompt.attempts.length === 0 ? [] : toolCallsIn(await this.log.timeline(this.prompt.key));
  }

  /** What to call the conversation in a message. */
  get label(): string {
    return this.conversation.name ?? this.prompt.key;
  }

  async change(decide: Decision, deferred?: boolean): Promise<void> {
    const number = ++this.made;
    const after = await this.log.change(this.prompt.key, decide, deferred);
    // A completion can resolve ahead of the changes before it.
    if (number < this.shown) return;
    this.shown = number;
    const before = this.view;
    this.view = after;
    countChange(before, after);
    this.context.changed(before, after);
  }
}
