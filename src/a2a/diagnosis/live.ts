// A conversation, from the tasks that a server lists. It only reads.
import { Task } from "@a2a-js/sdk";
import { AgentFault } from "../../core/agent-client.js";
import type { Endpoint } from "../endpoint.js";
import { failureOf, isUnsupported } from "../failures.js";
import { Remote } from "../remote.js";
import { type Seen, stepIn } from "./steps.js";

/** Oldest first, by their last change: A2A does not say when a task began. Throws `AgentFault`. */
export async function readTasks(endpoint: Endpoint, contexts: readonly string[]): Promise<Seen[]> {
  const { signal } = new AbortController();
  const remote = await Remote.open(endpoint, signal);
  const tasks = new Map<string, Task>();
  try {
    for (const context of contexts) {
      for await (const task of remote.tasksIn(context, signal))
        if (task.contextId === context) tasks.set(task.id, task);
    }
    // A reference is the one trace of a conversation that has strayed into another context.
    const messages = [...tasks.values()].flatMap(({ history }) => history);
    for (const id of new Set(messages.flatMap(({ referenceTaskIds }) => referenceTaskIds))) {
      const task = tasks.get(id) ?? (await remote.task(id, signal));
      if (task !== null) tasks.set(id, task);
    }
  } catch (error) {
    const failure = failureOf(error, "the request for its tasks", endpoint);
    const detail = isUnsupported(error) ? "the agent cannot list its tasks; use --log" : failure.detail;
    throw new AgentFault({ ...failure, detail });
  }
  // A listing has the newest first, which decides between tasks that have no time.
  return [...tasks.values()]
    .reverse()
    .map((task) => stepIn(Task.toJSON(task)))
    .filter((step) => step?.type === "task")
    .sort((a, b) => (a.at ?? 0) - (b.at ?? 0));
}
