// The outbox's port. A worker claims a conversation, keeps it in memory, and appends what it decides. Every write to
// a conversation raises its version, and an append names the version that it rests on. So when a user's `cancel`
// lands first, the worker's next append fails, and the worker reads and decides again.
import type { Submission } from "../core/admission.js";
import type { Block, Conversation, Decision, Prompt, TimelineEvent } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import type { Cost } from "../core/spending.js";
import type { State } from "../core/states.js";
import type { TranscriptEntry } from "../core/transcript.js";
import type { Browsing } from "./browse.js";
import type { Identity } from "./identity.js";

/** The keys that a batch stored for the first time, and those whose unsent prompts it replaced. */
export interface Added {
  readonly fresh: string[];
  readonly corrected: string[];
}

/** Each field narrows the result, which is in the order stored. */
export interface Query {
  readonly keys?: readonly string[];
  readonly positions?: readonly number[];
  readonly conversationId?: string;
  readonly states?: readonly State[] | null;
  /**
   * `heads`: the prompt that a conversation is at. `at-rest`: final, or in a paused conversation. `not-done`: not
   * completed, or completed with every request denied. An outbox may have millions of the others.
   * `asking`: a call of its waits for a person. `scheduled`: it has a `runAt`.
   */
  readonly only?: "heads" | "at-rest" | "not-done" | "asking" | "scheduled";
  /** A position. */
  readonly after?: number;
  readonly texts?: boolean;
  readonly contents?: boolean;
}

/** Only short texts and contents come with a page, so that a page is never large. */
export interface StoredPrompt {
  readonly view: PromptView;
  /** Its text was asked for, and is not in the view. `text` gives it. */
  readonly hasLongText: boolean;
  /** Null unless it was asked for and is short. */
  readonly content: readonly Block[] | null;
  /** Of its conversation. */
  readonly version: number;
  readonly isHead: boolean;
}

export interface ClaimRequest {
  readonly worker: number;
  readonly limit: number;
  readonly except: readonly string[];
  /** Without it, any conversation will do. */
  readonly among?: readonly string[] | undefined;
  /** Leaves the conversations that work in these folders. Null stands for those that name none. */
  readonly exceptFolders?: readonly (string | null)[] | undefined;
}

/** A conversation that the worker now owns. */
export interface Claim {
  readonly conversation: Conversation;
  readonly version: number;
  /**
   * Its head, and behind a queued head some of the next queued prompts, as far as they are older than every
   * conversation that was left waiting. `content` is null unless it is short.
   */
  readonly prompts: readonly { readonly prompt: Prompt; readonly content: readonly Block[] | null }[];
}

export interface Claims {
  readonly claims: readonly Claim[];
  /** If there were fewer than asked for: when to ask again, for what is not yet due. */
  readonly nextDue: number | null;
  /** All that is not yet due waits for its `runAt`, which may be weeks away. */
  readonly isScheduled?: boolean;
}

export interface PromptWrite {
  readonly prompt: Prompt;
  readonly events: readonly TimelineEvent[];
  readonly transcript?: readonly TranscriptEntry[] | undefined;
  /** Null as `whole` removes the text. */
  readonly text?: { readonly whole: string | null } | { readonly more: string } | undefined;
}

export interface Append {
  readonly conversation: Conversation;
  /** The version that the decisions rest on. It goes up by one. */
  readonly version: number;
  readonly prompts: readonly PromptWrite[];
  /** The position of the prompt that a pause is about. With any other head, the conversation is not paused. */
  readonly pausedAt: number | null;
}

export interface TranscriptRow {
  /** Rises within one prompt's transcript. */
  readonly number: number;
  readonly entry: TranscriptEntry;
}

export interface Totals {
  /** Since when the oldest queued prompt has waited. One with a `runAt` waits only from then. */
  readonly waitingSince: number | null;
  /** One for each currency. */
  readonly cost: readonly Cost[];
}

export interface WorkerProcess {
  readonly host: string;
  readonly pid: number;
  readonly start: string;
}

/** A process that delivers prompts. One heartbeat renews all of its leases. */
export interface WorkerRow {
  readonly id: number;
  readonly process: WorkerProcess;
  readonly target: string;
  /** Changes with each heartbeat. */
  readonly heartbeat: string;
  /** By the store's clock, which may have jumped. */
  readonly expired: boolean;
}

/** An agent that a worker started, until it is known to have stopped. */
export interface AgentRow {
  readonly processTag: string;
  readonly worker: number;
  readonly processRecord: unknown;
}

/**
 * `halt`: why the last worker could not go on. `refuted`: broken assumptions. `note`: where it was last used.
 * `pause`: why nothing is sent for now. `sent`: the time of the last send under a rate.
 */
export type Setting = "target" | "halt" | "refuted" | "note" | "pause" | "sent";

/**
 * What another process may have done: left work to claim, given an order, joined or left as a worker, or brought a
 * prompt to rest.
 */
export type News = "work" | "orders" | "workers" | "results";

/** Every write is one transaction, and resolves only once it is durable. */
export interface Store {
  /** Stores all of them or none. A repeat of a known key stores nothing. */
  add(submissions: Iterable<Submission>): Promise<Added>;
  /** Reads, decides and writes in one step, and needs no lease. For a user's orders. */
  change(key: string, decide: Decision): Promise<StoredPrompt>;
  /** Drops the content of prompts that were final by `before`. Gives how many. */
  prune(before: number): Promise<number>;

  /**
   * Takes the conversations whose heads are due, by priority and then oldest first, and after them those that an earlier worker has paused.
   * Throws `lease-lost` if the worker has been evicted.
   */
  claim(request: ClaimRequest): Promise<Claims>;
  /** False, with nothing written, unless the worker owns the conversation and the version is still the same. */
  append(worker: number, append: Append): Promise<boolean>;
  release(worker: number, conversationId: string): Promise<void>;

  list(query: Query, limit: number): Promise<StoredPrompt[]>;
  count(): Promise<Partial<Record<State, number>>>;
  totals(now: number): Promise<Totals>;
  browse(): Browsing;
  /** These four go by a prompt's position. */
  content(position: number): Promise<Block[] | null>;
  text(position: number): Promise<string | null>;
  timeline(position: number): Promise<TimelineEvent[]>;
  transcript(position: number, after: number, limit: number): Promise<TranscriptRow[]>;
  /** It may tell too much, never too little. Gives a function that ends the watch. */
  watch(news: News, hear: () => void): () => void;

  /** Refuses a target other than the outbox's own, unless `retarget`, and other than another worker's. */
  join(process: WorkerProcess, target: string, retarget: boolean, leaseMs: number): Promise<number>;
  /** False if the worker has been evicted. */
  renew(worker: number, leaseMs: number): Promise<boolean>;
  workers(): Promise<WorkerRow[]>;
  /** Ends a worker's leases. Given its last `heartbeat`, a newer one saves it. */
  evict(worker: number, heartbeat?: string): Promise<void>;

  saveAgent(agent: AgentRow): Promise<void>;
  removeAgent(processTag: string): Promise<void>;
  agents(): Promise<AgentRow[]>;

  setting(name: Setting): Promise<string | null>;
  updateSetting(name: Setting, update: (value: string | null) => string | null): Promise<void>;

  /** Resolves if the store can no longer be trusted. Every later call rejects with that error. */
  readonly refused?: Promise<unknown>;
  identity(): Promise<Identity>;
  /** A file tells its count of commits after each write of a prompt, before that write resolves. */
  onCommit?(listener: (commits: number) => void): void;
  close(): Promise<void>;
}
