// What a ledger reads in its agent's messages. Each is logged and passed on as it came, so none is refused for its
// shape. Updates are nearly all of the traffic, and are told apart by hand, with no schema.
import * as z from "zod";
import { type Envelope, envelopeOf, protocolIn, withParams } from "../acp/envelope.js";
import { ACCEPTED, sessionIdIn } from "../acp/extension.js";
import { CANCEL_REQUEST, PERMISSION } from "../acp/methods.js";
import { optional } from "../acp/schemas.js";
import { backgroundIn, isEcho } from "../acp/v2-turn.js";
import { ACTION, ACTION_RESULT, WITNESS } from "../core/actions.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Message } from "../core/link.js";

/** `name` is its `sessionUpdate`, and `fields` is all of it. */
export type SessionUpdate = { readonly name: string; readonly fields: Fields } & (
  | { readonly kind: "state"; readonly background: readonly string[] | undefined }
  | { readonly kind: "tool"; readonly isOver: boolean }
  | { readonly kind: "sub-agent"; readonly sessionId: string | undefined }
  | { readonly kind: "commands" | "echo" | "other" }
);

export type AgentUpdate = Envelope & { readonly type: "update"; readonly update: SessionUpdate };
export type AgentNotification =
  AgentUpdate | (Envelope & { readonly type: "action-result" | "notification" });
export type AgentRequest = Envelope & { readonly type: "permission" | "action" | "witness" | "request" };
export type AgentMessage =
  | AgentNotification
  | AgentRequest
  | (Envelope & { readonly type: "cancel-request"; readonly requestId: unknown })
  | { readonly type: "accepted" | "reply" };

const REQUESTS = new Map<string, AgentRequest["type"]>([
  [PERMISSION, "permission"],
  [ACTION, "action"],
  [WITNESS, "witness"],
]);
const ENDS_CALL: readonly unknown[] = ["completed", "failed", "cancelled"];

export function parseAgentMessage(raw: Message): AgentMessage {
  const envelope = envelopeOf(raw);
  if (envelope === null) return { type: "reply" };
  const { id, method, params } = envelope;
  if (method === CANCEL_REQUEST) return { ...envelope, type: "cancel-request", requestId: params.requestId };
  if (method === ACCEPTED) return { type: "accepted" };
  if (id !== undefined) return { ...envelope, type: REQUESTS.get(method) ?? "request" };
  return notificationIn(envelope);
}

export function notificationIn({ raw, id, method, params, sessionId }: Envelope): AgentNotification {
  if (method === "session/update")
    return { raw, id, method, params, sessionId, type: "update", update: updateOf(fieldsOf(params.update)) };
  return {
    raw,
    id,
    method,
    params,
    sessionId,
    type: method === ACTION_RESULT ? "action-result" : "notification",
  };
}

function updateOf(fields: Fields): SessionUpdate {
  const name = typeof fields.sessionUpdate === "string" ? fields.sessionUpdate : "";
  if (name.startsWith("tool_call"))
    return { name, fields, kind: "tool", isOver: ENDS_CALL.includes(fields.status) };
  if (name === "state_update") return { name, fields, kind: "state", background: backgroundIn(fields) };
  if (name === "subagent_update") return { name, fields, kind: "sub-agent", sessionId: sessionIdIn(fields) };
  if (name === "available_commands_update") return { name, fields, kind: "commands" };
  return { name, fields, kind: isEcho(fields) ? "echo" : "other" };
}

/** The same message with other fields in its update. */
export function withUpdate(message: AgentUpdate, fields: Fields): AgentUpdate {
  const raw = withParams(message, { update: fields });
  return { ...message, raw, params: fieldsOf(raw.params), update: updateOf(fields) };
}

/** The result of a prompt. On v1 it ends the turn, and on v2 it names the message that was inserted. */
export const promptResult = z
  .object({ stopReason: optional(z.string()), messageId: optional(z.string()) })
  .catch({});

export interface AgentTraits {
  readonly isV2: boolean;
  /** How a session can be opened again, if it can. */
  readonly reopenMethod: "session/resume" | "session/load" | null;
}

const reopening = z
  .object({
    agentCapabilities: optional(
      z.object({
        loadSession: optional(z.boolean()),
        sessionCapabilities: optional(z.object({ resume: z.unknown().optional() })),
      }),
    ),
  })
  .catch({});

/** From the result of `initialize`. */
export function traitsIn(result: unknown): AgentTraits {
  const isV2 = protocolIn(result) === 2;
  const { loadSession, sessionCapabilities } = reopening.parse(result).agentCapabilities ?? {};
  if (isV2 || sessionCapabilities?.resume) return { isV2, reopenMethod: "session/resume" };
  return { isV2, reopenMethod: loadSession ? "session/load" : null };
}
