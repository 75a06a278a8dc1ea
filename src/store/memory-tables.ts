import type { Submission } from "../core/admission.js";
import type { Block, Conversation, Prompt, TimelineEvent } from "../core/model.js";
import { phaseOf } from "../core/states.js";
import type { TranscriptEntry } from "../core/transcript.js";
import { Batch } from "./batch.js";
import { pruned, UNDER_WAY } from "./rules.js";
import type { Added, Append } from "./store.js";

export interface PromptRow {
  prompt: Prompt;
  /** As JSON, so that a caller who changes its blocks later changes nothing here. */
  content: string | null;
  text: string | null;
  timeline: TimelineEvent[];
  transcript: TranscriptEntry[];
}

export interface ConversationRow {
  conversation: Conversation;
  version: number;
  owner: number | null;
  /** The positions of its prompts that are not final, in order. */
  open: number[];
  head: Prompt | null;
}

/** The prompts and conversations of an outbox in memory. Each write keeps its conversation's head up to date. */
export class MemoryTables {
  /** The prompt at position N is at index N - 1. */
  readonly prompts: PromptRow[] = [];
  private readonly positions = new Map<string, number>();
  readonly conversations = new Map<string, ConversationRow>();
  /** The conversations that have a head. */
  readonly waiting = new Set<ConversationRow>();
  private readonly spellings = new Map<string, string>();

  add(submissions: Iterable<Submission>, now: number): Added {
    let position = this.prompts.length;
    const batch = new Batch(
      {
        prompt: (key) => this.rowOf(key)?.prompt ?? null,
        conversation: (id) => this.conversations.get(id)?.conversation ?? null,
        hasOtherSpelling: ({ normal, written }) => (this.spellings.get(normal) ?? written) !== written,
        nextPosition: () => ++position,
      },
      now,
    );
    for (const submission of submissions) batch.admit(submission);
    const { prompts, conversations, spellings } = batch.writes;
    for (const [normal, written] of spellings) this.spellings.set(normal, written);
    for (const [id, { conversation, isChanged }] of conversations) {
      const row = this.conversations.get(id) ?? {
        conversation,
        version: 0,
        owner: null,
        open: [],
        head: null,
      };
      this.conversations.set(
        id,
        Object.assign(row, { conversation, version: row.version + Number(isChanged) }),
      );
    }
    for (const { prompt, content, replaces } of prompts.values()) {
      if (replaces) this.setOpen(this.at(prompt.position).prompt, false);
      const timeline: TimelineEvent[] = [{ type: "stored", at: prompt.updatedAt }];
      this.prompts[prompt.position - 1] = {
        prompt,
        content: JSON.stringify(content),
        text: null,
        timeline,
        transcript: [],
      };
      this.positions.set(prompt.key, prompt.position);
      this.setOpen(prompt, true);
    }
    for (const id of conversations.keys()) {
      const row = this.conversations.get(id) as ConversationRow;
      this.findHead(row, row.head?.position ?? null, []);
    }
    return batch.added;
  }

  prune(before: number): number {
    const rows = this.prompts.filter(
      ({ prompt }) => phaseOf(prompt.state) === "final" && !prompt.pruned && prompt.updatedAt <= before,
    );
    for (const row of rows) {
      Object.assign(row, {
        prompt: pruned(row.prompt),
        content: null,
        text: null,
        timeline: [],
        transcript: [],
      });
      this.conversationOf(row.prompt).version++;
    }
    return rows.length;
  }

  write({ conversation, version, prompts, pausedAt }: Append): void {
    for (const { prompt, events, transcript = [], text } of prompts) {
      const row = this.at(prompt.position);
      row.prompt = prompt;
      row.timeline.push(...events);
      row.transcript.push(...transcript);
      if (text !== undefined) row.text = "whole" in text ? text.whole : (row.text ?? "") + text.more;
      this.setOpen(prompt, phaseOf(prompt.state) !== "final");
    }
    const row = this.conversations.get(conversation.id) as ConversationRow;
    Object.assign(row, { conversation, version: version + 1 });
    this.findHead(
      row,
      pausedAt,
      prompts.map(({ prompt }) => prompt),
    );
  }

  private setOpen(prompt: Prompt, isOpen: boolean): void {
    const { open } = this.conversationOf(prompt);
    const isLast = (open.at(-1) ?? 0) < prompt.position;
    const index = isLast ? open.length : open.findIndex((each) => each >= prompt.position);
    const wasOpen = open[index] === prompt.position;
    if (isOpen && !wasOpen) open.splice(index, 0, prompt.position);
    if (!isOpen && wasOpen) open.splice(index, 1);
  }

  private findHead(row: ConversationRow, pausedAt: number | null, written: readonly Prompt[]): void {
    const last = row.head === null ? [] : [this.at(row.head.position).prompt];
    const first = row.open[0] === undefined ? null : this.at(row.open[0]).prompt;
    row.head = [...last, ...written].find(({ state }) => UNDER_WAY.includes(state)) ?? first;
    if (row.head?.position !== pausedAt) row.conversation = { ...row.conversation, pausedBy: null };
    if (row.head === null) this.waiting.delete(row);
    else this.waiting.add(row);
  }

  at(position: number): PromptRow {
    return this.prompts[position - 1] as PromptRow;
  }

  rowOf(key: string): PromptRow | undefined {
    return this.prompts[(this.positions.get(key) ?? 0) - 1];
  }

  conversationOf({ conversationId }: Prompt): ConversationRow {
    return this.conversations.get(conversationId) as ConversationRow;
  }

  contentAt(position: number): Block[] | null {
    return JSON.parse(this.at(position).content ?? "null") as Block[] | null;
  }
}
