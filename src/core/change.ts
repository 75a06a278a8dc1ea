// The steps that decisions are made of. Each gives a new Change, and notes what it did in the timeline.
import type { Attempt, Change, Conversation, Prompt, PromptEvent, PromptState, SettledBy } from "./model.js";
import { type Move, phaseOf, stateAfter } from "./states.js";
import { updated } from "./updated.js";
import { type Failure, type Reason, verdictFor, weigh } from "./verdicts.js";

export function begin({ prompt, conversation }: PromptState): Change {
  return { prompt, conversation, events: [] };
}

function changeOf(
  prompt: Prompt,
  conversation: Conversation,
  events: readonly PromptEvent[],
  text: Change["text"],
): Change {
  return text === undefined ? { prompt, conversation, events } : { prompt, conversation, events, text };
}

/** Field by field: a turn copies its prompt a dozen times, and a spread of a spread is slow in V8. */
export function copyOf(prompt: Prompt): Prompt {
  return {
    key: prompt.key,
    position: prompt.position,
    conversationId: prompt.conversationId,
    fingerprint: prompt.fingerprint,
    state: prompt.state,
    attempts: prompt.attempts,
    forgiven: prompt.forgiven,
    continuing: prompt.continuing,
    unguarded: prompt.unguarded,
    advice: prompt.advice,
    failure: prompt.failure,
    stopReason: prompt.stopReason,
    denied: prompt.denied,
    cancelRequested: prompt.cancelRequested,
    dueAt: prompt.dueAt,
    priority: prompt.priority,
    runAt: prompt.runAt,
    meta: prompt.meta,
    traceparent: prompt.traceparent,
    announced: prompt.announced,
    approvals: prompt.approvals,
    pruned: prompt.pruned,
    cost: prompt.cost,
    settledBy: prompt.settledBy,
    settledAt: prompt.settledAt,
    createdAt: prompt.createdAt,
    updatedAt: prompt.updatedAt,
  };
}

export function note(change: Change, event: PromptEvent): Change {
  return changeOf(change.prompt, change.conversation, [...change.events, event], change.text);
}

export function withPrompt(change: Change, fields: Partial<Omit<Prompt, "state">>): Change {
  return changeOf(
    Object.assign(copyOf(change.prompt), fields),
    change.conversation,
    change.events,
    change.text,
  );
}

export function withConversation(change: Change, fields: Partial<Conversation>): Change {
  return changeOf(change.prompt, updated(change.conversation, fields), change.events, change.text);
}

/** A later reason takes this one's place, so the session itself keeps the news of its loss. */
export function withPauseReason(change: Change, pauseReason: Failure | null): Change {
  const { session } = change.conversation;
  if (session === null || pauseReason?.cause !== "session-lost")
    return withConversation(change, { pauseReason });
  return withConversation(change, { pauseReason, session: { ...session, wasLost: true } });
}

export function withLastAttempt(change: Change, fields: Partial<Attempt>): Change {
  const { attempts } = change.prompt;
  const last = attempts.length - 1;
  return withPrompt(change, {
    attempts: attempts.map((attempt, index) => (index === last ? updated(attempt, fields) : attempt)),
  });
}

export function withFailure(change: Change, failure: Failure): Change {
  return note(withPrompt(change, { failure }), { type: "failure", ...failure });
}

const SETTLED_BY: Partial<Record<Move, SettledBy>> = {
  finish: "agent",
  reject: "agent",
  "find-done": "verify",
  done: "user",
  drop: "user",
  cancel: "user",
};

/** The only way in which a prompt's state changes. */
export function move(
  change: Change,
  step: Move,
  settledBy: SettledBy | null = SETTLED_BY[step] ?? null,
): Change {
  const state = stateAfter(change.prompt.state, step);
  const approvals = phaseOf(state) === "final" ? null : change.prompt.approvals;
  const moved = changeOf(
    Object.assign(copyOf(change.prompt), { state, settledBy, approvals }),
    change.conversation,
    change.events,
    change.text,
  );
  return phaseOf(state) === "in-flight" ? moved : note(moved, { type: "state", state });
}

/** Weighs evidence about the last attempt, and moves the prompt if it is now known to be incorporated. */
export function withEvidence(change: Change, fresh: Reason): Change {
  const known = lastEvidence(change.prompt);
  const reason = weigh(known, fresh);
  if (reason === known) return change;
  const weighed = note(withLastAttempt(change, { evidence: reason }), { type: "evidence", reason });
  const newlyIn = verdictFor(reason) === "incorporated" && verdictFor(known) !== "incorporated";
  return newlyIn ? move(weighed, "incorporate") : weighed;
}

export function lastEvidence(prompt: Prompt): Reason {
  return prompt.attempts.at(-1)?.evidence ?? "not-sent";
}

/** The attempts that count against the limit. */
export function spentAttempts({ attempts, forgiven }: Prompt): number {
  return sends(attempts.slice(forgiven).filter(({ excused }) => !excused));
}

/** Attempts that were written, or may have been. */
export function sends(attempts: readonly Attempt[]): number {
  return attempts.filter((attempt) => attempt.evidence !== "not-sent").length;
}
