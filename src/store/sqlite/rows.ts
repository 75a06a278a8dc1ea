// Between the model and the columns. What a query filters on has a column; the rest is JSON in `body`.
// The columns are made in the order of their table.
import type { Conversation, Prompt } from "../../core/model.js";
import type { State } from "../../core/states.js";
import type { LocalRow } from "../tables.js";

type Body = Omit<Prompt, "position" | "key" | "conversationId" | "state" | "pruned" | "updatedAt">;

export interface PromptColumns {
  position: number;
  key: string;
  conversation_id: string;
  state: State;
  pruned: number;
  updated_at: number;
  body: string;
}

export interface ConversationColumns {
  id: string;
  head: number | null;
  head_key: string | null;
  head_held: number | null;
  due_at: number | null;
  queued_from: number;
  parked_by: number | null;
  epoch: number;
  body: string;
  owner: number | null;
}

/** A field that has its first value is left out. That keeps a row small, so fewer pages split as it grows. */
export function promptColumns(prompt: Prompt): PromptColumns {
  const body: Record<keyof Body, unknown> = {
    fingerprint: prompt.fingerprint,
    attempts: prompt.attempts.length === 0 ? undefined : prompt.attempts,
    forgiven: prompt.forgiven || undefined,
    continuing: prompt.continuing || undefined,
    unguarded: prompt.unguarded || undefined,
    advice: prompt.advice ?? undefined,
    failure: prompt.failure ?? undefined,
    stopReason: prompt.stopReason ?? undefined,
    denied: prompt.denied || undefined,
    cancelRequested: prompt.cancelRequested || undefined,
    dueAt: prompt.dueAt || undefined,
  };
  return {
    position: prompt.position,
    key: prompt.key,
    conversation_id: prompt.conversationId,
    state: prompt.state,
    pruned: Number(prompt.pruned),
    updated_at: prompt.updatedAt,
    body: JSON.stringify(body),
  };
}

export function promptFrom(row: PromptColumns): Prompt {
  const body = JSON.parse(row.body) as Partial<Body> & Pick<Body, "fingerprint">;
  return {
    key: row.key,
    position: row.position,
    conversationId: row.conversation_id,
    fingerprint: body.fingerprint,
    state: row.state,
    attempts: body.attempts ?? [],
    forgiven: body.forgiven ?? 0,
    continuing: body.continuing ?? false,
    unguarded: body.unguarded ?? 0,
    advice: body.advice ?? null,
    failure: body.failure ?? null,
    stopReason: body.stopReason ?? null,
    denied: body.denied ?? 0,
    cancelRequested: body.cancelRequested ?? false,
    dueAt: body.dueAt ?? 0,
    pruned: row.pruned === 1,
    updatedAt: row.updated_at,
  };
}

export function conversationColumns({
  conversation,
  head,
  queuedFrom,
  owner,
  epoch,
}: LocalRow): ConversationColumns {
  const { id, pausedBy, ...body } = conversation;
  return {
    id,
    head: head?.position ?? null,
    head_key: head?.key ?? null,
    head_held: head && Number(head.held),
    due_at: head?.dueAt ?? null,
    queued_from: queuedFrom,
    parked_by: pausedBy,
    epoch,
    body: JSON.stringify(body),
    owner,
  };
}

export function conversationFrom(row: ConversationColumns): LocalRow {
  const { head: position, head_key: key } = row;
  return {
    conversation: { ...(JSON.parse(row.body) as Conversation), id: row.id, pausedBy: row.parked_by },
    head:
      position === null || key === null
        ? null
        : { key, position, held: row.head_held === 1, dueAt: row.due_at ?? 0 },
    owner: row.owner,
    epoch: row.epoch,
    queuedFrom: row.queued_from,
  };
}
