// Decisions about an attempt: from the moment before it is written to its verdict.
import { isStale, lapse } from "./approvals.js";
import { backoffMs } from "./backoff.js";
import {
  begin,
  lastEvidence,
  move,
  note,
  spentAttempts,
  withConversation,
  withEvidence,
  withFailure,
  withLastAttempt,
  withPrompt,
} from "./change.js";
import type { LedgerState } from "./ledger.js";
import type { Attempt, Change, OpenTurn, PromptState, Session, TaskLinks, Witness } from "./model.js";
import type { Finding } from "./replay.js";
import { phaseOf } from "./states.js";
import { INPUT_REQUIRED, refOf } from "./tasks.js";
import { type Classification, type Failure, isSafe, type Reason } from "./verdicts.js";

/** How an attempt ended. `failure` on an answer means that we, not the agent, cut the work short. */
export type Ending =
  | { readonly type: "not-sent"; readonly failure: Failure }
  | { readonly type: "answered"; readonly stopReason: string; readonly failure: Failure | null }
  | { readonly type: "failed"; readonly claim: Classification; readonly failure: Failure }
  | { readonly type: "cut"; readonly failure: Failure };

export interface RetryPolicy {
  readonly maxAttempts: number;
  readonly now: number;
  readonly random: number;
}

/** All that is settled about an attempt before it is written. */
export interface Plan {
  readonly session: Session;
  readonly agent: string | null;
  readonly since: number;
  readonly protocol: number;
  readonly ledger: string | null;
  /** Both are used unless the attempt only repeats one that was proven safe. */
  readonly freshKey: string;
  readonly preface: string | null;
  readonly task?: TaskLinks | undefined;
  readonly witness?: Witness | undefined;
  /** An earlier turn that its ledger still calls running. */
  readonly stillRunning?: OpenTurn | undefined;
}

/** Must be durable before the first byte is written, or a crash would leave a sent prompt `queued`. */
export function beginAttempt(current: PromptState, plan: Plan): Change {
  const { attempts, state, forgiven } = current.prompt;
  // The user may have cancelled it while its session was being set up.
  if (state !== "queued") return begin(current);
  const { session, since, protocol, ledger } = plan;
  const last = attempts.length > forgiven ? attempts.at(-1) : undefined;
  // A cancel names the key. One that is still on its way over the old link would stop the new attempt.
  const repeats =
    last !== undefined && isSafe(last.evidence) && last.sessionId === session.id && !last.cancelSent;
  const { key, preface } = repeats ? last : { key: plan.freshKey, preface: plan.preface };
  const attempt: Attempt = {
    sessionId: session.id,
    startedAt: since,
    key,
    protocol,
    ledger,
    preface,
    evidence: "no-evidence",
    finished: false,
    answered: false,
    noticed: false,
    cancelSent: false,
    spoiled: null,
    ...(plan.task && { task: plan.task }),
    ...(plan.witness && { witness: plan.witness }),
    ...(plan.witness && plan.agent !== null && { processTag: plan.agent }),
  };
  const number = attempts.length + 1;
  const fresh = { attempts: [...attempts, attempt], failure: null, stopReason: null, denied: 0 };
  let change = lapse(begin(current), isStale, "a follow-up asked for another call in its place");
  change = withPrompt(move(change, "send"), fresh);
  change = note(change, {
    type: "attempt",
    number,
    sessionId: session.id,
    ...(preface !== null && { followUp: true }),
  });
  const ref = refOf(change.prompt);
  const openTurn = { agent: plan.agent, since, ...(ref && { ref }) };
  const { processTag, sessionId } = attempt;
  const keepers = processTag === undefined ? undefined : { processTag, sessionId };
  change = withConversation(change, { session, openTurn, pauseReason: null });
  if (keepers !== change.conversation.keepers) change = withConversation(change, { keepers });
  // The ledger may refuse this attempt, and the next one must then still wait for the turn that runs.
  if (plan.stillRunning !== change.conversation.stillRunning)
    change = withConversation(change, { stillRunning: plan.stillRunning });
  return attempts.length > 0 ? { ...change, text: null } : change;
}

/** `foreign`: its ledger is not there. `unlisted`: a search has not found it, which proves nothing. */
export type TurnStatus = LedgerState | "foreign" | "unlisted";

/** Takes in what the agent's side says of an attempt. One that it has is in flight again, to be rejoined. */
export function takeStatus(current: PromptState, state: TurnStatus, policy: RetryPolicy): Change {
  const phase = phaseOf(current.prompt.state);
  if (phase !== "in-flight" && phase !== "held") return begin(current);
  const searched = current.prompt.attempts.at(-1)?.ledger === null;
  // Only a ledger can fence an attempt, so nobody else's "absent" is more than "not found".
  if (state === "unlisted" || (searched && (state === "absent" || state === "foreign")))
    return note(begin(current), { type: "search", found: false });
  const change = note(begin(current), searched ? { type: "search", found: true } : { type: "ledger", state });
  if (state === "foreign") return change;
  if (state === "pruned") return withEvidence(withLastAttempt(change, { answered: true }), "acknowledged");
  if (state === "absent") {
    // A ledger that denies a turn which we have seen at work has lost records, and its word is worth nothing.
    if (lastEvidence(change.prompt) !== "no-evidence") return withLastAttempt(change, { answered: true });
    return proveSafe(withConversation(withCause(change), { openTurn: null }), "ledger-absent", policy);
  }
  const noticed = withLastAttempt(change, { noticed: true });
  return phase === "held" ? withConversation(move(noticed, "rejoin"), { pausedBy: null }) : noticed;
}

