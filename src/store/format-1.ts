// What the two migrations from format 1 share. Like them, it never changes.

import { AcpRetryError } from "../core/errors.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { ProcessId } from "../core/processes.js";
import { ownHost } from "../process/host.js";
import { pidIsTaken } from "../process/process-row.js";

function renamed(fields: Fields, names: Readonly<Record<string, string>>): Fields {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [names[name] ?? name, value]));
}

export function promptOfFormat1(prompt: Fields): Fields {
  const { state, updatedAt, trouble, stopReason } = prompt;
  const isAgents = state === "rejected" || (state === "completed" && stopReason === "end_turn" && !trouble);
  const isFinal = state === "completed" || state === "cancelled" || state === "rejected";
  return {
    ...renamed(prompt, { trouble: "failure" }),
    settledAt: isFinal ? updatedAt : null,
    // A prompt of format 1 does not say whether the user or `verify` called it done.
    settledBy: isAgents ? "agent" : state === "cancelled" ? "user" : null,
  };
}

export function conversationOfFormat1(conversation: Fields): Fields {
  const { session, obstacle } = conversation;
  const wasLost = session && fieldsOf(obstacle).cause === "session-lost";
  const marked = wasLost ? { ...conversation, session: { ...session, wasLost } } : conversation;
  return renamed(marked, { obstacle: "pauseReason", parkedBy: "pausedBy" });
}

export function agentOfFormat1({ mark, run, trace }: Fields): Fields {
  const processRecord = trace && renamed(trace as Fields, { mark: "processTag" });
  return { processTag: mark, worker: run, processRecord };
}

/** For SQL's `replace` on a timeline. A quote inside a JSON string is escaped, so no text can match. */
export const FAILURE_EVENT = `'"type":"trouble"', '"type":"failure"'`;

/** A migration would stop a worker of the first release in mid-turn. `workers`: those whose leases still hold. */
export function refuseWhileRunning(workers: readonly ProcessId[]): void {
  const running = workers.find(
    ({ host, pid }) => host === ownHost() && pid !== process.pid && pidIsTaken(pid),
  );
  if (running === undefined) return;
  throw new AcpRetryError(
    "store-refused",
    `process ${running.pid}, an older acp-retry, is delivering this outbox. Let it end or stop it, and try again. ` +
      "The outbox was not changed.",
  );
}
