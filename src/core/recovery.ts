// What becomes of a prompt whose turn has failed, once all the evidence is in.
import { answerDeadline } from "./approvals.js";
import type { Assumption } from "./assumptions.js";
import { hold, proveSafe, type RetryPolicy } from "./attempts.js";
import { backoffMs } from "./backoff.js";
import { begin, lastEvidence, move, note, spentAttempts, withLastAttempt, withPrompt } from "./change.js";
import { doubtAbout, hasResult, mayHaveActed, type ToolCall } from "./journal.js";
import type { Advice, Attempt, Change, PromptState, Verified } from "./model.js";
import type { Finding } from "./replay.js";
import { phaseOf } from "./states.js";
import { type Cause, type Reason, verdictFor } from "./verdicts.js";

export interface RecoveryFacts {
  /** The old turn can do no more. Without that, nothing here proves anything. */
  readonly over: boolean;
  /** Null if no replay was read. `absent` needs a complete one. */
  readonly finding: Finding | null;
  /** The replay was empty, as a late one is, and as that of a session which was reset. */
  readonly mayBeLate?: boolean | undefined;
  /** Set if a replay was wanted: whether the run ended before it could be read. */
  readonly isLookOwed?: boolean | undefined;
  /** Null if the user's system was not asked. */
  readonly verified: Verified | null;
  /** Those of the last attempt. */
  readonly toolCalls: readonly ToolCall[];
  /** What the user has stated, less what is withdrawn. */
  readonly assumed: ReadonlySet<Assumption>;
}

/** `auto` sends a follow-up only after a turn that was witnessed. `continue` does wherever the guard makes it safe. */
export type OnInterrupted = "auto" | "hold" | "continue";

export interface RecoveryPolicy extends RetryPolicy {
  readonly onInterrupted: OnInterrupted;
}

/** After these we heard all that the agent said. After the others it may have worked on unheard. */
const HEARD_OUT: readonly (Cause | undefined)[] = [
  "agent-exited",
  "agent-error",
  "auth-required",
  "timeout",
  "stopped-early",
];

export function decideRecovery(current: PromptState, facts: RecoveryFacts, policy: RecoveryPolicy): Change {
  const phase = phaseOf(current.prompt.state);
  if (phase !== "in-flight" && phase !== "held") return begin(current);
  let change = hold(current, facts.finding);
  const { verified, finding, mayBeLate = false, isLookOwed } = facts;
  if (isLookOwed !== undefined) change = withLastAttempt(change, { isLookOwed });
  if (facts.over && (finding === "present" || finding === "absent"))
    change = withLastAttempt(change, { replay: { finding, mayBeLate } });
  if (verified !== null) {
    change = note(change, { type: "verified", ...verified });
    if (verified.answer === "done") return move(change, "done", "verify");
    if (verified.answer === "not-done")
      change = withPrompt(change, { unguarded: change.prompt.attempts.length });
  }
  const proof = proofOfSafety(change, facts);
  if (proof !== null) return proveSafe(change, proof, policy);
  const doubt = doubtAbout(lastAttempt(change), facts.toolCalls);
  const isAllowed =
    policy.onInterrupted === "continue" || (policy.onInterrupted === "auto" && doubt === null);
  if (isAllowed && hasAttemptsLeft(change, policy) && mayContinue(change, facts))
    return queueFollowUp(change, policy);
  if (phase === "in-flight" && doubt !== null && lastAttempt(change).witness !== undefined)
    change = note(change, { type: "in-doubt", why: doubt });
  return withPrompt(change, { advice: adviceFor(change, facts, policy) });
}

/**
 * Whether reading the session's history could settle a prompt that is held already. That takes a load in the agent,
 * which every run would otherwise make for every old hold.
 */
export function isWorthAnotherLook(
  current: PromptState,
  facts: RecoveryFacts,
  policy: RecoveryPolicy,
): boolean {
  const { replay, isLookOwed } = lastAttempt(current);
  if (isLookOwed) return true;
  const possible =
    replay === undefined ? ([{ finding: "present" }, { finding: "absent" }] as const) : [replay];
  return possible.some(
    (found) => phaseOf(decideRecovery(current, { ...facts, ...found }, policy).prompt.state) !== "held",
  );
}

function lastAttempt({ prompt }: PromptState): Attempt {
  return prompt.attempts.at(-1) as Attempt;
}

function proofOfSafety(current: PromptState, facts: RecoveryFacts): Reason | null {
  const { evidence, cancelSent, ledger } = lastAttempt(current);
  const { over, finding, assumed, verified, toolCalls } = facts;
  // A cancel can erase a turn from the history, with all that it did. A ledger's attempt is the ledger's to judge.
  if (!over || finding !== "absent" || evidence !== "no-evidence" || cancelSent || ledger !== null)
    return null;
  if (toolCalls.some(mayHaveActed)) return null;
  // That assumption rests on the replay alone. The other two proofs show that nothing was done, whatever it lacks.
  if (assumed.has("records-before-acting") && !facts.mayBeLate) return "replay-absent";
  if (asksFirst(current, facts)) return "replay-absent";
  return verified?.answer === "not-done" ? "verified" : null;
}

