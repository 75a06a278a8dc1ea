// What a duplicate of a message is told, and what a client is told that asks about one.
import {
  type Message,
  type SendMessageRequest,
  type StreamResponse,
  type Task,
  TaskState,
} from "@a2a-js/sdk";
import { eventOf, hasEnded, isTask } from "../../a2a/task.js";
import type { EntryId } from "../../store/ledger-store.js";
import { ABANDONED_MS } from "../limits.js";
import { errorOf, type Failure, refusal, TAKEN, UNKNOWN } from "./handler-errors.js";
import type { Records } from "./records.js";

export type Account =
  | { readonly state: "absent" | "pruned"; readonly result: null }
  | { readonly state: "running"; readonly result: Task | null }
  | { readonly state: "answered"; readonly result: Task | Message }
  | { readonly state: "failed"; readonly result: Task | null; readonly failure: Failure };

export class LaterCopy {
  constructor(
    private readonly records: Records,
    private readonly id: EntryId,
    /** Reads a task as the caller may see it. Null if it is gone. */
    private readonly load: (taskId: string) => Promise<Task | null>,
  ) {}

  async account(): Promise<Account> {
    const { entry, note } = await this.records.read(this.id);
    if (entry.state === "absent" || entry.state === "pruned") return { state: entry.state, result: null };
    if (note?.result && (note.final || !isTask(note.result)))
      return { state: "answered", result: note.result };
    const named = (note?.result ?? null) as Task | null;
    const task = named && (await this.load(named.id));
    if (task && hasEnded(task, note?.question ?? null)) return { state: "answered", result: task };
    const result = task ?? named;
    // A call that does not block has returned long before its task ends.
    if (entry.state === "running" || (entry.state === "completed" && task))
      return { state: "running", result };
    const failure =
      note?.failure ??
      (entry.loss === null
        ? { name: "TaskNotFoundError", message: `the message was taken, and its task ${named?.id} is gone` }
        : { name: "A2AError", message: entry.loss.detail });
    return { state: "failed", result, failure };
  }

  async send({ configuration }: SendMessageRequest): Promise<Task | Message> {
    const { result } = await this.wait(configuration?.returnImmediately === true ? () => true : needsCaller);
    return trimmed(result, configuration?.historyLength);
  }

  /** The task as it stands, and then how it ends. What happens in between is for `SubscribeToTask`. */
  async *stream({ configuration }: SendMessageRequest): AsyncGenerator<StreamResponse, void> {
    const first = await this.wait(() => true);
    yield eventOf(trimmed(first.result, configuration?.historyLength));
    if (first.over) return;
    const { id: taskId, contextId, artifacts, status } = (await this.wait(() => false)).result as Task;
    const about = { taskId, contextId, metadata: undefined };
    for (const artifact of artifacts)
      yield {
        payload: { $case: "artifactUpdate", value: { ...about, artifact, append: false, lastChunk: true } },
      };
    yield { payload: { $case: "statusUpdate", value: { ...about, status } } };
  }

  private async wait(willDo: (task: Task) => boolean): Promise<{ result: Task | Message; over: boolean }> {
    for (const end = Date.now() + ABANDONED_MS; Date.now() < end; await this.records.pause()) {
      const account = await this.account();
      if (account.state === "answered") return { result: account.result, over: true };
      if (account.state === "failed")
        throw errorOf(account.failure, account.result === null ? UNKNOWN : TAKEN);
      if (account.state !== "running") throw refusal(account.state === "pruned" ? "pruned" : "released");
      if (account.result !== null && willDo(account.result)) return { result: account.result, over: false };
    }
    throw refusal("running");
  }
}

/** A blocking call returns at this state too, though the task may go on by itself. */
function needsCaller(task: Task): boolean {
  return task.status?.state === TaskState.TASK_STATE_AUTH_REQUIRED;
}

function trimmed(result: Task | Message, historyLength: number | undefined): Task | Message {
  if (!isTask(result) || historyLength === undefined) return result;
  return { ...result, history: historyLength > 0 ? result.history.slice(-historyLength) : [] };
}
