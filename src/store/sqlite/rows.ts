// Between the model and the columns. What a query filters on has a column; the rest is JSON in `body`.
// The columns are made in the order of their table.
import type { Conversation, Prompt } from "../../core/model.js";
import type { State } from "../../core/states.js";
import type { ConversationRow } from "../tables.js";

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
  parked_by: number | null;
  owner: number | null;
  epoch: number;
  body: string;
}

export function promptColumns(prompt: Prompt): PromptColumns {
  const { position, key, conversationId, state, pruned, updatedAt, ...body } = prompt;
  return {
    position,
    key,
    conversation_id: conversationId,
    state,
    pruned: Number(pruned),
    updated_at: updatedAt,
    body: JSON.stringify(body),
  };
}

export function promptFrom(row: PromptColumns): Prompt {
  const body = JSON.parse(row.body) as Prompt;
  // Field by field, so that all prompts have one shape, which V8 copies many times faster.
  return {
    key: row.key,
    position: row.position,
    conversationId: row.conversation_id,
    fingerprint: body.fingerprint,
    state: row.state,
    attempts: body.attempts,
    forgiven: body.forgiven,
    continuing: body.continuing,
    unguarded: body.unguarded,
    advice: body.advice,
    trouble: body.trouble,
    stopReason: body.stopReason,
    denied: body.denied,
    cancelRequested: body.cancelRequested,
    dueAt: body.dueAt,
    pruned: row.pruned === 1,
    updatedAt: row.updated_at,
  };
}

export function conversationColumns({
  conversation,
  head,
  owner,
  epoch,
}: ConversationRow): ConversationColumns {
  const { id, parkedBy, ...body } = conversation;
  return {
    id,
    head: head?.position ?? null,
    head_key: head?.key ?? null,
    head_held: head && Number(head.held),
    due_at: head?.dueAt ?? null,
    parked_by: parkedBy,
    owner,
    epoch,
    body: JSON.stringify(body),
  };
}

export function conversationFrom(row: ConversationColumns): ConversationRow {
  const { head: position, head_key: key } = row;
  return {
    conversation: { ...(JSON.parse(row.body) as Conversation), id: row.id, parkedBy: row.parked_by },
    head:
      position === null || key === null
        ? null
        : { key, position, held: row.head_held === 1, dueAt: row.due_at ?? 0 },
    owner: row.owner,
    epoch: row.epoch,
  };
}
