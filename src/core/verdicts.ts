/** From the safest to the least safe. A prompt takes the last one that any of its attempts has. */
export const VERDICTS = {
  "safe-to-resend": "No attempt is part of the conversation, and none can still become part of it.",
  "possibly-incorporated": "Not known. The default for anything that the evidence table does not list.",
  incorporated: "Known to be part of the conversation. Never resent.",
} as const;

export type Verdict = keyof typeof VERDICTS;

/** The verdict table: each kind of evidence about one attempt, and what it proves. */
export const EVIDENCE = {
  "not-sent": {
    verdict: "safe-to-resend",
    meaning: "No byte of the prompt was handed to the transport.",
  },
  "ledger-absent": {
    verdict: "safe-to-resend",
    meaning: "The ledger that the attempt went to has no record of it, and has fenced it.",
  },
  "agent-rejected": {
    verdict: "safe-to-resend",
    meaning: "The agent's error says that it did not take the prompt.",
  },
  "replay-absent": {
    verdict: "safe-to-resend",
    meaning: "The old agent is gone, a complete replay lacks the prompt, and an assumption covers it.",
  },
  verified: {
    verdict: "safe-to-resend",
    meaning: "The old agent is gone, a complete replay lacks the prompt, and the user's system has no trace.",
  },
  acknowledged: {
    verdict: "incorporated",
    meaning: "The agent answered the turn, or said that it took the prompt.",
  },
  "activity-seen": {
    verdict: "incorporated",
    meaning: "Output, a tool call or a request of this turn arrived.",
  },
  "replay-present": {
    verdict: "incorporated",
    meaning: "The session's replay shows the prompt where it is due.",
  },
  "no-evidence": {
    verdict: "possibly-incorporated",
    meaning: "Nothing shows whether the agent took the prompt.",
  },
} as const satisfies Record<string, { verdict: Verdict; meaning: string }>;

export type Reason = keyof typeof EVIDENCE;

/** What went wrong. The list is closed. `transient` says whether the same call may work later, unaided. */
export const CAUSES = {
  "agent-exited": { transient: true, meaning: "The agent's process ended." },
  "link-closed": { transient: true, meaning: "The link to the agent closed or failed." },
  "client-crashed": { transient: true, meaning: "The client was killed or stopped during the turn." },
  "agent-error": { transient: true, meaning: "The agent answered with an error, or cannot take the prompt." },
  timeout: { transient: true, meaning: "A deadline passed." },
  "stopped-early": { transient: false, meaning: "The turn ended with a stop reason other than `end_turn`." },
  "permission-denied": {
    transient: false,
    meaning: "A request was denied by the default policy, or for want of an answer.",
  },
  "action-unconfirmed": {
    transient: false,
    meaning: "The agent asked to repeat an action of unknown result.",
  },
  "session-lost": { transient: false, meaning: "The session would not load, or came back empty." },
  "start-failed": { transient: true, meaning: "The agent or its session could not be set up." },
  "auth-required": { transient: false, meaning: "The agent needs a login." },
  "too-large": { transient: false, meaning: "A message was over the size limit." },
} as const satisfies Record<string, { transient: boolean; meaning: string }>;

export type Cause = keyof typeof CAUSES;

/** `own`: only this prompt is at fault. `unknown`: it may be this prompt, or the start of an outage. */
export type FailureKind = "login" | "quota" | "rate-limit" | "crash" | "own" | "unknown";

/** A cause, and a clause that tells it to a person. */
export interface Failure {
  readonly cause: Cause;
  readonly detail: string;
  /** The agent's last lines, when it died or would not start. */
  readonly stderr?: readonly string[];
  readonly retryAfterMs?: number;
  /** These two are set only where the agent has stated them in a field. `resetsAt` is in epoch ms. */
  readonly kind?: FailureKind;
  readonly resetsAt?: number;
}

/** Whether a failed prompt may be sent again, and whether that is worth it. The two are separate. */
export interface Classification {
  readonly verdict: Verdict;
  readonly reason: Reason;
  /** Null when the failure does not say. */
  readonly cause: Cause | null;
  readonly transient: boolean;
  readonly retryAfterMs?: number;
}

const ORDER = Object.keys(VERDICTS) as Verdict[];

export function verdictFor(reason: Reason): Verdict {
  return EVIDENCE[reason].verdict;
}

export function isSafe(reason: Reason): boolean {
  return verdictFor(reason) === "safe-to-resend";
}

/**
 * The evidence that speaks for a whole prompt: the least safe over its attempts, and the latest among
 * equals. A clean refusal of attempt 2 says nothing about attempt 1.
 */
export function leastSafe(reasons: readonly Reason[]): Reason {
  const rank = (reason: Reason): number => ORDER.indexOf(verdictFor(reason));
  return reasons.reduce((worst, reason) => (rank(reason) >= rank(worst) ? reason : worst), "not-sent");
}

/** Adds evidence about one attempt. Once it is known to be incorporated, no claim makes it safe again. */
export function weigh(known: Reason, fresh: Reason): Reason {
  if (fresh === "no-evidence") return known;
  if (verdictFor(known) === "incorporated" && fresh !== "acknowledged") return known;
  return fresh;
}
