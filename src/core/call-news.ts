// What one step of a turn means for the transcript's account of a tool call.
import type { Request } from "./agent-client.js";
import { resultLine } from "./journal.js";
import type { Action } from "./model.js";
import type { Effect, TurnInput, TurnState } from "./turn-state.js";

/** `started`: the actions that had no result before the step. `turn` is the state after it. */
export function newsOfCall(
  input: TurnInput,
  effects: readonly Effect[],
  started: readonly Request[],
  turn: TurnState,
): Action | null {
  if (input.type === "tool-call") {
    // As in the journal, the result of a call that we were stopping is not believed.
    const isDoubtful = turn.calls.some(({ id, status }) => id === input.action.id && status === "ended");
    return isDoubtful ? { ...input.action, status: "in_progress" } : input.action;
  }
  if (input.type === "action-result") {
    const request = started.find(({ id }) => id === input.result.toolCallId);
    return request === undefined ? null : resultLine(request, input.result);
  }
  if (!("request" in input) || input.request.unattributed) return null;
  if (input.type === "withdraw") return { ...input.request, status: "withdrawn" };
  const reply = effects.find((effect) => effect.type === "reply")?.answer;
  if (input.type === "deny" || reply?.run === false) return { ...input.request, status: "denied" };
  return { ...input.request, status: reply?.run ? "in_progress" : "pending" };
}
