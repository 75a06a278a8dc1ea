// What agents say, in fields and not in words, about the kind of a failure and when it will be over.
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Failure, FailureKind } from "../core/verdicts.js";

export type LimitSigns = Pick<Failure, "kind" | "resetsAt">;

/** The SDK's "Quota exceeded". Its `data.resetsAt` is an RFC 3339 time. */
const QUOTA_EXCEEDED = -32003;

/** The values of claude-agent-acp's `data.errorKind` and of codex-acp's `data.codexErrorInfo`. */
const NAMED_KINDS: ReadonlyMap<unknown, FailureKind> = new Map([
  ["rate_limit", "rate-limit"],
  ["billing_error", "quota"],
  ["authentication_failed", "login"],
  ["usageLimitExceeded", "quota"],
  ["unauthorized", "login"],
  ["contextWindowExceeded", "own"],
]);

export function signsInError(code: number, data: unknown): LimitSigns {
  const { errorKind, codexErrorInfo, resetsAt } = fieldsOf(data);
  const kind = code === QUOTA_EXCEEDED ? "quota" : NAMED_KINDS.get(errorKind ?? codexErrorInfo);
  const at = typeof resetsAt === "string" ? Date.parse(resetsAt) : Number.NaN;
  return { ...(kind && { kind }), ...(!Number.isNaN(at) && { resetsAt: at }) };
}

/** claude-agent-acp passes on a subscription's limit with its usage, and gives the reset in epoch seconds. */
export function signsInUsage(update: Fields): LimitSigns | null {
  const { status, resetsAt } = fieldsOf(fieldsOf(update._meta)["_claude/rateLimit"]);
  if (status === undefined) return null;
  return status === "rejected" && typeof resetsAt === "number" ? { resetsAt: resetsAt * 1_000 } : {};
}
