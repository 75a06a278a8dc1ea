import type { Action, TimelineEvent } from "./model.js";

/** One thing that a turn did or may have done, put together from its lines in the journal. */
export interface ToolCall {
  readonly attempt: number;
  readonly id: string;
  readonly signature: string | null;
  readonly kind: string;
  readonly title: string;
  readonly seenAt: number;
  readonly grantedAt: number | null;
  readonly status: Action["status"];
  readonly always?: true;
}

/** Tool kinds that only look. `fetch` is not one: a request can change things on a server. */
const READING_KINDS: ReadonlySet<string> = new Set(["read", "search"]);

export function isRead(kind: string): boolean {
  return READING_KINDS.has(kind);
}

export function isWrite(kind: string): boolean {
  return !isRead(kind) && kind !== "think";
}

export function toolCallsIn(timeline: readonly TimelineEvent[]): ToolCall[] {
  const toolCalls: ToolCall[] = [];
  const latest = new Map<string, number>();
  let attempt = 0;
  for (const event of timeline) {
    if (event.type === "attempt") attempt = event.number;
    if (event.type !== "action") continue;
    const id = `${attempt}:${event.id}`;
    let index = latest.get(id) ?? toolCalls.length;
    // An agent may ask for several things under one id. A ledger asks again for the same thing.
    const granted = toolCalls[index]?.grantedAt == null ? null : toolCalls[index];
    const isSame = granted?.signature === (event.signature ?? null) && granted.status !== "completed";
    if (event.status === "granted" && granted && !isSame) index = toolCalls.length;
    latest.set(id, index);
    const known = toolCalls[index];
    // An agent reports a denied call as failed, and the denial is the better account of it.
    const refused = known?.status === "denied" || known?.status === "withdrawn";
    toolCalls[index] = {
      attempt,
      id: event.id,
      signature: event.signature ?? known?.signature ?? null,
      kind: event.kind,
      title: event.title,
      seenAt: known?.seenAt ?? event.at,
      grantedAt: event.status === "granted" ? event.at : (known?.grantedAt ?? null),
      status: refused && event.status === "failed" ? known.status : event.status,
      ...((event.always || known?.always) && { always: true }),
    };
  }
  return toolCalls;
}

/** A failed command may have acted before it failed, so only a read or a refusal is ruled out. */
export function mayHaveActed({ kind, status, grantedAt }: ToolCall): boolean {
  if (!isWrite(kind)) return false;
  return grantedAt !== null || (status !== "denied" && status !== "withdrawn");
}

/** Whether a tool call with this status has ended, well or badly. */
export function hasResult(status: unknown): boolean {
  return status === "completed" || status === "failed";
}
