// Finding out what became of a message, by reading only: from the server's ledger, or among its tasks.
import { Message, Task } from "@a2a-js/sdk";
import type { TurnRef } from "../core/model.js";
import { EXTENSION_URI, LEDGER_QUERY, ledgerReport, statusQuery, statusReport } from "./extension.js";
import { isUnsupported } from "./failures.js";
import type { Remote } from "./remote.js";
import { hasEnded, holds } from "./task.js";

export type Sighting =
  | { readonly type: "running"; readonly task: Task | null }
  | { readonly type: "answered"; readonly result: Task | Message }
  | { readonly type: "failed"; readonly task: Task | null; readonly error: string }
  /** The task that had it is no longer there. */
  | { readonly type: "purged" }
  | { readonly type: "absent" | "pruned" | "foreign" | "unlisted" };

/** The ledger that this caller's messages go to just now, or null. A card can be stale, and is no caller's. */
export async function ledgerOf(remote: Remote, signal: AbortSignal): Promise<string | null> {
  const report = await remote.task(LEDGER_QUERY, signal);
  return ledgerReport.safeParse(report?.metadata?.[EXTENSION_URI]).data?.ledgerId ?? null;
}

export async function lookFor(ref: TurnRef, remote: Remote, signal: AbortSignal): Promise<Sighting> {
  const recorded = ref.ledger === null ? null : await askLedger(ref, remote, signal);
  if (recorded !== null && !["foreign", "pruned", "absent"].includes(recorded.type)) return recorded;
  // Even after "absent": in a rollout, the message can have reached a process that does not keep the ledger yet.
  const found = await searchTasks(ref, remote, signal).catch((error: unknown) => {
    if (recorded?.type === "absent") return recorded;
    throw error;
  });
  return found.type === "unlisted" ? (recorded ?? found) : found;
}

async function askLedger(ref: TurnRef, remote: Remote, signal: AbortSignal): Promise<Sighting> {
  const query = statusQuery(ref.key, ref.attempt);
  const answer = await remote.task(query, signal);
  const { data } = statusReport.safeParse(answer?.metadata?.[EXTENSION_URI]);
  if (answer?.id !== query || data?.ledgerId !== ref.ledger) return { type: "foreign" };
  const task = data.task ? Task.fromJSON(data.task) : null;
  switch (data.state) {
    case "running":
      return { type: "running", task };
    case "answered": {
      const result = task ?? (data.message && Message.fromJSON(data.message));
      return result ? { type: "answered", result } : { type: "foreign" };
    }
    case "failed":
      return { type: "failed", task, error: data.error ?? "" };
    default:
      return { type: data.state };
  }
}

async function searchTasks(ref: TurnRef, remote: Remote, signal: AbortSignal): Promise<Sighting> {
  const { id: taken = null, answers = null } = ref.task ?? {};
  const id = taken ?? answers?.id ?? (await listedWith(ref, remote, signal));
  const task = id === null ? null : await remote.task(id, signal);
  if (task === null) return { type: taken === null ? "unlisted" : "purged" };
  // The task that it was meant for can have ended without it.
  if (taken === null && !holds(task, ref.key)) return { type: "unlisted" };
  return hasEnded(task, answers?.question ?? null)
    ? { type: "answered", result: task }
    : { type: "running", task };
}

async function listedWith(
  { sessionId, key }: TurnRef,
  remote: Remote,
  signal: AbortSignal,
): Promise<string | null> {
  try {
    for await (const task of remote.tasksIn(sessionId, signal)) if (holds(task, key)) return task.id;
  } catch (error) {
    if (!isUnsupported(error)) throw error;
  }
  return null;
}
