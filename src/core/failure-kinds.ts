// What kind a failure is: the prompt's own, or a sign that the agent cannot work for anyone just now. A kind decides
// only when we send. It is never evidence that a prompt is safe to send again.
import type { Ending } from "./attempts.js";
import { type Failure, type FailureKind, isSafe } from "./verdicts.js";

/** What a turn's end says of the agent. `no-news`: nothing either way, as after a cancel. */
export type Outcome =
  | { readonly type: "worked" | "no-news" }
  | {
      readonly type: "failed";
      readonly kind: Exclude<FailureKind, "own">;
      readonly failure: Failure;
      /** How long the agent has asked us to wait, if it has. */
      readonly waitMs: number | null;
    };

export interface TurnFacts {
  readonly ending: Ending;
  /** It showed text or a tool call. */
  readonly worked: boolean;
  /** The failure's words may be the model's report on one of its tools, and so say nothing of the agent. */
  readonly mayQuoteTool: boolean;
  /** The agent had gone silent, to ask its model again at this time. */
  readonly modelRetryAt?: number | null;
}

/** The first kind that has a match wins. */
const WORDS: readonly (readonly [FailureKind, RegExp])[] = [
  ["login", /\(401 |(?:error|status|code|HTTP)\W{1,3}401\b|\b401\W{1,3}unauthori[sz]ed/i],
  ["login", /api[ _-]?key(?: is| has)?[ _](?:not valid|invalid|expired|missing|revoked)/i],
  ["login", /(?:invalid|incorrect|missing|expired)[ _](?:x-)?api[ _-]?key|authentication_error/i],
  [
    "quota",
    /usage limit|insufficient_quota|credit balance|(?:exceeded|exhausted) your .{0,20}(?:quota|capacity)/i,
  ],
  ["quota", /(?<!disk )quota (?:exceeded|exhausted)/i],
  ["rate-limit", /\b429\b|rate[ _-]?limit|too many requests|resource_exhausted/i],
  ["own", /(?:prompt|input) is too long|context[ _](?:length|window)|content[ _](?:policy|filter)/i],
];

const STATED_WAIT = /(?:retry|try again|resets?) (?:after|in) ((?:\d+(?:\.\d+)? ?[a-z]+(?:,? (?:and )?)?)+)/i;
const WAIT_PART =
  /(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)(?![a-z])/gi;
const UNIT_MS: Readonly<Record<string, number>> = { s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** As in "Suggested retry after 3600s" or "try again in 1 hour 5 minutes". */
export function waitIn(words: string): number | null {
  const parts = [...(STATED_WAIT.exec(words)?.[1] ?? "").toLowerCase().matchAll(WAIT_PART)];
  const lengths = parts.map(([, amount, unit = ""]) => {
    const unitMs = /^(?:ms|milli)/.test(unit) ? 1 : (UNIT_MS[unit.charAt(0)] as number);
    return Number(amount) * unitMs;
  });
  return lengths.length === 0 ? null : Math.ceil(lengths.reduce((sum, ms) => sum + ms));
}

export function outcomeOf({ ending, worked, mayQuoteTool, modelRetryAt }: TurnFacts, now: number): Outcome {
  const { failure } = ending;
  if (ending.type === "not-sent" || failure?.cause === "client-crashed") return { type: "no-news" };
  if (failure === null) return { type: worked ? "worked" : "no-news" };
  if (failure.cause === "timeout" && modelRetryAt)
    return {
      type: "failed",
      kind: "rate-limit",
      failure,
      waitMs: modelRetryAt > now ? modelRetryAt - now : null,
    };
  const words = mayQuoteTool ? "" : failure.detail;
  const kind = kindOf(ending, failure, words, worked);
  // After an error of the prompt's own, we do not know how the agent would have done with another.
  if (kind === "own") return { type: worked && ending.type === "answered" ? "worked" : "no-news" };
  const claimed = ending.type === "failed" ? ending.claim.retryAfterMs : undefined;
  const untilReset = failure.resetsAt === undefined ? undefined : failure.resetsAt - now;
  const waitMs = untilReset ?? claimed ?? failure.retryAfterMs ?? waitIn(words);
  return { type: "failed", kind, failure, waitMs: waitMs !== null && waitMs > 0 ? waitMs : null };
}

function kindOf(ending: Ending, failure: Failure, words: string, worked: boolean): FailureKind {
  const { cause, kind } = failure;
  if (cause === "auth-required") return "login";
  if (cause === "agent-exited" || cause === "link-closed") return "crash";
  if (kind !== undefined) return kind;
  // A turn that worked until its time was up had a model behind it.
  if (cause === "timeout") return worked ? "own" : "unknown";
  if (cause !== "agent-error") return "own";
  const named = WORDS.find(([, pattern]) => pattern.test(words))?.[0];
  if (ending.type !== "failed" || !isSafe(ending.claim.reason) || named === "login" || named === "quota")
    return named ?? "unknown";
  // An agent that refuses a prompt says for itself whether to try again, and when.
  return ending.claim.transient ? "unknown" : "own";
}

/** A refused key needs a person, as a missing login does, so it gets the same cause. */
export function asLoginFailure(failure: Failure): Failure {
  if (failure.cause === "auth-required") return failure;
  const detail = `${failure.detail}. Check the agent's API key, or log in with its own command`;
  return { ...failure, cause: "auth-required", detail };
}
