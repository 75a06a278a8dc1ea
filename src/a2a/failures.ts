// What a failed call means. By the error's name and never by its code: -32602 can follow a run.
import { A2AError } from "@a2a-js/sdk/errors";
import { messageOf } from "../core/errors.js";
import { type Failure, isSafe } from "../core/verdicts.js";
import { TOKEN_VARIABLE } from "../rpc/address.js";
import { type Endpoint, HEADERS_VARIABLE } from "./endpoint.js";
import { type Claim, claimOn } from "./extension.js";
import { LinkError, StatusError } from "./http.js";

/** An error page can be long, and the detail is stored. */
const DETAIL_CHARACTERS = 500;

export const REFUSED: Claim = {
  verdict: "safe-to-resend",
  reason: "agent-rejected",
  cause: "agent-error",
  transient: false,
};

/** Null if it is no A2A error. */
export function nameOf(error: unknown): string | null {
  return error instanceof A2AError ? error.name : null;
}

export function isNotFound(error: unknown): boolean {
  return nameOf(error) === "TaskNotFoundError";
}

/** The server has said that it cannot do this at all, as version 0.3 does of `ListTasks`. */
export function isUnsupported(error: unknown): boolean {
  const { envelopeCode, statusCode } = error as { envelopeCode?: number; statusCode?: number };
  if (nameOf(error) === "UnsupportedOperationError" || envelopeCode === -32601) return true;
  return !isNotFound(error) && [404, 405, 501].includes(statusCode ?? 0);
}

/**
 * For an error that was the whole answer to a send. Null unless a ledger says that the message was not taken.
 * No status or name does: a gateway's 401 can answer its own second copy, and A2A lets "content type not
 * supported" be about an artifact.
 */
export function refusalIn(error: unknown, hasLedger: boolean): Claim | null {
  const claim = hasLedger ? claimOn(error) : null;
  return claim?.verdict === "safe-to-resend" && isSafe(claim.reason) ? claim : null;
}

/** `call` names what was asked for, as in "the message". */
export function failureOf(error: unknown, call: string, endpoint: Endpoint): Failure {
  const words = brief(messageOf(error), endpoint);
  if (error instanceof LinkError && !error.connected)
    return { cause: "start-failed", detail: `cannot reach ${endpoint.name}: ${words}` };
  const name = nameOf(error);
  if (!(error instanceof StatusError) && name === null)
    return { cause: "link-closed", detail: `no answer to ${call} could be read (${words})` };
  const detail = `the agent answered ${call} with an error (${name === null ? "" : `${name}: `}${words})`;
  if (!(error instanceof StatusError)) return { cause: "agent-error", detail };
  // Neither is proof. As a cause it ends the run before more prompts are held.
  if (error.status === 401 || error.status === 403)
    return { cause: "auth-required", detail: `${detail}; set ${TOKEN_VARIABLE} or ${HEADERS_VARIABLE}` };
  const { retryAfterMs } = error;
  const cause = error.status === 413 ? "too-large" : "agent-error";
  return { cause, detail, ...(retryAfterMs !== undefined && { retryAfterMs }) };
}

/** Hides first and cuts second, or the cut could leave half a secret that no longer matches. */
export function brief(text: string, endpoint: Endpoint): string {
  return endpoint.redact(text).slice(0, DETAIL_CHARACTERS);
}
