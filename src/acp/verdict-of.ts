import * as z from "zod";
import {
  CAUSES,
  type Cause,
  type Classification,
  EVIDENCE,
  type Reason,
  VERDICTS,
  type Verdict,
} from "../core/verdicts.js";
import { EXTENSION } from "./extension.js";

export const AUTH_REQUIRED = -32000;

/** `vscode-jsonrpc`'s codes for a failed write or read, and for a connection that ended with the request open. */
const LINK_CODES = [-32099, -32098, -32097, -32096];
const NOT_SENT: Classification = {
  verdict: "safe-to-resend",
  reason: "not-sent",
  cause: "link-closed",
  transient: true,
};

const claimSchema = z.object({
  verdict: z.enum(Object.keys(VERDICTS) as Verdict[]),
  reason: z.enum(Object.keys(EVIDENCE) as Reason[]).nullish(),
  cause: z
    .enum(Object.keys(CAUSES) as Cause[])
    .optional()
    .catch(undefined),
  transient: z.boolean().optional().catch(undefined),
  retryAfterMs: z.number().nonnegative().optional().catch(undefined),
});

const errorSchema = z.object({
  code: z.number().optional().catch(undefined),
  data: z
    .object({ [EXTENSION]: claimSchema })
    .optional()
    .catch(undefined),
});

/** What a verdict rests on when an agent gives it with no reason. */
export const AGENTS_WORD: Readonly<Record<Verdict, Reason>> = {
  "safe-to-resend": "agent-rejected",
  "possibly-incorporated": "no-evidence",
  incorporated: "acknowledged",
};

/**
 * Says whether the prompt that failed with this error may be sent again. It takes any thrown value. Only an
 * error that carries a verdict in `data["acp-retry"]` can be safe, or the one that `vscode-jsonrpc` throws in
 * place of writing: no error code or message from a peer proves anything.
 */
export function verdictOf(error: unknown): Classification {
  if (isClosedConnection(error)) return NOT_SENT;
  const { code, data } = fieldsOf(error);
  const claim = data?.[EXTENSION];
  const cause = claim?.cause ?? causeOf(code);
  const transient = claim?.transient ?? (cause !== null && CAUSES[cause].transient);
  const claimed = claim === undefined ? "no-evidence" : (claim.reason ?? AGENTS_WORD[claim.verdict]);
  // A claim at odds with its own reason is no evidence.
  const reason = EVIDENCE[claimed].verdict === claim?.verdict ? claimed : "no-evidence";
  const wait = claim?.retryAfterMs === undefined ? {} : { retryAfterMs: claim.retryAfterMs };
  return { verdict: EVIDENCE[reason].verdict, reason, cause, transient, ...wait };
}

/** `vscode-jsonrpc` throws this before it makes a request. A peer's error is of another class, whatever it says. */
function isClosedConnection(error: unknown): boolean {
  try {
    const isOfClass = error instanceof Error && error.constructor.name === "ConnectionError";
    return (
      isOfClass &&
      ["1 Connection is closed.", "2 Connection is disposed."].includes(
        `${fieldsOf(error).code} ${error.message}`,
      )
    );
  } catch {
    return false;
  }
}

/** `error.cause` is not followed: a wrapped verdict is about some other call. */
function fieldsOf(error: unknown): z.infer<typeof errorSchema> {
  try {
    return errorSchema.parse(error);
  } catch {
    return {};
  }
}

function causeOf(code: number | undefined): Cause | null {
  if (code === undefined) return null;
  if (LINK_CODES.includes(code)) return "link-closed";
  return code === AUTH_REQUIRED ? "auth-required" : "agent-error";
}
