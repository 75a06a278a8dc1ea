// How the two databases keep prompts and conversations as JSON, and what they give for a query.
import { newPrompt } from "../core/admission.js";
import { copyOf } from "../core/change.js";
import type { Block, Conversation, Prompt, TimelineEvent } from "../core/model.js";
import { wasAllDenied } from "../core/orders.js";
import { phaseOf } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";
import type { StoredPrompt, TranscriptRow } from "./store.js";

const BLANK: Prompt = newPrompt({ key: "", conversation: null, fingerprint: "" }, 0, 0);

/** Any field is kept, also one that is added to the model later. One that has its first value is left out. */
export function promptJson(prompt: Prompt): string {
  const fields: Record<string, unknown> = {};
  for (const name in prompt) {
    const value = prompt[name as keyof Prompt];
    if (value !== BLANK[name as keyof Prompt]) fields[name] = value;
  }
  return JSON.stringify(fields);
}

export function promptFrom(json: string): Prompt {
  return Object.assign(copyOf(BLANK), JSON.parse(json) as Partial<Prompt>);
}

/** A conversation's pause has a column, which is the one that counts. */
export interface ConversationColumns {
  conversation: string;
  paused_by: number;
}

export function conversationFrom(columns: ConversationColumns): Conversation {
  return { ...(JSON.parse(columns.conversation) as Conversation), pausedBy: columns.paused_by || null };
}

export function contentFrom(json: string | null | undefined): Block[] | null {
  return json == null ? null : (JSON.parse(json) as Block[]);
}

/** The columns that change with a prompt: state, due_at, updated_at, settled_at, cause and body. */
export function promptColumns(
  prompt: Prompt,
): [string, number, number, number | null, string | null, string] {
  const { state, dueAt, updatedAt, failure } = prompt;
  const settledAt = phaseOf(state) === "final" ? updatedAt : null;
  const cause = wasAllDenied(prompt) ? "all-denied" : (failure?.cause ?? null);
  return [state, dueAt, updatedAt, settledAt, cause, promptJson(prompt)];
}

/** The event `stored` has no row, so that storing a prompt writes less. */
export function timelineFrom(storedAt: number | undefined, rows: readonly string[]): TimelineEvent[] {
  const later = rows.flatMap((events) => JSON.parse(events) as TimelineEvent | TimelineEvent[]);
  return storedAt === undefined ? later : [{ type: "stored", at: storedAt }, ...later];
}

export function transcriptFrom(rows: readonly { number: number; entry: string }[]): TranscriptRow[] {
  return rows.map(({ number, entry }) => ({ number, entry: JSON.parse(entry) as TranscriptRow["entry"] }));
}

export interface ListedColumns extends ConversationColumns {
  prompt: string;
  owner: number | null;
  version: number;
  head: number | null;
  /** The conversation's head, if it is held. */
  held: string | null;
  halt: string | null;
  content: string | null;
  /** Null unless it has a text, and that was asked for. */
  text_bytes: number | null;
}

/** `text`: the text if it is short. */
export function storedFrom(columns: ListedColumns, text: string | null): StoredPrompt {
  const prompt = promptFrom(columns.prompt);
  const { halt, held } = columns;
  return {
    view: {
      prompt,
      conversation: conversationFrom(columns),
      heldKey: held === null ? null : promptFrom(held).key,
      owner: columns.owner,
      halt: halt === null || prompt.state !== "queued" ? null : (JSON.parse(halt) as Failure),
      text,
    },
    hasLongText: text === null && columns.text_bytes !== null,
    content: contentFrom(columns.content),
    version: columns.version,
    isHead: columns.head === prompt.position,
  };
}

/** State names are our own constants, so they can stand in the SQL, where the planner sees them. */
export function sqlList(states: readonly string[]): string {
  return `(${states.map((state) => `'${state}'`).join(", ") || "''"})`;
}

/** A conversation that a worker could take. */
export interface Candidate {
  readonly head: number;
  readonly paused_by: number;
}

/** Of candidates in the order of claims: those to take, and the position at which the next new work waits. */
export function firstOf<Row extends Candidate>(
  candidates: readonly Row[],
  limit: number,
): { chosen: Row[]; before: number } {
  const next = candidates[limit];
  return {
    chosen: candidates.slice(0, limit),
    before: next?.paused_by === 0 ? next.head : Number.MAX_SAFE_INTEGER,
  };
}
