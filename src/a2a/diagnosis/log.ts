// A conversation, from a log with one A2A message, task or update on each line.
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { type Step, stepIn } from "./steps.js";

export interface Log {
  readonly steps: Step[];
  /** Lines that hold nothing of A2A's. A log often has other things in it. */
  readonly skipped: number;
}

/** With no `contexts`, the whole log is one conversation. */
export async function readLog(input: Readable, contexts: readonly string[]): Promise<Log> {
  const steps: Step[] = [];
  let skipped = 0;
  for await (const line of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
    const step = stepOn(line);
    if (step !== null) steps.push(step);
    else if (line.trim() !== "") skipped++;
  }
  return { steps: contexts.length === 0 ? steps : within(steps, contexts), skipped };
}

/** The JSON may follow a prefix, such as a time or the "data:" of an event stream. */
function stepOn(line: string): Step | null {
  try {
    return stepIn(JSON.parse(line.slice(line.indexOf("{"))));
  } catch {
    return null;
  }
}

/** A message that names no context is in that of its task. */
function within(steps: readonly Step[], contexts: readonly string[]): Step[] {
  const isIn = ({ contextId }: Step): boolean => contexts.includes(contextId ?? "");
  const tasks = steps.filter((step) => step.type === "task").filter(isIn);
  const taskIds = new Set(tasks.map(({ id }) => id));
  const messageIds = new Set(tasks.flatMap(({ messages }) => messages.map(({ messageId }) => messageId)));
  return steps.filter(
    (step) =>
      isIn(step) ||
      (step.type === "sent" && (taskIds.has(step.taskId ?? "") || messageIds.has(step.messageId))),
  );
}
