// The links that hold an A2A conversation together, in the order in which to suspect them.
import { type Seen, type Sent, type Step, withSends } from "./steps.js";

export const LINKS = {
  context: "The agent asks again for what it was told",
  "task-id": "Answers land in another task",
  references: "A refinement edits the wrong thing",
  "task-end": "Refusals, or waiting for ever",
  "message-id": "The same work twice",
} as const;

export type Link = keyof typeof LINKS;

export interface Duplicate {
  readonly messageId: string;
  readonly tasks: readonly { readonly id: string; readonly state: string | null }[];
}

export interface Diagnosis {
  readonly messages: number;
  readonly tasks: number;
  readonly firstBroken: Link | null;
  /** Every link, in order. One without findings holds, as far as the steps show. */
  readonly links: readonly { readonly name: Link; readonly findings: readonly string[] }[];
  readonly duplicates: readonly Duplicate[];
}

const TERMINAL: readonly (string | null)[] = ["completed", "failed", "canceled", "rejected"];
const WAITING = "input-required";

/** `steps` are one conversation, oldest first. An open task counts as stalled unless it moved after `activeSince`. */
export function diagnose(steps: readonly Step[], activeSince: number): Diagnosis {
  const walk = new Walk();
  for (const step of withSends(steps)) walk.take(step);
  return walk.end(activeSince);
}

class Walk {
  private readonly findings: [Link, string][] = [];
  private readonly tasks = new Map<string, Seen>();
  /** For each message, the tasks that it began. */
  private readonly begun = new Map<string, string[]>();
  private context: string | null = null;
  private latest: Seen | null = null;
  private opener: string | null = null;

  take(step: Step): void {
    if (step.type === "task") this.see(step);
    else if (step.type === "sent") {
      // A retry is judged only by the tasks that it makes.
      if (!this.begun.has(step.messageId)) this.decideRecovery(step);
      this.opener = step.taskId === null ? step.messageId : null;
    }
    this.context = step.contextId ?? this.context;
  }

  end(activeSince: number): Diagnosis {
    for (const { id, state, at, messages } of this.tasks.values()) {
      if (!TERMINAL.includes(state) && state !== WAITING && (at ?? 0) < activeSince)
        this.found(
          "task-end",
          `the task ${id} was last seen ${state ?? "at work"}: its stream closed, or its server died`,
        );
      const ids = messages.map(({ messageId }) => messageId);
      for (const twice of new Set(ids.filter((each, index) => ids.indexOf(each) < index)))
        this.found("message-id", `the task ${id} took the message ${twice} more than once`);
    }
    const duplicates = [...this.begun]
      .filter(([, ids]) => ids.length > 1)
      .map(([messageId, ids]) => ({
        messageId,
        tasks: ids.map((id) => ({ id, state: this.tasks.get(id)?.state ?? null })),
      }));
    for (const { messageId, tasks } of duplicates)
      this.found("message-id", `the message ${messageId} began ${tasks.length} tasks`);
    const links = (Object.keys(LINKS) as Link[]).map((name) => ({
      name,
      findings: this.findings.flatMap(([link, finding]) => (link === name ? finding : [])),
    }));
    const firstBroken = links.find(({ findings }) => findings.length > 0)?.name ?? null;
    return { messages: this.begun.size, tasks: this.tasks.size, firstBroken, links, duplicates };
  }

  private decideRecovery({ messageId, contextId, taskId, refers }: Sent): void {
    const { context, latest } = this;
    const it = `the message ${messageId}`;
    if (this.begun.size > 0 && contextId === null && taskId === null)
      this.found("context", `${it} has no contextId, so it began a new context`);
    else if (this.begun.size > 0 && contextId !== null && context !== null && contextId !== context)
      this.found("context", `${it} is in the context ${contextId}, and the one before it in ${context}`);
    this.begun.set(messageId, []);

    const state = taskId === null ? null : (this.tasks.get(taskId)?.state ?? null);
    if (TERMINAL.includes(state))
      this.found("task-end", `${it} went to the task ${taskId}, which was ${state}`);
    if (taskId !== null || latest === null) return;
    if (latest.state === WAITING)
      this.found("task-id", `${it} has no taskId, though the task ${latest.id} waited for input`);
    else if (TERMINAL.includes(latest.state) && refers.length === 0)
      this.found(
        "references",
        `${it} has no referenceTaskIds, which it needs if it builds on the task ${latest.id}`,
      );
  }

  private see(step: Seen): void {
    const before = this.tasks.get(step.id);
    const messages = step.messages.length > 0 ? step.messages : (before?.messages ?? []);
    const task = { ...step, messages, state: step.state ?? before?.state ?? null };
    this.tasks.set(task.id, task);
    if (before === undefined || this.latest?.id === task.id) this.latest = task;
    if (before !== undefined) return;
    // Without a history, a new task is taken for the answer to the send before it.
    this.begun.get(messages[0]?.messageId ?? this.opener ?? "")?.push(task.id);
    this.opener = null;
  }

  private found(link: Link, finding: string): void {
    this.findings.push([link, finding]);
  }
}
