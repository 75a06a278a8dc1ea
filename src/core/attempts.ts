// Decisions about an attempt: from the moment before it is written to its verdict.
import { backoffMs } from "./backoff.js";
import {
  begin,
  lastEvidence,
  move,
  note,
  sends,
  withConversation,
  withEvidence,
  withLastAttempt,
  withPrompt,
  withTrouble,
} from "./change.js";
import type { Change, OpenTurn, Session, Subject } from "./model.js";
import type { Finding } from "./replay.js";
import { phaseOf } from "./states.js";
import { type Classification, isSafe, type Trouble } from "./verdicts.js";

/** How an attempt ended. `trouble` on an answer means that we, not the agent, cut the work short. */
export type Ending =
  | { readonly type: "not-sent"; readonly trouble: Trouble }
  | { readonly type: "answered"; readonly stopReason: string; readonly trouble: Trouble | null }
  | { readonly type: "failed"; readonly claim: Classification; readonly trouble: Trouble }
  | { readonly type: "cut"; readonly trouble: Trouble };

export interface RetryPolicy {
  readonly maxAttempts: number;
  readonly now: number;
  readonly random: number;
}

/** Must be durable before the first byte is written, or a crash would leave a sent prompt `queued`. */
export function beginAttempt(subject: Subject, session: Session, openTurn: OpenTurn): Change {
  const { attempts, state } = subject.prompt;
  // The user may have cancelled it while its session was being set up.
  if (state !== "queued") return begin(subject);
  let change = withPrompt(move(begin(subject), "send"), {
    attempts: [
      ...attempts,
      { sessionId: session.id, startedAt: openTurn.since, evidence: "no-evidence", finished: false },
    ],
    trouble: null,
    stopReason: null,
    denied: 0,
  });
  change = note(change, { type: "attempt", number: attempts.length + 1, sessionId: session.id });
  change = withConversation(change, { session, openTurn, obstacle: null });
  return attempts.length > 0 ? { ...change, text: null } : change;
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
        start.prompt.cancelRequested ? change : withTrouble(change, ending.trouble),
        null,
        policy,
      );
    }
    case "answered":
      return takeAnswer(start, ending.stopReason, ending.trouble);
    case "failed": {
      const change = withTrouble(withEvidence(start, ending.claim.reason), ending.trouble);
      return retryIfSafe(change, ending.claim, policy);
    }
    case "cut":
      return withTrouble(start, ending.trouble);
  }
}

function retryIfSafe(change: Change, claim: Classification | null, policy: RetryPolicy): Change {
  const { prompt } = change;
  if (!isSafe(lastEvidence(prompt))) return change;
  if (prompt.cancelRequested) return move(change, "cancel");
  // An attempt that never left is the agent's failure to start, and costs the prompt nothing.
  if (claim === null || prompt.trouble?.cause === "auth-required") return move(change, "prove-safe");
  const failures = sends(prompt.attempts.slice(prompt.forgiven));
  if (!claim.transient || failures >= policy.maxAttempts) return move(change, "reject");
  const { random, now } = policy;
  const wait = backoffMs({ failures, random, afterAgentError: true, retryAfterMs: claim.retryAfterMs });
  return withPrompt(move(change, "prove-safe"), { dueAt: now + wait });
}

function takeAnswer(start: Change, stopReason: string, trouble: Trouble | null): Change {
  let change = withPrompt(withEvidence(start, "acknowledged"), { stopReason });
  const { session } = change.conversation;
  // Cancelling can erase a turn from the agent's history, so such a turn is not expected in a replay.
  if (stopReason !== "cancelled" && session !== null) {
    change = withLastAttempt(change, { finished: true });
    change = withConversation(change, { session: { ...session, finished: true } });
  }
  if (stopReason === "cancelled" && change.prompt.cancelRequested) return move(change, "cancel");
  if (trouble !== null) return withTrouble(change, trouble);
  if (stopReason === "end_turn") return move(change, "finish");
  return withTrouble(change, { cause: "stopped-early", detail: `the agent stopped early (${stopReason})` });
}

/** A queued prompt that can never be sent as it is. */
export function refuse(subject: Subject, trouble: Trouble): Change {
  if (subject.prompt.state !== "queued") return begin(subject);
  return move(withTrouble(begin(subject), trouble), "reject");
}

const CLIENT_CRASHED: Trouble = { cause: "client-crashed", detail: "acp-retry was killed during the turn" };

/** The verdict on a turn that failed without proof of safety. Absence from a replay changes nothing. */
export function hold(subject: Subject, finding: Finding | null): Change {
  let change = begin(subject);
  const phase = phaseOf(subject.prompt.state);
  if (phase !== "in-flight" && phase !== "held") return change;
  if (subject.prompt.trouble === null) change = withTrouble(change, CLIENT_CRASHED);
  if (finding !== null) change = note(change, { type: "replay", finding });
  if (finding === "present") change = withEvidence(change, "replay-present");
  if (change.prompt.state === "sending") return move(change, "doubt");
  if (change.prompt.state === "accepted") return move(change, "interrupt");
  return change;
}
