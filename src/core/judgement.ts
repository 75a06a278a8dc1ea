// What becomes of a prompt whose turn has failed, once all the evidence is in.
import type { Assumption } from "./assumptions.js";
import { hold, proveSafe, type RetryPolicy } from "./attempts.js";
import { backoffMs } from "./backoff.js";
import { begin, lastEvidence, move, note, sends, withPrompt } from "./change.js";
import { type Deed, hasResult, mayHaveActed } from "./journal.js";
import type { Advice, Attempt, Change, Subject, Verification } from "./model.js";
import type { Finding } from "./replay.js";
import { phaseOf } from "./states.js";
import { type Cause, type Reason, verdictFor } from "./verdicts.js";

export interface Inquiry {
  /** The old turn can do no more. Without that, nothing here proves anything. */
  readonly over: boolean;
  /** Null if no replay was read. `absent` needs a complete one. */
  readonly finding: Finding | null;
  /** Null if the user's system was not asked. */
  readonly verified: Verification | null;
  /** Those of the last attempt. */
  readonly deeds: readonly Deed[];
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

export function judge(subject: Subject, inquiry: Inquiry, policy: RecoveryPolicy): Change {
  const phase = phaseOf(subject.prompt.state);
  if (phase !== "in-flight" && phase !== "held") return begin(subject);
  let change = hold(subject, inquiry.finding);
  const { verified } = inquiry;
  if (verified !== null) {
    change = note(change, { type: "verified", answer: verified });
    if (verified === "done") return move(change, "done");
    if (verified === "not-done") change = withPrompt(change, { unguarded: change.prompt.attempts.length });
  }
  const proof = proofOfSafety(change, inquiry);
  if (proof !== null) return proveSafe(change, proof, policy);
  if (
    policy.onInterrupted === "continue" &&
    hasAttemptsLeft(change, policy) &&
    mayContinue(change, inquiry)
  ) {
    return queueFollowUp(change, policy);
  }
  return withPrompt(change, { advice: adviceFor(change, inquiry, policy) });
}

function lastAttempt({ prompt }: Subject): Attempt {
  return prompt.attempts.at(-1) as Attempt;
}

function proofOfSafety(subject: Subject, inquiry: Inquiry): Reason | null {
  const { evidence, cancelSent, ledger, protocol } = lastAttempt(subject);
  const { over, finding, assumed, verified, deeds } = inquiry;
  // A cancel can erase a turn from the history, with all that it did. A ledger's attempt is the ledger's to judge.
  if (!over || finding !== "absent" || evidence !== "no-evidence" || cancelSent || ledger !== null)
    return null;
  if (deeds.some(mayHaveActed)) return null;
  const covered =
    assumed.has("records-before-acting") ||
    asksFirst(subject, inquiry) ||
    (protocol >= 2 && assumed.has("v2-conformant"));
  if (covered) return "replay-absent";
  return verified === "not-done" ? "verified" : null;
}

function asksFirst({ conversation }: Subject, { assumed, deeds }: Inquiry): boolean {
  // The run that saw the turn withdraws the assumption, but only if that run was given it too.
  const wroteUnasked = deeds.some(
    (deed) => mayHaveActed(deed) && deed.status === "completed" && deed.grantedAt === null,
  );
  return assumed.has("asks-before-acting") && !wroteUnasked && conversation.session?.modeChanged !== true;
}

/** Whether a follow-up can only finish the work. What was granted before is the guard's to stop. */
function mayContinue(subject: Subject, inquiry: Inquiry): boolean {
  const { cancelRequested, trouble, stopReason } = subject.prompt;
  const cause = trouble?.cause;
  // Asked again, the policy and the model would only say the same.
  if (!inquiry.over || cancelRequested || cause === "permission-denied" || stopReason === "refusal")
    return false;
  if (inquiry.verified === "not-done") return true;
  // The guard sees only what is asked for.
  if (cause === "action-unconfirmed" || inquiry.deeds.some(({ always }) => always)) return false;
  if (asksFirst(subject, inquiry)) return true;
  if (!HEARD_OUT.includes(cause)) return false;
  const writes = inquiry.deeds.filter(mayHaveActed);
  const endedByError = cause === "agent-error" || cause === "auth-required";
  if (endedByError && writes.every(({ status }) => hasResult(status))) return true;
  const incorporated = verdictFor(lastEvidence(subject.prompt)) === "incorporated";
  return incorporated && writes.every(({ grantedAt }) => grantedAt !== null);
}

function hasAttemptsLeft({ prompt }: Subject, { maxAttempts }: RetryPolicy): boolean {
  return sends(prompt.attempts.slice(prompt.forgiven)) < maxAttempts;
}

function queueFollowUp(change: Change, { now, random }: RetryPolicy): Change {
  const { attempts, forgiven, trouble } = change.prompt;
  const wait = backoffMs({
    failures: sends(attempts.slice(forgiven)),
    random,
    afterAgentError: trouble?.cause === "agent-error",
    retryAfterMs: trouble?.retryAfterMs,
  });
  return withPrompt(move(change, "continue"), { continuing: true, dueAt: now + wait, advice: null });
}

/** The least that would have settled it, found by judging again with more allowed. */
function adviceFor(subject: Subject, inquiry: Inquiry, policy: RecoveryPolicy): Advice | null {
  const { ledger, answered } = lastAttempt(subject);
  if (!inquiry.over) return ledger !== null && !answered ? "run-again" : null;
  if (mayContinue(subject, inquiry)) return hasAttemptsLeft(subject, policy) ? "continue" : "max-attempts";
  const assumed = new Set<Assumption>(["records-before-acting"]);
  if (proofOfSafety(subject, { ...inquiry, assumed }) !== null) return "assume";
  const wouldHelp = inquiry.verified === null && mayContinue(subject, { ...inquiry, verified: "not-done" });
  return wouldHelp ? "verify" : null;
}

/** Whether the turn shows that the agent acted on a prompt which it had not yet recorded. */
export function refutesRecording(subject: Subject, { over, finding, deeds }: Inquiry): boolean {
  const acted = deeds.some((deed) => mayHaveActed(deed) && deed.status === "completed");
  return over && finding === "absent" && acted && !lastAttempt(subject).cancelSent;
}