function asksFirst(current: PromptState, { assumed, toolCalls }: RecoveryFacts): boolean {
  if (lastAttempt(current).unattributed) return false;
  // The run that saw the turn withdraws the assumption, but only if that run was given it too.
  const wroteUnasked = toolCalls.some(
    (call) =>
      mayHaveActed(call) && call.kind !== "think" && call.status === "completed" && call.grantedAt === null,
  );
  return (
    assumed.has("asks-before-acting") && !wroteUnasked && current.conversation.session?.modeChanged !== true
  );
}

/** Whether a follow-up can only finish the work. What was granted before is the guard's to stop. */
function mayContinue(current: PromptState, facts: RecoveryFacts): boolean {
  const { cancelRequested, failure, stopReason } = current.prompt;
  const cause = failure?.cause;
  // Asked again, the policy and the model would only say the same.
  if (!facts.over || cancelRequested || cause === "permission-denied" || stopReason === "refusal")
    return false;
  if (cause === "stopped-early" && stopReason === "cancelled" && facts.toolCalls.some(isDeniedByUser))
    return false;
  if (cause === "too-large") return false;
  if (facts.verified?.answer === "not-done" || facts.verified?.answer === "partial") return true;
  if (cause === "action-unconfirmed") return false;
  // The model is told all that it did, with the results, so a follow-up is no riskier than the turn itself was.
  if (doubtAbout(lastAttempt(current), facts.toolCalls) === null) return true;
  // The guard sees only what is asked for.
  if (lastAttempt(current).unattributed || facts.toolCalls.some(({ always }) => always)) return false;
  if (asksFirst(current, facts)) return true;
  if (!HEARD_OUT.includes(cause)) return false;
  const writes = facts.toolCalls.filter(mayHaveActed);
  const endedByError = cause === "agent-error" || cause === "auth-required";
  // What a sub-agent did is not on record, so its result does not tell the model what to leave out.
  if (endedByError && writes.every(({ kind, status }) => hasResult(status) && kind !== "think")) return true;
  const incorporated = verdictFor(lastEvidence(current.prompt)) === "incorporated";
  return incorporated && writes.every(({ grantedAt }) => grantedAt !== null);
}

/** Some agents end their turn at a denial. One that does not say whose it was counts as the user's. */
function isDeniedByUser({ status, deniedBy }: ToolCall): boolean {
  return status === "denied" && deniedBy !== "guard";
}

function hasAttemptsLeft({ prompt }: PromptState, { maxAttempts }: RetryPolicy): boolean {
  return spentAttempts(prompt) < maxAttempts;
}

function queueFollowUp(change: Change, { now, random }: RetryPolicy): Change {
  const { failure } = change.prompt;
  const backoff = backoffMs({
    failures: spentAttempts(change.prompt),
    random,
    afterAgentError: failure?.cause === "agent-error",
    retryAfterMs: failure?.retryAfterMs,
  });
  // After an outage the agent's pause says when it goes.
  const wait = lastAttempt(change).excused ? 0 : backoff;
  // The model could only ask again and wait, so it is not troubled until the person has answered.
  const dueAt = answerDeadline(change.prompt) ?? now + wait;
  return withPrompt(move(change, "continue"), { continuing: true, dueAt, advice: null });
}

/** The least that would have settled it, found by judging again with more allowed. */
function adviceFor(current: PromptState, facts: RecoveryFacts, policy: RecoveryPolicy): Advice | null {
  const { ledger, answered } = lastAttempt(current);
  if (!facts.over) return ledger !== null && !answered ? "run-again" : null;
  if (mayContinue(current, facts)) return hasAttemptsLeft(current, policy) ? "continue" : "max-attempts";
  const assumed = new Set<Assumption>(["records-before-acting"]);
  if (proofOfSafety(current, { ...facts, assumed }) !== null) return "assume";
  const wouldHelp =
    facts.verified === null && mayContinue(current, { ...facts, verified: { answer: "not-done" } });
  return wouldHelp ? "verify" : null;
}

/** Whether the turn shows that the agent acted on a prompt which it had not yet recorded. */
export function refutesRecording(current: PromptState, { over, finding, toolCalls }: RecoveryFacts): boolean {
  const acted = toolCalls.some((call) => mayHaveActed(call) && call.status === "completed");
  return over && finding === "absent" && acted && !lastAttempt(current).cancelSent;
}
