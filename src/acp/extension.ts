// The retry-safety extension on the wire. spec/schema.json is generated from these schemas.
import * as z from "zod";
import { type Fields, fieldsOf } from "../core/fields.js";
import { LEDGER_STATES } from "../core/ledger.js";
import { type ErrorData, errorData } from "../rpc/error-data.js";

export const EXTENSION = "acp-retry";
export const EXTENSION_VERSION = 1;
export const ACCEPTED = "_acp-retry/accepted";
export const RETIRING = "_acp-retry/retiring";
export const STATUS = "_acp-retry/status";
/** For the errors that we make. Never -32603, which clients retry blindly. */
export const VERDICT_ERROR = -32090;
export const BEING_REPLACED = "The session's agent is being replaced, and its other turns have to end first";

const key = z.string().min(1).max(255).describe("Random, and the same on every retry.");
const attempt = z.int().positive().describe("Counts the sends under one key, and never resets.");
const ledgerId = z.string().min(1).describe("Random, and new whenever the ledger's records are lost.");
const version = z.int().positive();

export const clientCapability = z.object({ version });
export const agentCapability = z.object({
  version,
  ledgerId: ledgerId.optional(),
  actions: z.boolean().optional().describe("It asks with `_acp-retry/action` before each side effect."),
  provesActions: z.boolean().optional().describe("That holds only in a turn for which it reports `live`."),
});
export const newSessionMeta = z.object({ key });
export const reopenMeta = z.object({
  attach: z.literal(true).describe("A session that is open in the agent need not be loaded or replayed."),
});
export const reopenedMeta = z.object({
  attached: z
    .literal(true)
    .describe("It was open. The current mode and options in this result may be stale."),
});
export const promptMeta = z.object({
  key,
  attempt,
  ledgerId: ledgerId.optional().describe("The ledger that it is meant for. Any other refuses it."),
  follows: key.optional().describe("The key of the interrupted prompt that this one continues."),
  backgroundMs: z
    .number()
    .nonnegative()
    .optional()
    .describe(
      "How long the turn's work may go on after `end_turn`. A ledger may keep that end back meanwhile.",
    ),
});
export const endMeta = z.object({
  stopped: z
    .array(z.string())
    .describe("The ledger has waited for the turn's work, and then had to stop these commands."),
});
/** The message of a ledger that refuses a prompt because its session has a turn already. */
export const SESSION_BUSY = "Another turn is running in this session";
export const cancelMeta = z.object({ key });
export const acceptedParams = z.object({ sessionId: z.string(), key });
export const actionParams = z.object({
  sessionId: z.string(),
  toolCallId: z.string(),
  kind: z.string().describe("One of ACP's tool kinds."),
  title: z.string(),
  input: z.unknown().describe("All that decides the effect, and nothing else."),
  cwdIsImplied: z
    .boolean()
    .optional()
    .describe(
      "The model did not name the command's folder, and may think that its shell is still where an earlier one was.",
    ),
});
export const actionAnswer = z.union([
  z.object({ run: z.literal(true) }),
  z.object({ run: z.literal(false), message: z.string().describe("For the model, in place of a result.") }),
]);
export const actionResultParams = z.object({
  sessionId: z.string(),
  toolCallId: z.string(),
  status: z.enum(["completed", "failed", "not-run"]),
  exitCode: z.int().optional(),
  output: z.string().optional().describe("The end of its output."),
});
export const witnessParams = z.object({
  sessionId: z.string(),
  live: z.boolean().optional().describe("Whether every side effect of this turn will be asked for."),
  reason: z.string().optional().describe("Why `live` is false."),
  covered: z.string().optional().describe("The id of a tool call that can act only through action requests."),
});
export const witnessAnswer = z.object({});
export const modelRetryParams = z.object({
  sessionId: z.string(),
  at: z.number().describe("When the agent will ask its model again, in milliseconds since 1970."),
  message: z.string(),
});
export const statusParams = z.object({ sessionId: z.string(), key, attempt });
export const statusResult = z.object({
  ledgerId,
  state: z.enum(Object.keys(LEDGER_STATES) as (keyof typeof LEDGER_STATES)[]),
});
// It is part of the extension, and so of its schema.
export { type ErrorData, errorData };

/** Our part of an object's `_meta`, not yet checked. */
export function metaIn(holder: unknown): unknown {
  return fieldsOf(fieldsOf(holder)._meta)[EXTENSION] ?? undefined;
}

export function withMeta(holder: unknown, meta: Fields): Fields {
  const fields = fieldsOf(holder);
  return { ...fields, _meta: { ...fieldsOf(fields._meta), [EXTENSION]: meta } };
}

export function sessionIdIn(params: unknown): string | undefined {
  const { sessionId } = fieldsOf(params);
  return typeof sessionId === "string" ? sessionId : undefined;
}

/** The same error with a verdict on it. Data that is no object moves to `details`, as the SDK names it. */
export function withVerdict(error: unknown, verdict: ErrorData): Fields {
  const { data, ...rest } = fieldsOf(error);
  const kept =
    data === undefined || data === null || fieldsOf(data) === data ? fieldsOf(data) : { details: data };
  return { ...rest, data: { ...kept, [EXTENSION]: verdict } };
}

export function verdictError(message: string, verdict: ErrorData): Fields {
  return withVerdict({ code: VERDICT_ERROR, message }, verdict);
}
