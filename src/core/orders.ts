// Decisions that the user orders: resolve and cancel.
import { lapse, waits } from "./approvals.js";
import { begin, move, note, withConversation, withLastAttempt, withPrompt } from "./change.js";
import { AcpRetryError } from "./errors.js";
import { mayHaveHadEffect, toolCallsIn } from "./journal.js";
import type { Change, Prompt, PromptEvent, PromptState, Resolution } from "./model.js";
import { canMove, type Move, phaseOf } from "./states.js";

export const RESOLUTIONS: readonly Resolution[] = ["resend", "continue", "done", "drop"];

/** The turn ended normally, but the user's policy denied all that it asked for, as in a trial run. */
export function wasAllDenied({ state, attempts, stopReason }: Prompt): boolean {
  return state === "completed" && stopReason === "end_turn" && attempts.at(-1)?.allDenied === true;
}

export function actedDespiteDenials(prompt: Prompt): boolean {
  return wasAllDenied(prompt) && prompt.attempts.at(-1)?.alsoActed === true;
}

/**
 * For what a trial does after its end, which can be stored before its completion is. `timeline` is the prompt's so
 * far. A resend or a follow-up rests on what the trial has done, so once one is ordered, the trial may start nothing
 * more. Null if the change must not be stored.
 */
export function amendTrial(change: Change, attempt: number, timeline: readonly PromptEvent[]): Change | null {
  const { attempts, forgiven } = change.prompt;
  if (attempts.length > attempt || (forgiven >= attempt && change.events.some(letsRun))) return null;
  const toolCalls = toolCallsIn([...timeline, ...change.events].map((event) => ({ ...event, at: 0 })));
  const { prompt } = withLastAttempt(change, { alsoActed: mayHaveHadEffect(change.prompt, toolCalls) });
  return { ...change, prompt };
}

function letsRun(event: PromptEvent): boolean {
  if (event.type !== "action") return false;
  return event.status === "granted" || (event.boundary === "asked" && event.status === "in_progress");
}

function moveFor(prompt: Prompt, resolution: Resolution): Move {
  const goesAgain = resolution === "resend" || resolution === "continue";
  return goesAgain && wasAllDenied(prompt) ? "reopen" : resolution;
}

/** Why the prompt cannot be resolved in this way, or null if it can. */
export function barTo(prompt: Prompt, resolution: Resolution): string | null {
  if (!canMove(prompt.state, moveFor(prompt, resolution))) {
    const also = resolution === "resend" ? " or rejected" : "";
    return `it is ${prompt.state}, not held${also}`;
  }
  if (resolution === "done" || resolution === "drop") return null;
  if (prompt.cancelRequested) return "it was cancelled, which bars a resend";
  if (prompt.pruned) return "its content was pruned; send it under a new key";
  if (resolution === "resend" && actedDespiteDenials(prompt))
    return "it also acted without asking, and a resend would do that again; continue it instead";
  return null;
}

export function resolve(current: PromptState, resolution: Resolution): Change {
  const { prompt } = current;
  const bar = barTo(prompt, resolution);
  if (bar !== null) throw new AcpRetryError("wrong-state", `cannot resolve ${prompt.key}: ${bar}`);
  // Only a follow-up makes the very call that was answered. It asks anew for one that was not.
  let change = lapse(
    begin(current),
    (approval) => resolution !== "continue" || waits(approval),
    "the prompt was resolved",
  );
  change = move(note(change, { type: "resolved", resolution }), moveFor(prompt, resolution));
  const again = { forgiven: prompt.attempts.length, dueAt: 0, advice: null };
  if (prompt.forgiven === again.forgiven && change.prompt.state === "queued")
    change = withLastAttempt(change, { repeatedOrders: (prompt.attempts.at(-1)?.repeatedOrders ?? 0) + 1 });
  if (resolution === "continue") change = withPrompt(change, { ...again, continuing: true });
  if (resolution === "resend")
    change = withPrompt(change, { ...again, continuing: false, unguarded: again.forgiven });
  // The open turn stays: the user's word settles the prompt, and does not stop the old agent.
  return withConversation(change, { pausedBy: null });
}

/** Safe to repeat. A prompt that may be running is only marked; its owner then asks the agent. */
export function cancel(current: PromptState): Change {
  const { state, cancelRequested } = current.prompt;
  if (cancelRequested || state === "completed" || state === "cancelled") return begin(current);
  const noted = note(withPrompt(begin(current), { cancelRequested: true }), { type: "cancel-requested" });
  const marked = lapse(noted, () => true, "the prompt was cancelled");
  const phase = phaseOf(state);
  return phase === "in-flight" || phase === "held" ? marked : move(marked, "cancel");
}
