import type { Conversation, Decision, Prompt } from "../core/model.js";
import type { Standing } from "../core/record.js";
import type { Claim, Lease, Store } from "../store/store.js";
import type { Clock } from "./clock.js";
import type { Target } from "./dialect.js";

/** The options that shape delivery, checked and with their defaults. */
export interface Policy {
  readonly cwd: string;
  readonly concurrency: number;
  readonly maxAttempts: number;
  readonly retarget: boolean;
  readonly turnMs: number | null;
  readonly idleMs: number;
  readonly onSessionLost: "hold" | "new";
}

/** What every part of a run is given. */
export interface Context {
  readonly store: Store;
  readonly target: Target;
  readonly clock: Clock;
  readonly policy: Policy;
  warn(message: string): void;
  changed(before: Standing, after: Standing): void;
}

/** One prompt, being worked on under its conversation's lease. */
export class Job {
  readonly lease: Lease;
  private standing: Standing;

  constructor(
    readonly context: Context,
    claim: Claim,
  ) {
    this.lease = claim.lease;
    this.standing = claim.standing;
  }

  get prompt(): Prompt {
    return this.standing.prompt;
  }

  get conversation(): Conversation {
    return this.standing.conversation;
  }

  /** What to call the conversation in a message. */
  get label(): string {
    return this.conversation.name ?? this.prompt.key;
  }

  /** Every write of a run goes through here, so every write checks the lease. */
  async change(decide: Decision): Promise<void> {
    const after = await this.context.store.change(this.prompt.key, this.lease, decide);
    const before = this.standing;
    this.standing = after;
    this.context.changed(before, after);
  }
}
