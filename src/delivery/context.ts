// What delivery is given. A worker keeps these records in the outbox's store, and the proxy keeps them in memory.
import type { Clock } from "../base/clock.js";
import type { Target } from "../core/agent-client.js";
import type { Patterns } from "../core/approvals.js";
import type { Assumption } from "../core/assumptions.js";
import type { Outcome } from "../core/failure-kinds.js";
import type { Block, Decision, TimelineEvent, Verified } from "../core/model.js";
import type { Account, PromptView } from "../core/record.js";
import type { OnInterrupted } from "../core/recovery.js";
import type { TranscriptEntry } from "../core/transcript.js";

/** The options that shape delivery, checked and with their defaults. */
export interface Policy {
  /** The caller is present, as in an editor: it logs in by itself, and knows its sessions by their ids. */
  readonly interactive?: boolean;
  /** The caller is asked whether a failed turn should go on. */
  readonly offersFollowUp?: boolean;
  readonly cwd: string;
  readonly concurrency: number;
  /** The most conversations that are worked on at once in one folder. */
  readonly perCwd?: number | undefined;
  /** `verify` is asked before a prompt's first attempt too. */
  readonly verifyFirst?: boolean | undefined;
  readonly maxAttempts: number;
  /** The longest that a worker waits for a paused agent. */
  readonly maxPauseMs: number;
  /** The least time between two sends, if there is a rate. */
  readonly sendGapMs: number | null;
  readonly retarget: boolean;
  readonly turnMs: number | null;
  readonly idleMs: number;
  /** How long work may go on after its turn has ended. */
  readonly backgroundMs: number;
  /** Null if the user gave none. */
  readonly patterns: Patterns | null;
  /** How long a call may wait for a person. */
  readonly askMs: number;
  readonly onSessionLost: "hold" | "new";
  readonly onInterrupted: OnInterrupted;
  readonly assume: readonly Assumption[];
  /** Asks the user's own system. It gives `unknown` in place of any failure. */
  readonly verify: ((account: Account, signal: AbortSignal) => Promise<Verified>) | null;
}

/** Says when a prompt may be sent, and hears how it went. Each call names the prompt's conversation. */
export interface Pacing {
  /** Waits for the rate. False if the agent is paused, or if `isWanted` has turned false. */
  admit(conversationId: string, isWanted: () => boolean): Promise<boolean>;
  began(conversationId: string, isAtWork: () => boolean): void;
  /** `since` is when the turn began. */
  ended(conversationId: string, since: number, outcome: Outcome): void;
  /** Whether its last failure was part of an outage. */
  excuses(conversationId: string): boolean;
  /** An agent has begun or ceased to drain, which changes what can be claimed. */
  wake(): void;
  /** Frees the slot of a turn that waits for a person. */
  standAside(conversationId: string): void;
  /** Resolves once the turn has a slot again, or at once if `closing` aborts. */
  comeBack(conversationId: string, closing: AbortSignal): Promise<void>;
}

export interface Context {
  /** An editor's prompts have none, since its user decides when to send. */
  readonly pacing?: Pacing;
  readonly records: AgentRecords;
  readonly target: Target;
  readonly clock: Clock;
  readonly policy: Policy;
  warn(message: string): void;
  changed(before: PromptView, after: PromptView): void;
}

/** A prompt that has been tried, with what was said. `content` is null once it is pruned. */
export interface Exchange {
  readonly view: PromptView;
  readonly content: readonly Block[] | null;
}

/** The records of one conversation, for the one worker that may write them. */
export interface ConversationLog {
  readonly worker: number;
  /**
   * Decides on the prompt as it now stands, and resolves once the result is durable. Changes land in the order
   * made. `decide` may be called again if a user's order came in between. A `deferred` change blocks nothing, so it
   * may wait a few milliseconds to share a commit. Throws `lease-lost` once another worker has taken over.
   */
  change(key: string, decide: Decision, deferred?: boolean): Promise<PromptView>;
  /** Null once it is pruned. */
  content(key: string): Promise<readonly Block[] | null>;
  timeline(key: string): Promise<TimelineEvent[]>;
  /** Only where transcripts are kept. */
  transcript?(key: string): Promise<TranscriptEntry[]>;
  exchanges(): Promise<Exchange[]>;
}

/** An agent that we started. Only the process layer reads `processRecord`. */
export interface StartedAgent {
  readonly processTag: string;
  readonly processRecord: unknown;
}

/** What is kept about the target and its processes, across conversations. */
export interface AgentRecords {
  /** An agent is saved before it is started, and removed only once it is seen to have stopped. */
  saveAgent(agent: StartedAgent): Promise<void>;
  removeAgent(processTag: string): Promise<void>;
  findAgent(processTag: string): Promise<StartedAgent | null>;
  /** The agents of workers that have ended, each with the start of its oldest open turn. */
  orphans(): Promise<(StartedAgent & { readonly busySince: number | null })[]>;
  /** Adds to the record of a prompt whose turn is over, with no lease. Without it, a late request is refused. */
  amend?(key: string, decide: Decision): Promise<PromptView>;
  /** Ties the outbox to the first target that answers. */
  bindTarget(target: string): Promise<void>;
  /** The assumptions that the target has been seen to break. */
  refuted(): Promise<Assumption[]>;
  refute(assumption: Assumption): Promise<void>;
}
