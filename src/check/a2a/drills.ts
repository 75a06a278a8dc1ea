// A remote agent's effects are out of sight, so these count what its answers show: tasks and replies.
import { randomUUID } from "node:crypto";
import { type Message, type Task, TaskState, taskStateToJSON } from "@a2a-js/sdk";
import { isNotFound, nameOf, refusalIn } from "../../a2a/failures.js";
import { lookFor } from "../../a2a/search.js";
import { hasEnded, isTask } from "../../a2a/task.js";
import type { TurnRef } from "../../core/model.js";
import type { Sighting } from "../report.js";
import type { Bench } from "./bench.js";

const BRIEF = "This is a delivery check by acp-retry. Take no action, and reply with the word ok.";
const SLOW = "This is a delivery check by acp-retry. Take no action, and count from 1 to 200 in words.";

type Drill = (bench: Bench) => Promise<Sighting>;

export const DRILLS: Readonly<Record<string, Drill>> = {
  "find-message": findMessage,
  "repeat-message": repeatMessage,
  "late-copy": lateCopy,
  "cancel-twice": cancelTwice,
  "cancel-purged": cancelPurged,
  restart: async () => ({
    outcome: "skipped",
    seen: "an agent behind an address cannot be killed, so what outlasts its restart is untested",
  }),
};

/** Only an agent that declares the extension has promised anything. */
function broken({ remote }: Bench, seen: string): Sighting {
  return { outcome: remote.declaresLedger ? "failed" : "observed", seen };
}

function idOf(result: Task | Message): string {
  return isTask(result) ? result.id : result.messageId;
}

function stateOf({ status }: Task): string {
  return taskStateToJSON(status?.state ?? TaskState.TASK_STATE_UNSPECIFIED);
}

/** Looks for a message as a run does whose connection was cut before the answer. */
async function findMessage(bench: Bench): Promise<Sighting> {
  if (bench.remote.declaresLedger && bench.ledger === null)
    return broken(bench, "its card declares the extension, and it names no ledger");
  const ref = bench.newMessage();
  const result = await bench.outcomeOf(await bench.send(ref, BRIEF));
  const { type } = await lookFor(ref, bench.remote, bench.signal);
  if (type === "answered" || type === "running" || type === "failed") {
    const how = bench.ledger === null ? "among the tasks of its context" : "by asking for its status";
    return { outcome: "passed", seen: `a message whose answer is lost can be found ${how}` };
  }
  if (bench.ledger !== null) return broken(bench, `it took a message, whose status is ${type}`);
  const why = !isTask(result)
    ? "it replies without a task"
    : result.contextId === ref.sessionId
      ? "it does not list the task"
      : "it replaces our contextId";
  return broken(bench, `${why}, so a message whose answer is lost will be held`);
}

/** Two at once, and one more when they have ended. */
async function repeatMessage(bench: Bench): Promise<Sighting> {
  const ref = bench.newMessage();
  const copy = async (attempt: number): Promise<Task | Message> =>
    bench.outcomeOf(await bench.send({ ...ref, attempt }, BRIEF));
  const sends = [...(await Promise.allSettled([copy(1), copy(1)])), ...(await Promise.allSettled([copy(2)]))];
  const results = sends.flatMap((send) => (send.status === "fulfilled" ? send.value : []));
  const ids = [...new Set(results.map(idOf))];
  const [one, many] = results.every(isTask) ? ["task", "tasks"] : ["reply", "replies"];
  if (ids.length > 1)
    return broken(
      bench,
      `one message sent 3 times gave ${ids.length} ${many}, which are duplicates: ${ids.join(", ")}`,
    );
  const failed = sends.find((send) => send.status === "rejected");
  if (failed) throw failed.reason;
  return bench.remote.declaresLedger
    ? { outcome: "passed", seen: `one message sent 3 times gave 1 ${one}` }
    : {
        outcome: "observed",
        seen: `one message sent 3 times gave 1 ${one}, which its card does not promise`,
      };
}

async function lateCopy(bench: Bench): Promise<Sighting> {
  if (bench.ledger === null) return { outcome: "skipped", seen: "it has no ledger to ask" };
  const ref: TurnRef = bench.newMessage();
  const { type } = await lookFor(ref, bench.remote, bench.signal);
  if (type !== "absent") return broken(bench, `the status of a message that was never sent is ${type}`);
  try {
    await bench.send(ref, BRIEF);
  } catch (error) {
    if (refusalIn(error, true) === null) throw error;
    return { outcome: "passed", seen: "a copy that came after absent was refused" };
  }
  return broken(bench, "it took a copy that came after it had said absent");
}

async function cancelTwice(bench: Bench): Promise<Sighting> {
  const tooSoon: Sighting = { outcome: "inconclusive", seen: "the turn ended before it could be cancelled" };
  const task = await bench.send(bench.newMessage(), SLOW);
  if (!isTask(task) || hasEnded(task, null)) return tooSoon;
  const cancel = (): Promise<string> =>
    bench.cancel(task.id).then(stateOf, (error: unknown) => nameOf(error) ?? Promise.reject(error));
  const [first, second] = await Promise.all([cancel(), cancel()]);
  const cancelled = [first, second].filter((answer) => answer === "TASK_STATE_CANCELED").length;
  const seen = `two cancels at once gave ${first} and ${second}`;
  if (cancelled === 0) return { outcome: "inconclusive", seen };
  if (cancelled === 1) return broken(bench, seen);
  return {
    outcome: bench.remote.declaresLedger ? "passed" : "observed",
    seen: "two cancels at once both gave the cancelled task; how often the agent acted on them cannot be seen",
  };
}

/** No client can purge a task, and one that never was is the same to the server. */
async function cancelPurged(bench: Bench): Promise<Sighting> {
  try {
    const state = stateOf(await bench.cancel(randomUUID()));
    return { outcome: "observed", seen: `the cancel of a task that it does not have gave ${state}` };
  } catch (error) {
    if (!isNotFound(error)) throw error;
    return { outcome: "passed", seen: "the cancel of a task that it does not have gave TaskNotFoundError" };
  }
}
