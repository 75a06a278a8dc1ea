// Reading a task: whether its turn is over, what it says, and what an event makes of it.
import { type Message, type Part, Role, type StreamResponse, Task, TaskState } from "@a2a-js/sdk";
import { fingerprint } from "../base/fingerprint.js";

const TERMINAL: readonly (TaskState | undefined)[] = [
  TaskState.TASK_STATE_COMPLETED,
  TaskState.TASK_STATE_FAILED,
  TaskState.TASK_STATE_CANCELED,
  TaskState.TASK_STATE_REJECTED,
];

export function isTerminal(task: Task): boolean {
  return TERMINAL.includes(task.status?.state);
}

export function isWaiting(task: Task): boolean {
  return task.status?.state === TaskState.TASK_STATE_INPUT_REQUIRED;
}

/** Tells one status of a task from the next. It begins with the stamp that the status has without its message. */
export function stampOf({ status }: Task): string {
  const bare = fingerprint([status?.state ?? 0, status?.timestamp ?? ""]);
  return status?.message ? `${bare} ${fingerprint(status.message.messageId)}` : bare;
}

/**
 * `question` is the stamp of the status that the message answers. A server puts an answer in the history before
 * its agent stirs, so until that status changes the task only looks as if it had asked again. The Python SDK
 * also moves the question out of the status then, which is no change.
 */
export function hasEnded(task: Task, question: string | null): boolean {
  return isTerminal(task) || (isWaiting(task) && !question?.startsWith(stampOf(task)));
}

export function holds(task: Task, messageId: string): boolean {
  return task.history.some((message) => message.messageId === messageId);
}

export function isTask(result: Task | Message): result is Task {
  return !("messageId" in result);
}

export function eventOf(result: Task | Message): StreamResponse {
  return { payload: isTask(result) ? { $case: "task", value: result } : { $case: "message", value: result } };
}

/** An empty task for a stream's first event to apply to. Some servers open with an update, and no snapshot. */
export function taskNamedBy({ payload }: StreamResponse): Task {
  const id = payload?.$case === "task" ? payload.value.id : payload?.value.taskId;
  return Task.fromJSON({ id, contextId: payload?.value.contextId });
}

/** The task as it stands after the event. An event about another task changes nothing. */
export function withEvent(task: Task, { payload }: StreamResponse): Task {
  if (payload?.$case === "task") return payload.value.id === task.id ? payload.value : task;
  if (payload === undefined || payload.$case === "message" || payload.value.taskId !== task.id) return task;
  if (payload.$case === "statusUpdate") {
    const { status } = payload.value;
    return { ...task, status, history: [...task.history, ...(status?.message ? [status.message] : [])] };
  }
  const { artifact, append } = payload.value;
  if (artifact === undefined) return task;
  const at = task.artifacts.findIndex(({ artifactId }) => artifactId === artifact.artifactId);
  const old = task.artifacts[at];
  if (old === undefined) return { ...task, artifacts: [...task.artifacts, artifact] };
  const merged = append ? { ...old, parts: [...old.parts, ...artifact.parts] } : artifact;
  return { ...task, artifacts: task.artifacts.with(at, merged) };
}

/** Its artifacts, and then its last word. `messageId` is the prompt's, since what came before is no answer to it. */
export function answerIn(task: Task, messageId: string, over: boolean): string {
  const artifacts = task.artifacts.map(({ parts }) => textOf(parts));
  if (!over) return artifacts.join("\n");
  const at = task.history.findIndex((message) => message.messageId === messageId);
  const since = at < 0 || artifacts.length > 0 ? [] : task.history.slice(at + 1);
  const last = textOf(
    (task.status?.message ?? since.findLast(({ role }) => role === Role.ROLE_AGENT))?.parts,
  );
  return [...artifacts, ...(last === "" || artifacts.includes(last) ? [] : [last])].join("\n");
}

export function textOf(parts: readonly Part[] = []): string {
  return parts
    .map(({ content, filename, mediaType }) => {
      if (content?.$case === "text") return content.value;
      if (content?.$case === "data") return `${JSON.stringify(content.value)}\n`;
      return content?.$case === "url" ? `${content.value}\n` : `[file ${filename || mediaType}]\n`;
    })
    .join("");
}
