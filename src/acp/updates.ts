// What each kind of session update says about a turn, in v1 and v2.
import type { Fields } from "../core/fields.js";
import type { Chunk } from "../core/replay.js";
import type { Update } from "./schemas.js";

const ACTIVITY: ReadonlySet<unknown> = new Set([
  "agent_message",
  "agent_message_chunk",
  "agent_thought",
  "agent_thought_chunk",
  "tool_call",
  "tool_call_update",
  "tool_call_content_chunk",
  "plan",
  "plan_update",
]);
const CHATTER: ReadonlySet<unknown> = new Set([
  "usage_update",
  "available_commands_update",
  "session_info_update",
]);
const SUMMARIES: ReadonlySet<unknown> = new Set(["compaction_update", "compaction_summary_chunk"]);

/** Only work on a prompt can cause it. */
export function isActivity(type: unknown): boolean {
  return ACTIVITY.has(type);
}

/** Thinking is activity, but a turn of thoughts alone has done nothing. Nor has one that only clears its plan. */
export function showsWork({ sessionUpdate: type, content }: Update, { entries }: Fields): boolean {
  if (type === "plan") return Array.isArray(entries) && entries.length > 0;
  if (!type.startsWith("agent_message")) return ACTIVITY.has(type) && !type.startsWith("agent_thought");
  return [content ?? []].flat().some(({ type, text }) => type !== "text" || /\S/.test(text ?? ""));
}

/** It comes at any time, also from an agent whose model is dead, so it does not end a silence. */
export function isChatter(type: unknown): boolean {
  return CHATTER.has(type);
}

/** Whose part of a replayed history it is. Null if it is no history. */
export function roleOf(type: string): Chunk["role"] | null {
  if (type === "user_message" || type === "user_message_chunk") return "user";
  if (SUMMARIES.has(type)) return "summary";
  return ACTIVITY.has(type) ? "agent" : null;
}
