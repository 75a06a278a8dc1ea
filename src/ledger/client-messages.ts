// What a ledger reads in a client's messages. The extension's own fields are checked strictly. Of the rest, only
// those that we act on are named, and a message that does not fit is left for the agent to judge.
import * as z from "zod";
import { type Envelope, protocolIn } from "../acp/envelope.js";
import {
  cancelMeta,
  metaIn,
  newSessionMeta,
  promptMeta,
  reopenMeta,
  STATUS,
  statusParams,
} from "../acp/extension.js";
import { CANCEL_REQUEST, REOPENS_SESSION } from "../acp/methods.js";
import { optional } from "../acp/schemas.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Message } from "../core/link.js";
import { INVALID_PARAMS } from "../rpc/peer.js";

type Meaning =
  | { readonly type: "status"; readonly sessionId: string; readonly key: string; readonly attempt: number }
  | {
      readonly type: "keyed-prompt";
      readonly sessionId: string;
      readonly key: string;
      /** Null for v2's own `idempotencyKey`, which covers only the prompt's insertion and not its whole turn. */
      readonly meta: z.infer<typeof promptMeta> | null;
      readonly content: unknown;
      readonly isSlashCommand: boolean;
    }
  | { readonly type: "keyed-cancel"; readonly sessionId: string; readonly key: string }
  | { readonly type: "keyed-session"; readonly key: string; readonly cwd: unknown }
  | { readonly type: "cancel-request"; readonly requestId: unknown }
  /** It is the ledger's to serve, and its params are wrong. */
  | { readonly type: "invalid"; readonly reply: Message }
  | { readonly type: "prompt" | "reopen" | "other" };

/** A request or a notification. */
export type ClientMessage<Type = Meaning["type"]> = Envelope & Meaning & { readonly type: Type };

const sessionId = z.string();
const slashCommand = z.object({ text: z.string().regex(/^\s*\//) });

export function parseClientMessage(envelope: Envelope, isV2: boolean): ClientMessage {
  try {
    return { ...envelope, ...meaningOf(envelope, isV2) };
  } catch (error) {
    if (!(error instanceof z.ZodError)) throw error;
    const [issue] = error.issues;
    const message = `Invalid params: ${issue?.path.join(".")} ${issue?.message}`;
    return { ...envelope, type: "invalid", reply: { error: { code: INVALID_PARAMS, message } } };
  }
}

function meaningOf(envelope: Envelope, isV2: boolean): Meaning {
  const { id, method, params, raw } = envelope;
  const meta = metaIn(params);
  if (method === STATUS) return { type: "status", ...statusParams.parse(raw.params) };
  if (method === "session/prompt") return promptMeaning(params, meta, isV2);
  if (method === "session/cancel" && meta !== undefined)
    return {
      type: "keyed-cancel",
      ...cancelMeta.parse(meta),
      sessionId: sessionId.parse(envelope.sessionId),
    };
  if (method === "session/new" && id !== undefined && meta !== undefined)
    return { type: "keyed-session", ...newSessionMeta.parse(meta), cwd: params.cwd ?? null };
  if (method === CANCEL_REQUEST && id === undefined)
    return { type: "cancel-request", requestId: params.requestId };
  return { type: REOPENS_SESSION.includes(method) ? "reopen" : "other" };
}

function promptMeaning(params: Fields, unchecked: unknown, isV2: boolean): Meaning {
  const hasOwnKey = isV2 && (params.idempotencyKey ?? null) !== null;
  if (unchecked === undefined && !hasOwnKey) return { type: "prompt" };
  const meta = unchecked === undefined ? null : promptMeta.parse(unchecked);
  return {
    type: "keyed-prompt",
    key: meta?.key ?? promptMeta.shape.key.parse(params.idempotencyKey),
    sessionId: sessionId.parse(params.sessionId),
    meta,
    content: params.prompt ?? null,
    isSlashCommand: slashCommand.safeParse([params.prompt].flat()[0]).success,
  };
}

/** Whether it carries anything of the extension's. */
export function usesExtension({ params }: Envelope): boolean {
  return metaIn(params) !== undefined;
}

/** Whether it asks to join a session that is open, with no replay. */
export function isAttach({ params }: Envelope): boolean {
  return reopenMeta.safeParse(metaIn(params)).success;
}

/** The key of a `session/new`, not yet checked for its length. */
export function sessionKeyIn({ method, params }: Envelope): string | undefined {
  const key = method === "session/new" ? fieldsOf(metaIn(params)).key : undefined;
  return typeof key === "string" ? key : undefined;
}

/** What a client says of itself in `initialize`. */
export function readInitialize({ params }: Envelope): { protocol: 1 | 2; knowsExtension: boolean } {
  const knowsExtension = metaIn(params.clientCapabilities ?? params.capabilities) !== undefined;
  return { protocol: protocolIn(params), knowsExtension };
}

/** A client's result for a permission request, or with `run` for an action. */
export const clientAnswer = z
  .object({
    run: optional(z.boolean()),
    outcome: optional(z.object({ outcome: optional(z.string()), optionId: optional(z.string()) })),
  })
  .catch({});
