// What becomes of a prompt whose turn has failed, once all the evidence is in.
import type { Assumption } from "./assumptions.js";
import { hold, proveSafe, type RetryPolicy } from "./attempts.js";
import { backoffMs } from "./backoff.js";
import { begin, lastEvidence, move, note, sends, withPrompt } from "./change.js";
import { hasResult, mayHaveActed, type ToolCall } from "./journal.js";
import type { Advice, Attempt, Change, PromptState, Verification } from "./model.js";
import type { Finding } from "./replay.js";
import { phaseOf } from "./states.js";
import { type Cause, type Reason, verdictFor } from "./verdicts.js";

export interface RecoveryFacts {
  /** The old turn can do no more. Without that, nothing here proves anything. */
  readonly over: boolean;
  /** Null if no replay was read. `absent` needs a complete one. */
  readonly finding: Finding | null;
  /** Null if the user's system was not asked. */
  readonly verified: Verification | null;
  /** Those of the last attempt. */
  readonly toolCalls: readonly ToolCall[];
  /** What the user has stated, less what is withdrawn. */
  readonly assumed: ReadonlySet<Assumption>;
}

export interface RecoveryPolicy extends RetryPolicy {
  readonly onInterrupted: "hold" | "continue";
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
  const { verified } = facts;
  if (verified !== null) {
    change = note(change, { type: "verified", answer: verified });
    if (verified === "done") return move(change, "done");
    if (verified === "not-done") change = withPrompt(change, { unguarded: change.prompt.attempts.length });
  }
  const proof = proofOfSafety(change, facts);
  if (proof !== null) return proveSafe(change, proof, policy);
  if (policy.onInterrupted === "continue" && hasAttemptsLeft(change, policy) && mayContinue(change, facts)) {
    return queueFollowUp(change, policy);
  }
  return withPrompt(change, { advice: adviceFor(change, facts, policy) });
}

function lastAttempt({ prompt }: PromptState): Attempt {
  return prompt.attempts.at(-1) as Attempt;
}

function proofOfSafety(current: PromptState, facts: RecoveryFacts): Reason | null {
  const { evidence, cancelSent, ledger, protocol } = lastAttempt(current);
  const { over, finding, assumed, verified, toolCalls } = facts;
  // A cancel can erase a turn from the history, with all that it did. A ledger's attempt is the ledger's to judge.
  if (!over || finding !== "absent" || evidence !== "no-evidence" || cancelSent || ledger !== null)
    return null;
  if (toolCalls.some(mayHaveActed)) return null;
  const covered =
    assumed.has("records-before-acting") ||
    asksFirst(current, facts) ||
    (protocol >= 2 && assumed.has("v2-conformant"));
  if (covered) return "replay-absent";
  return verified === "not-done" ? "verified" : null;
}

function asksFirst({ conversation }: PromptState, { assumed, toolCalls }: RecoveryFacts): boolean {
  // The run that saw the turn withdraws the assumption, but only if that run was given it too.
  const wroteUnasked = toolCalls.some(
    (call) => mayHaveActed(call) && call.status === "completed" && call.grantedAt === null,
  );
  return assumed.has("asks-before-acting") && !wroteUnasked && conversation.session?.modeChanged !== true;
}

/** Whether a follow-up can only finish the work. What was granted before is the guard's to stop. */
function mayContinue(current: PromptState, facts: RecoveryFacts): boolean {
  const { cancelRequested, failure, stopReason } = current.prompt;
  const cause = failure?.cause;
  // Asked again, the policy and the model would only say the same.
  if (!facts.over || cancelRequested || cause === "permission-denied" || stopReason === "refusal")
    return false;
  if (facts.verified === "not-done") return true;
  // The guard sees only what is asked for.
  if (cause === "action-unconfirmed" || facts.toolCalls.some(({ always }) => always)) return false;
  if (asksFirst(current, facts)) return true;
  if (!HEARD_OUT.includes(cause)) return false;
  const writes = facts.toolCalls.filter(mayHaveActed);
  const endedByError = cause === "agent-error" || cause === "auth-required";
  if (endedByError && writes.every(({ status }) => hasResult(status))) return true;
  const incorporated = verdictFor(lastEvidence(current.prompt)) === "incorporated";
  return incorporated && writes.every(({ grantedAt }) => grantedAt !== null);
}

function hasAttemptsLeft({ prompt }: PromptState, { maxAttempts }: RetryPolicy): boolean {
  return sends(prompt.attempts.slice(prompt.forgiven)) < maxAttempts;
}

function queueFollowUp(change: Change, { now, random }: RetryPolicy): Change {
  const { attempts, forgiven, failure } = change.prompt;
  const wait = backoffMs({
    failures: sends(attempts.slice(forgiven)),
    random,
    afterAgentError: failure?.cause === "agent-error",
    retryAfterMs: failure?.retryAfterMs,
  });
  return withPrompt(move(change, "continue"), { continuing: true, dueAt: now + wait, advice: null });
}

/** The least that would have settled it, found by judging again with more allowed. */
function adviceFor(current: PromptState, facts: RecoveryFacts, policy: RecoveryPolicy): Advice | null {
  const { ledger, answered } = lastAttempt(current);
  if (!facts.over) return ledger !== null && !answered ? "run-again" : null;
  if (mayContinue(current, facts)) return hasAttemptsLeft(current, policy) ? "continue" : "max-attempts";
  const assumed = new Set<Assumption>(["records-before-acting"]);
  if (proofOfSafety(current, { ...facts, assumed }) !== null) return "assume";
  const wouldHelp = facts.verified === null && mayContinue(current, { ...facts, verified: "not-done" });
  return wouldHelp ? "verify" : null;
}

/** Whether the turn shows that the agent acted on a prompt which it had not yet recorded. */
export function refutesRecording(current: PromptState, { over, finding, toolCalls }: RecoveryFacts): boolean {
  const acted = toolCalls.some((call) => mayHaveActed(call) && call.status === "completed");
  return over && finding === "absent" && acted && !lastAttempt(current).cancelSent;
}
