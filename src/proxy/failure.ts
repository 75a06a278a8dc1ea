// How a failure is told to the editor: one plain sentence, and a verdict.
import { type ErrorData, VERDICT_ERROR, withVerdict } from "../acp/extension.js";
import { AUTH_REQUIRED, verdictOf } from "../acp/verdict-of.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import { mayHaveActed, type ToolCall } from "../core/journal.js";
import { CAUSES, type Failure, type Reason, type Verdict, verdictFor } from "../core/verdicts.js";
import { INTERNAL_ERROR, rpcErrorOf } from "../rpc/peer.js";

export const REQUEST_CANCELLED = -32800;
const CALLS_NAMED = 3;

const KNOWN: Readonly<Record<Verdict, string>> = {
  "safe-to-resend": "The agent did not take your message, so it is safe to send it again.",
  "possibly-incorporated": "The agent may have acted on your message, so check before you send it again.",
  incorporated: "The agent had taken your message, so ask it to continue, and do not send the same again.",
};

export function sentence(clause: string): string {
  return `${clause.charAt(0).toUpperCase()}${clause.slice(1).replace(/\.$/, "")}.`;
}

export function describeFailure(failure: Failure, reason: Reason, toolCalls: readonly ToolCall[]): string {
  const titles = toolCalls.filter(mayHaveActed).map(({ title }) => title);
  const next = failure.cause === "session-lost" ? "Start a new thread." : KNOWN[verdictFor(reason)];
  const acted = titles.length === 0 ? "" : ` It may have run: ${titles.slice(-CALLS_NAMED).join("; ")}.`;
  const words =
    failure.cause === "start-failed" && failure.stderr?.length
      ? ` Its last words: ${failure.stderr.slice(-3).join(" ")}`
      : "";
  return `${sentence(failure.detail)} ${next}${acted}${words}`;
}

/** `original` is the agent's own error, if it gave one. Its data is kept. */
export function errorFor(
  failure: Failure,
  reason: Reason,
  toolCalls: readonly ToolCall[],
  original: unknown,
): Fields {
  const verdict = verdictFor(reason);
  const { cause, retryAfterMs } = failure;
  const claim: ErrorData = {
    verdict,
    reason,
    cause,
    transient: CAUSES[cause].transient,
    ...(retryAfterMs && { retryAfterMs }),
  };
  const { code = cause === "auth-required" ? AUTH_REQUIRED : VERDICT_ERROR, ...rest } = fieldsOf(original);
  // Clients start a login on the first of these, and show nothing for the second.
  const keepsCode =
    code === AUTH_REQUIRED ||
    code === REQUEST_CANCELLED ||
    (verdict === "safe-to-resend" && code !== INTERNAL_ERROR);
  return withVerdict(
    { ...rest, code: keepsCode ? code : VERDICT_ERROR, message: describeFailure(failure, reason, toolCalls) },
    claim,
  );
}

/** The agent's error for a prompt that was only passed on, so that the error is all that we know. */
export function withVerdictOnly(error: unknown): Fields {
  const { reason, cause } = verdictOf(error);
  return errorFor({ cause: cause ?? "agent-error", detail: rpcErrorOf(error).message }, reason, [], error);
}
