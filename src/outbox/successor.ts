import { Job } from "./job.js";

/**
 * The job for the conversation's next prompt, made while the normal end of `job` is still being committed, so
 * that this end and the next attempt share one fsync. It rests on a forecast, and nothing is sent on that: the
 * attempt's own transaction finds out whether the prompt is next. Null if an older prompt waits for the slot.
 */
export async function successorOf(job: Job, oldestWaiting: number | null): Promise<Job | null> {
  const { context, lease, standing } = job;
  const conversation = { ...standing.conversation, openTurn: null };
  const next = await context.store.lookahead?.nextQueued(conversation.id, job.prompt.position);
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
    owner: lease.run,
    halt: null,
    text: null,
  };
  return new Job(context, { lease, standing: forecast }, next.content);
}
