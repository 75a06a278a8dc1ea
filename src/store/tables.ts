import type { Block, Conversation, Prompt, TimelineEvent } from "../core/model.js";
import type { State } from "../core/states.js";
import type { AgentRow, Run } from "./store.js";

/** The prompt that a conversation must deal with next: the one in flight or held, else the oldest queued. */
export interface Head {
  readonly key: string;
  readonly position: number;
  readonly held: boolean;
  readonly dueAt: number;
}

export interface ConversationRow {
  readonly conversation: Conversation;
  readonly head: Head | null;
  readonly owner: number | null;
  readonly epoch: number;
}

export interface LocalRow extends ConversationRow {
  /** No queued prompt of the conversation has a lower position, so a search need not go through its past. */
  readonly queuedFrom: number;
}

export interface RunRow extends Omit<Run, "expired"> {
  readonly expiresAt: number;
}

export type Setting = "target" | "halt" | "refuted";

export interface WriteHints {
  /** If the work refuses, it does so before it has written anything, so there is never a part to undo. */
  readonly refusesFirst?: boolean;
  /** Nothing waits for it, so it may wait a moment for the company of another write. */
  readonly deferred?: boolean | undefined;
}

/** Plain rows in this process, with no rules of their own. `LocalStore` makes a `Store` of them. */
export interface Tables {
  /** How many prompts may be held in memory at once. Past that, a refusal has to undo those written before. */
  readonly batchSize: number;
  /** Runs `work` whole or not at all, and resolves once it is durable. */
  write<T>(work: () => T, hints?: WriteHints): Promise<T>;
  /** Runs `work` on one consistent view. */
  read<T>(work: () => T): Promise<T>;
  changedElsewhere(): boolean;
  close(): Promise<void>;

  prompt(key: string): Prompt | null;
  lastPosition(): number;
  /** Its timeline starts with the event `stored`. */
  insertPrompt(prompt: Prompt, content: readonly Block[]): void;
  updatePrompt(prompt: Prompt): void;
  prompts(states: readonly State[] | null, after: number, limit: number): Prompt[];
  promptsIn(conversationId: string): Prompt[];
  /** The conversation's oldest prompt that is in flight or held. */
  firstUnderWay(conversationId: string): Prompt | null;
  /** Its oldest queued prompt, from that position on. */
  firstQueued(conversationId: string, from: number): Prompt | null;
  keysAtRest(keys: readonly string[]): string[];
  prunable(before: number, limit: number): Prompt[];
  count(): Partial<Record<State, number>>;

  content(position: number): Block[] | null;
  text(position: number): string | null;
  setText(position: number, text: string | null): void;
  timeline(position: number): TimelineEvent[];
  addEvent(position: number, event: TimelineEvent): void;
  /** Removes a prompt's content, text and timeline. */
  erase(position: number): void;

  conversation(id: string): LocalRow | null;
  saveConversation(row: LocalRow): void;
  /** Among those with a head that the run may work on: the oldest that is due by `now`. */
  nextConversation(
    run: number,
    busy: readonly string[],
    now: number,
    only?: readonly string[],
  ): LocalRow | null;
  nextDue(run: number, busy: readonly string[], only?: readonly string[]): number | null;
  releaseAll(run: number): void;

  runs(): RunRow[];
  /** Ids only ever grow, so a later run has a higher one. */
  insertRun(run: Omit<RunRow, "id">): number;
  renewRun(id: number, expiresAt: number): boolean;
  removeRun(id: number): void;

  agents(): AgentRow[];
  saveAgent(agent: AgentRow): void;
  removeAgent(processTag: string): void;

  setting(name: Setting): string | null;
  setSetting(name: Setting, value: string | null): void;
}
