// The errors with which a ledger itself answers a keyed prompt.
import {
  BEING_REPLACED,
  type ErrorData,
  SESSION_BUSY,
  VERDICT_ERROR,
  verdictError,
} from "../acp/extension.js";
import { messageOf } from "../core/errors.js";
import type { Message } from "../core/link.js";

const NOT_TAKEN = { verdict: "safe-to-resend", reason: "ledger-absent", cause: "agent-error" } as const;
const TAKEN = {
  verdict: "incorporated",
  reason: "acknowledged",
  cause: "agent-error",
  transient: false,
} as const;
const UNKNOWN = { verdict: "possibly-incorporated", reason: "no-evidence", cause: "agent-error" } as const;
const BUSY_RETRY_MS = 1_000;

/** One with no verdict says that the ledger could not tell, and that it is worth asking for the status. */
const REFUSALS = {
  fenced: ["This attempt is fenced. Send the prompt with a higher one", { ...NOT_TAKEN, transient: true }],
  busy: [SESSION_BUSY, { ...NOT_TAKEN, transient: true, retryAfterMs: BUSY_RETRY_MS }],
  replacing: [BEING_REPLACED, { ...NOT_TAKEN, transient: true, retryAfterMs: BUSY_RETRY_MS }],
  cancelled: ["The prompt was cancelled before it arrived", { ...NOT_TAKEN, transient: false }],
  conflict: ["The key is in use for other content", { ...UNKNOWN, transient: false }],
  foreign: ["The prompt is meant for another ledger", { ...UNKNOWN, transient: false }],
  pruned: ["The prompt was taken before, and its record is pruned", TAKEN],
  dropped: ["The turn's record was dropped while it was being read", null],
  unreadable: ["The ledger cannot be used", null],
} as const satisfies Record<string, readonly [string, ErrorData | null]>;

export function refusalFor(kind: keyof typeof REFUSALS, cause?: unknown): Message {
  const [text, verdict] = REFUSALS[kind];
  const message = cause === undefined ? text : `${text}: ${messageOf(cause)}`;
  return { error: verdict === null ? { code: VERDICT_ERROR, message } : verdictError(message, verdict) };
}
