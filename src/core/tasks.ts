// Agents that keep each turn as a task, which outlives the request that began it.
import { begin, withConversation, withEvidence, withLastAttempt } from "./change.js";
import type { Change, Prompt, PromptState, TurnRef } from "./model.js";

/** The stop reason of a task that has ended its turn with a question. The next prompt answers it. */
export const INPUT_REQUIRED = "input-required";

/** What to ask about the last attempt. Null if there is nobody to ask. */
export function refOf({ attempts }: Prompt): TurnRef | null {
  const last = attempts.at(-1);
  if (last === undefined || (last.ledger === null && last.task === undefined)) return null;
  const { ledger, sessionId, key, task } = last;
  return { ledger, sessionId, key, attempt: attempts.length, ...(task && { task }) };
}

/** The agent has taken the attempt, into this session and this task. Its name for the session replaces ours. */
export function place(current: PromptState, sessionId: string, taskId: string | null): Change {
  const { session, openTurn } = current.conversation;
  const links = current.prompt.attempts.at(-1)?.task;
  const taken = withEvidence(begin(current), "acknowledged");
  if (session === null || links === undefined) return taken;
  const change = withLastAttempt(taken, { sessionId, task: { ...links, id: taskId } });
  const ref = refOf(change.prompt) as TurnRef;
  return withConversation(change, {
    session: { ...session, id: sessionId, ...(taskId !== null && { task: { id: taskId, waits: false } }) },
    openTurn: openTurn && { ...openTurn, ref },
  });
}
