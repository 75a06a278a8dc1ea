import type { Store } from "../store/store.js";
import { ClaimedPrompt } from "./claimed-prompt.js";

/**
 * The job for the conversation's next prompt, made while the normal end of `claimed` is still being committed, so
 * that this end and the next attempt share one fsync. It rests on a forecast, and nothing is sent on that: the
 * attempt's own transaction finds out whether the prompt is next. Null if an older prompt waits for the slot.
 */
export async function successorOf(
  store: Store,
  claimed: ClaimedPrompt,
  oldestWaiting: number | null,
): Promise<ClaimedPrompt | null> {
  const { context, log, view } = claimed;
  const conversation = { ...view.conversation, openTurn: null };
  const next = await store.lookahead?.nextQueued(conversation.id, claimed.prompt.position);
  if (
    !next ||
    next.prompt.attempts.length > 0 ||
    next.prompt.position > (oldestWaiting ?? Number.POSITIVE_INFINITY)
  )
    return null;
  const forecast = {
    prompt: next.prompt,
    conversation,
    heldKey: null,
    owner: log.worker,
    halt: null,
    text: null,
  };
  return new ClaimedPrompt(context, log, forecast);
}
