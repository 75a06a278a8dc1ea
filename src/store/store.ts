import type { Submission } from "../core/admission.js";
import type { Assumption } from "../core/assumptions.js";
import type { Block, Decision, Prompt, TimelineEvent } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import type { State } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";

/** The right to write for one conversation. It lapses when its run is evicted or lets go. */
export interface Lease {
  readonly run: number;
  readonly epoch: number;
}

/** A conversation's next prompt, and the lease under which to work on it. */
export interface Claim {
  readonly lease: Lease;
  readonly view: PromptView;
}

/** A process that delivers prompts. One heartbeat renews all of its leases. */
export interface Run {
  readonly id: number;
  readonly process: { readonly host: string; readonly pid: number; readonly start: string };
  readonly target: string;
  readonly expired: boolean;
}

/** An agent that a run started, until it is known to be gone. Only the link layer reads `processRecord`. */
export interface AgentRow {
  readonly processTag: string;
  readonly run: number;
  readonly processRecord: unknown;
}

/** A prompt that has been tried, with what was said. */
export interface Exchange {
  readonly view: PromptView;
  readonly content: Block[] | null;
}

/** Lets a run start on a conversation's next prompt while the end of the last one is being committed. */
export interface Lookahead {
  /** The conversation's oldest queued prompt after that position. */
  nextQueued(
    conversationId: string,
    after: number,
  ): Promise<{ prompt: Prompt; content: Block[] | null } | null>;
  /** The position of the oldest prompt that `claimNext` could give, now or later. */
  oldestWaiting(run: number, busy: readonly string[]): Promise<number | null>;
}

/** Every write is one transaction, and resolves only once it is durable. */
export interface Store {
  /** Stores all of them or none. A repeat of a known key stores nothing. Gives the keys that were new. */
  addPrompts(submissions: Iterable<Submission>): Promise<string[]>;
  /**
   * Reads, decides and writes in one step. With a lease, throws `lease-lost` unless it still holds. A `deferred`
   * change may wait a few milliseconds to share a commit, and still lands before any that is made after it.
   */
  change(key: string, lease: Lease | null, decide: Decision, deferred?: boolean): Promise<PromptView>;
  /** Drops the content of prompts that were final by `before`. Gives how many. */
  prune(before: number): Promise<number>;

  read(key: string): Promise<PromptView | null>;
  /** Those of the keys that are final or in a parked conversation: the only ones that can be settled. */
  readAtRest(keys: readonly string[]): Promise<PromptView[]>;
  /** Those of the keys for which a cancel was asked. */
  cancelsAmong(keys: readonly string[]): Promise<string[]>;
  /** In the order stored, from after that position. */
  list(states: readonly State[] | null, after: number, limit: number): Promise<PromptView[]>;
  count(): Promise<Partial<Record<State, number>>>;
  content(key: string): Promise<Block[] | null>;
  timeline(key: string): Promise<TimelineEvent[]>;
  /** The prompt that the conversation is at: the one under way or held, or else the first that is queued. */
  head(conversationId: string): Promise<PromptView | null>;
  exchanges(conversationId: string): Promise<Exchange[]>;
  /** Whether another process has written since the last call. */
  changedElsewhere(): Promise<boolean>;

  /**
   * Takes the oldest due prompt among the conversations that this run may work on, less the `busy` ones.
   * With `only`, it looks at no others.
   */
  claimNext(run: number, busy: readonly string[], only?: readonly string[]): Promise<Claim | null>;
  /** When `claimNext` will next have something, if ever. */
  nextDue(run: number, busy: readonly string[], only?: readonly string[]): Promise<number | null>;
  /** Only where changes land in the order made, whatever their keys. */
  readonly lookahead?: Lookahead;
  /** Lets go of one conversation, or with null of all. */
  release(run: number, conversationId: string | null): Promise<void>;

  /** Refuses a target other than the outbox's own, unless `retarget`, and other than a live run's. */
  joinRun(process: Run["process"], target: string, retarget: boolean, leaseMs: number): Promise<number>;
  /** False if the run has been evicted. */
  renewRun(run: number, leaseMs: number): Promise<boolean>;
  runs(): Promise<Run[]>;
  /** Ends a run's leases. With `onlyIfExpired`, a heartbeat that came in meanwhile saves it. */
  evictRun(run: number, onlyIfExpired: boolean): Promise<void>;
  /** Ties the outbox to the first target that answers. */
  bindTarget(target: string): Promise<void>;
  setHalt(halt: Failure | null): Promise<void>;
  /** The assumptions that the target has been seen to break. A new target starts with none. */
  refuted(): Promise<Assumption[]>;
  refute(assumption: Assumption): Promise<void>;

  saveAgent(agent: AgentRow): Promise<void>;
  removeAgent(processTag: string): Promise<void>;
  agents(): Promise<AgentRow[]>;

  close(): Promise<void>;
}
