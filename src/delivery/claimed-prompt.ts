import type { Clock } from "../base/clock.js";
import type { Target } from "../core/agent-client.js";
import type { Assumption } from "../core/assumptions.js";
import type { RetryPolicy } from "../core/attempts.js";
import { type ToolCall, toolCallsIn } from "../core/journal.js";
import type { Attempt, Block, Conversation, Decision, Prompt, Verification } from "../core/model.js";
import type { Account, PromptView } from "../core/record.js";
import type { Claim, Lease, Store } from "../store/store.js";
import type { ClaimFilter } from "./claim-filter.js";
import { countChange } from "./telemetry.js";

/** The options that shape delivery, checked and with their defaults. */
export interface Policy {
  /** The caller is present, as in an editor: it logs in by itself, and knows its sessions by their ids. */
  readonly interactive?: boolean;
  readonly cwd: string;
  readonly concurrency: number;
  readonly maxAttempts: number;
  readonly retarget: boolean;
  readonly turnMs: number | null;
  readonly idleMs: number;
  readonly onSessionLost: "hold" | "new";
  readonly onInterrupted: "hold" | "continue";
  readonly assume: readonly Assumption[];
  /** Asks the user's own system. It gives `unknown` in place of any failure. */
  readonly verify: ((account: Account, signal: AbortSignal) => Promise<Verification>) | null;
}

/** What every part of a run is given. */
export interface Context {
  readonly store: Store;
  readonly target: Target;
  readonly clock: Clock;
  readonly policy: Policy;
  /** Without one, the run delivers all that is open. */
  readonly filter?: ClaimFilter | undefined;
  warn(message: string): void;
  changed(before: PromptView, after: PromptView): void;
}

/** One prompt, being worked on under its conversation's lease. */
export class ClaimedPrompt {
  readonly lease: Lease;
  view: PromptView;
  /** Called when its turn has ended normally, and just that is left to commit. */
  onNormalEnd: () => void = () => {};

  constructor(
    readonly context: Context,
    claim: Claim,
    private readonly knownContent: Block[] | null = null,
  ) {
    this.lease = claim.lease;
    this.view = claim.view;
  }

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
  async content(): Promise<Block[] | null> {
    return this.knownContent ?? this.context.store.content(this.prompt.key);
  }

  /** Of all its attempts. */
  async toolCalls(): Promise<ToolCall[]> {
    return this.prompt.attempts.length === 0
      ? []
      : toolCallsIn(await this.context.store.timeline(this.prompt.key));
  }

  /** What to call the conversation in a message. */
  get label(): string {
    return this.conversation.name ?? this.prompt.key;
  }

  /** Every write of a run goes through here, so every write checks the lease. */
  async change(decide: Decision, deferred?: boolean): Promise<void> {
    const after = await this.context.store.change(this.prompt.key, this.lease, decide, deferred);
    const before = this.view;
    this.view = after;
    countChange(before, after);
    this.context.changed(before, after);
  }
}
