// A conversation as a list of steps, read from A2A's JSON of version 1.0 or 0.3. It needs no SDK.
import * as z from "zod";

/** A message of the client's. */
export interface Sent {
  readonly type: "sent";
  readonly messageId: string;
  readonly contextId: string | null;
  readonly taskId: string | null;
  readonly refers: readonly string[];
}

/** A task, or an update of one. */
export interface Seen {
  readonly type: "task";
  readonly id: string;
  readonly contextId: string | null;
  /** Such as "input-required". Null in an update that has none. */
  readonly state: string | null;
  readonly at: number | null;
  /** The client's messages in its history. */
  readonly messages: readonly Sent[];
}

export type Step = Sent | Seen | { readonly type: "reply"; readonly contextId: string | null };

const id = z
  .string()
  .nullish()
  .transform((text) => text || null);
const message = z.object({
  messageId: z.string().min(1),
  role: z.string().nullish(),
  contextId: id,
  taskId: id,
  referenceTaskIds: z.array(z.string()).nullish(),
});
const status = z.object({ state: z.string(), timestamp: z.string().nullish() });
const task = z.object({ id: z.string().min(1), contextId: id, status, history: z.array(message).nullish() });
const update = z.object({ taskId: z.string().min(1), contextId: id, status: status.optional() });

/** What JSON-RPC and REST wrap these in. */
const ENVELOPES = ["params", "result", "message", "task", "statusUpdate", "artifactUpdate"];
const DEEPEST_ENVELOPE = 3;

/** Null if the value is no message, task or update, bare or wrapped. */
export function stepIn(value: unknown, depth: number = 0): Step | null {
  if (typeof value !== "object" || value === null || depth > DEEPEST_ENVELOPE) return null;
  const asMessage = message.safeParse(value).data;
  if (asMessage)
    return isReply(asMessage) ? { type: "reply", contextId: asMessage.contextId } : sent(asMessage);
  const asTask = task.safeParse(value).data;
  if (asTask) {
    // An agent may copy the history of earlier tasks into a new one.
    const own = asTask.history?.filter((each) => !isReply(each) && (each.taskId ?? asTask.id) === asTask.id);
    return seen(asTask.id, asTask, own?.map(sent) ?? []);
  }
  const asUpdate = update.safeParse(value).data;
  if (asUpdate && (asUpdate.status || "artifact" in value)) return seen(asUpdate.taskId, asUpdate, []);
  const inner = Object.entries(value).find(([name]) => ENVELOPES.includes(name));
  return stepIn(inner?.[1], depth + 1);
}

function isReply({ role }: z.infer<typeof message>): boolean {
  return /agent$/i.test(role ?? "");
}

function sent({ messageId, contextId, taskId, referenceTaskIds }: z.infer<typeof message>): Sent {
  return { type: "sent", messageId, contextId, taskId, refers: referenceTaskIds ?? [] };
}

function seen(taskId: string, about: Omit<z.infer<typeof update>, "taskId">, messages: Sent[]): Seen {
  const state = about.status?.state.toLowerCase().replace("task_state_", "").replace("_", "-") ?? null;
  const at = Date.parse(about.status?.timestamp ?? "") || null;
  return { type: "task", id: taskId, contextId: about.contextId, state, at, messages };
}

/** Puts in the sends that only a task's history shows. A history names the task even in the message that began it. */
export function withSends(steps: readonly Step[]): Step[] {
  const known = new Set<string>();
  return steps.flatMap((step): Step | Step[] => {
    if (step.type === "sent") known.add(step.messageId);
    if (step.type !== "task") return step;
    const sends = step.messages
      .map((each, index) => ({ ...each, contextId: step.contextId, taskId: index === 0 ? null : step.id }))
      .filter(({ messageId }) => !known.has(messageId));
    for (const { messageId } of sends) known.add(messageId);
    return [...sends, step];
  });
}