export function isNormal(ending: Ending): boolean {
  return ending.type === "answered" && ending.stopReason === "end_turn" && ending.failure === null;
}

/**
 * Applies an ending. A prompt that it does not decide stays in flight, for `hold` to decide once the old
 * turn is over and the replay has been read.
 */
export function endAttempt(start: Change, ending: Ending, policy: RetryPolicy): Change {
  switch (ending.type) {
    case "not-sent": {
      const change = withEvidence(start, "not-sent");
      return retryIfSafe(
        start.prompt.cancelRequested ? change : withFailure(change, ending.failure),
        null,
        policy,
      );
    }
    case "answered":
      return takeAnswer(start, ending.stopReason, ending.failure);
    case "failed": {
      const { reason, retryAfterMs } = ending.claim;
      const failure = { ...ending.failure, ...(retryAfterMs !== undefined && { retryAfterMs }) };
      const change = withFailure(withEvidence(start, reason), failure);
      return retryIfSafe(change, ending.claim, policy);
    }
    case "cut":
      return withFailure(start, ending.failure);
  }
}

/** For evidence that comes after the attempt has ended. */
export function proveSafe(change: Change, reason: Reason, policy: RetryPolicy): Change {
  const proven = withPrompt(withEvidence(change, reason), { advice: null });
  return retryIfSafe(withConversation(proven, { pausedBy: null }), { transient: true }, policy);
}

function retryIfSafe(
  change: Change,
  claim: Pick<Classification, "transient"> | null,
  policy: RetryPolicy,
): Change {
  const { prompt } = change;
  if (!isSafe(lastEvidence(prompt))) return change;
  if (prompt.cancelRequested) return move(change, "cancel");
  const cause = prompt.failure?.cause;
  // A failure to start or to log in, and a crash of our own, are not the prompt's fault.
  if (claim === null || cause === "auth-required" || cause === "client-crashed")
    return move(change, "prove-safe");
  // The agent's pause says when it goes again.
  if (prompt.attempts.at(-1)?.excused) return move(change, "prove-safe");
  const failures = spentAttempts(prompt);
  if (!claim.transient || failures >= policy.maxAttempts) return giveUp(change);
  const wait = backoffMs({
    failures,
    random: policy.random,
    afterAgentError: cause === "agent-error",
    retryAfterMs: prompt.failure?.retryAfterMs,
  });
  return withPrompt(move(change, "prove-safe"), { dueAt: policy.now + wait });
}

/** A follow-up that cannot be sent leaves the turn before it unfinished, so the conversation must not go on. */
function giveUp(change: Change): Change {
  return move(change, change.prompt.continuing ? "interrupt" : "reject");
}

function takeAnswer(start: Change, stopReason: string, failure: Failure | null): Change {
  let change = withPrompt(withEvidence(start, "acknowledged"), { stopReason });
  const { session } = change.conversation;
  // Cancelling can erase a turn from the agent's history, so such a turn is not expected in a replay.
  if (stopReason !== "cancelled" && session !== null) {
    change = withLastAttempt(change, { finished: true });
    if (!session.finished) change = withConversation(change, { session: { ...session, finished: true } });
  }
  if (stopReason === "cancelled" && change.prompt.cancelRequested) return move(change, "cancel");
  if (failure !== null) return withFailure(change, failure);
  if (stopReason === "end_turn") return move(change, "finish");
  if (stopReason === INPUT_REQUIRED && session?.task !== undefined) {
    const waiting = { ...session, finished: true, task: { ...session.task, waits: true } };
    return move(withConversation(change, { session: waiting }), "finish");
  }
  return withFailure(change, { cause: "stopped-early", detail: `the agent stopped early (${stopReason})` });
}

/** A queued prompt that can never be sent as it is. */
export function refuse(current: PromptState, failure: Failure): Change {
  if (current.prompt.state !== "queued") return begin(current);
  return giveUp(withFailure(begin(current), failure));
}

const CLIENT_CRASHED: Failure = { cause: "client-crashed", detail: "acp-retry was killed during the turn" };

/** A turn that was found in flight has no failure on record, since nobody was there to see it end. */
function withCause(change: Change): Change {
  return change.prompt.failure === null ? withFailure(change, CLIENT_CRASHED) : change;
}

/** The verdict on a turn that failed without proof of safety. Absence from a replay changes nothing. */
export function hold(current: PromptState, finding: Finding | null): Change {
  let change = begin(current);
  const phase = phaseOf(current.prompt.state);
  if (phase !== "in-flight" && phase !== "held") return change;
  change = withCause(change);
  const last = change.prompt.attempts.at(-1);
  if (last?.noticed && last.evidence === "no-evidence") change = withEvidence(change, "acknowledged");
  if (finding !== null && finding !== last?.replay?.finding)
    change = note(change, { type: "replay", finding });
  if (finding === "present") change = withEvidence(change, "replay-present");
  if (change.prompt.state === "sending") return move(change, "doubt");
  if (change.prompt.state === "accepted") return move(change, "interrupt");
  return change;
}
