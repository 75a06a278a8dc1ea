import type { Block, Prompt, TimelineEvent } from "../core/model.js";
import { phaseOf, type State } from "../core/states.js";
import { UNDER_WAY } from "./rules.js";
import type { AgentRow } from "./store.js";
import type { Head, LocalRow, RunRow, Tables } from "./tables.js";

interface Slot {
  prompt: Prompt;
  content: Block[] | null;
  text: string | null;
  timeline: TimelineEvent[];
}

/**
 * Tables for `db: ":memory:"`, which need no native module. They have no rollback: the store makes every
 * check of a transaction before its first write.
 */
export class MemoryTables implements Tables {
  readonly batchSize = Number.POSITIVE_INFINITY;
  /** In the order stored; a prompt's position is its index plus one. */
  private readonly slots: Slot[] = [];
  private readonly byKey = new Map<string, Slot>();
  private readonly byConversation = new Map<string, Slot[]>();
  private readonly conversations = new Map<string, LocalRow>();
  private readonly withHead = new Map<string, LocalRow & { head: Head }>();
  private readonly runRows = new Map<number, RunRow>();
  private readonly agentRows = new Map<string, AgentRow>();
  private readonly settings = new Map<string, string | null>();
  private lastRun = 0;

  async write<T>(work: () => T): Promise<T> {
    return work();
  }

  async read<T>(work: () => T): Promise<T> {
    return work();
  }

  changedElsewhere(): boolean {
    return false;
  }

  async close(): Promise<void> {}

  private slot(position: number): Slot {
    return this.slots[position - 1] as Slot;
  }

  prompt(key: string): Prompt | null {
    return this.byKey.get(key)?.prompt ?? null;
  }

  lastPosition(): number {
    return this.slots.length;
  }

  insertPrompt(prompt: Prompt, content: readonly Block[]): void {
    const timeline: TimelineEvent[] = [{ type: "stored", at: prompt.updatedAt }];
    const slot: Slot = { prompt, content: [...content], text: null, timeline };
    const siblings = this.byConversation.get(prompt.conversationId) ?? [];
    siblings.push(slot);
    this.slots.push(slot);
    this.byKey.set(prompt.key, slot);
    this.byConversation.set(prompt.conversationId, siblings);
  }

  updatePrompt(prompt: Prompt): void {
    this.slot(prompt.position).prompt = prompt;
  }

  prompts(states: readonly State[] | null, after: number, limit: number): Prompt[] {
    const prompts = this.slots.slice(after).map((slot) => slot.prompt);
    return prompts.filter((prompt) => states?.includes(prompt.state) ?? true).slice(0, limit);
  }

  promptsIn(conversationId: string): Prompt[] {
    return (this.byConversation.get(conversationId) ?? []).map((slot) => slot.prompt);
  }

  firstUnderWay(conversationId: string): Prompt | null {
    return this.firstIn(conversationId, ({ state }) => UNDER_WAY.includes(state));
  }

  firstQueued(conversationId: string, from: number): Prompt | null {
    return this.firstIn(conversationId, ({ state, position }) => state === "queued" && position >= from);
  }

  private firstIn(conversationId: string, fits: (prompt: Prompt) => boolean): Prompt | null {
    return this.byConversation.get(conversationId)?.find((slot) => fits(slot.prompt))?.prompt ?? null;
  }

  keysAtRest(keys: readonly string[]): string[] {
    return keys.filter((key) => {
      const prompt = this.prompt(key);
      if (prompt === null) return false;
      const pausedBy = this.conversation(prompt.conversationId)?.conversation.pausedBy;
      return phaseOf(prompt.state) === "final" || pausedBy !== null;
    });
  }

  prunable(before: number, limit: number): Prompt[] {
    return this.slots
      .map((slot) => slot.prompt)
      .filter(({ state, pruned, updatedAt }) => phaseOf(state) === "final" && !pruned && updatedAt <= before)
      .slice(0, limit);
  }

  count(): Partial<Record<State, number>> {
    const counts: Partial<Record<State, number>> = {};
    for (const { prompt } of this.slots) counts[prompt.state] = (counts[prompt.state] ?? 0) + 1;
    return counts;
  }

  content(position: number): Block[] | null {
    return this.slot(position).content;
  }

  text(position: number): string | null {
    return this.slot(position).text;
  }

  setText(position: number, text: string | null): void {
    this.slot(position).text = text;
  }

  timeline(position: number): TimelineEvent[] {
    return [...this.slot(position).timeline];
  }

  addEvent(position: number, event: TimelineEvent): void {
    this.slot(position).timeline.push(event);
  }

  erase(position: number): void {
    Object.assign(this.slot(position), { content: null, text: null, timeline: [] });
  }

  conversation(id: string): LocalRow | null {
    return this.conversations.get(id) ?? null;
  }

  saveConversation(row: LocalRow): void {
    const { id } = row.conversation;
    this.conversations.set(id, row);
    if (row.head === null) this.withHead.delete(id);
    else this.withHead.set(id, { ...row, head: row.head });
  }

  private workable(
    run: number,
    busy: readonly string[],
    only?: readonly string[],
  ): (LocalRow & { head: Head })[] {
    return [...this.withHead.values()].filter(
      ({ conversation, owner }) =>
        (owner ?? run) === run &&
        (conversation.pausedBy ?? 0) < run &&
        !busy.includes(conversation.id) &&
        (only?.includes(conversation.id) ?? true),
    );
  }

  nextConversation(
    run: number,
    busy: readonly string[],
    now: number,
    only?: readonly string[],
  ): LocalRow | null {
    const due = this.workable(run, busy, only).filter((row) => row.head.dueAt <= now);
    return due.length === 0 ? null : due.reduce((a, b) => (a.head.position < b.head.position ? a : b));
  }

  nextDue(run: number, busy: readonly string[], only?: readonly string[]): number | null {
    const times = this.workable(run, busy, only).map((row) => row.head.dueAt);
    return times.length === 0 ? null : times.reduce((a, b) => Math.min(a, b));
  }

  releaseAll(run: number): void {
    for (const row of this.conversations.values()) {
      if (row.owner === run) this.saveConversation({ ...row, owner: null });
    }
  }

  runs(): RunRow[] {
    return [...this.runRows.values()];
  }

  insertRun(run: Omit<RunRow, "id">): number {
    const id = ++this.lastRun;
    this.runRows.set(id, { ...run, id });
    return id;
  }

  renewRun(id: number, expiresAt: number): boolean {
    const row = this.runRows.get(id);
    if (row !== undefined) this.runRows.set(id, { ...row, expiresAt });
    return row !== undefined;
  }

  removeRun(id: number): void {
    this.runRows.delete(id);
  }

  agents(): AgentRow[] {
    return [...this.agentRows.values()];
  }

  saveAgent(agent: AgentRow): void {
    this.agentRows.set(agent.processTag, agent);
  }

  removeAgent(processTag: string): void {
    this.agentRows.delete(processTag);
  }

  setting(name: string): string | null {
    return this.settings.get(name) ?? null;
  }

  setSetting(name: string, value: string | null): void {
    this.settings.set(name, value);
  }
}
