// What the proxy reads in an editor's messages. Each is passed on as it came, so only the fields that we act on
// are named, and a message that does not fit is left for the agent to judge.
import * as z from "zod";
import { type Envelope, envelopeOf, protocolIn } from "../acp/envelope.js";
import { metaIn } from "../acp/extension.js";
import { CANCEL_REQUEST, ENDS_SESSION, OPENS_SESSION } from "../acp/methods.js";
import { optional } from "../acp/schemas.js";
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Message } from "../core/link.js";
import type { Block } from "../core/model.js";

export interface ConfigChoice {
  readonly configId: string;
  readonly value: string | boolean;
}

type Meaning =
  | { readonly type: "initialize"; readonly protocol: 1 | 2 }
  /** `content` is null for a prompt that we only pass on, such as one that the editor retries under its own key. */
  | { readonly type: "prompt"; readonly content: readonly Block[] | null }
  | { readonly type: "cancel-turn" }
  | { readonly type: "cancel-request"; readonly requestId: unknown }
  | { readonly type: "open-session"; readonly cwd: string; readonly config: readonly ConfigChoice[] }
  | { readonly type: "end-session" }
  | { readonly type: "set-mode"; readonly modeId: string }
  | { readonly type: "set-option"; readonly choice: ConfigChoice }
  | { readonly type: "set-model" }
  | { readonly type: "set-provider"; readonly providerId: string }
  | { readonly type: "login"; readonly isGateway: boolean }
  | { readonly type: "logout" }
  | { readonly type: "other" };

/** A request or a notification. */
export type EditorMessage<Type = Meaning["type"]> = Envelope & Extract<Meaning, { type: Type }>;

const configChoice = z.object({ configId: z.string(), value: z.union([z.string(), z.boolean()]) });
const openSession = z.object({ cwd: z.string().catch(""), configOptions: optional(z.array(configChoice)) });
const OTHER: Meaning = { type: "other" };

/** Null for a reply. */
export function parseEditorMessage(raw: Message): EditorMessage | null {
  const envelope = envelopeOf(raw);
  if (envelope === null) return null;
  const { id, method, params } = envelope;
  const meaning = id === undefined ? notificationMeaning(method, params) : requestMeaning(method, params);
  return { ...envelope, ...meaning };
}

function notificationMeaning(method: string, { requestId }: Fields): Meaning {
  if (method === "session/cancel") return { type: "cancel-turn" };
  return method === CANCEL_REQUEST ? { type: "cancel-request", requestId } : OTHER;
}

function requestMeaning(method: string, params: Fields): Meaning {
  if (ENDS_SESSION.includes(method)) return { type: "end-session" };
  if (OPENS_SESSION.includes(method)) {
    const { cwd, configOptions = [] } = openSession.parse(params);
    return { type: "open-session", cwd, config: configOptions };
  }
  switch (method) {
    case "initialize":
      return { type: "initialize", protocol: protocolIn(params) };
    case "session/prompt": {
      const isKeyed = metaIn(params) !== undefined || (params.idempotencyKey ?? null) !== null;
      return { type: "prompt", content: Array.isArray(params.prompt) && !isKeyed ? params.prompt : null };
    }
    case "session/set_mode":
      return typeof params.modeId === "string" ? { type: "set-mode", modeId: params.modeId } : OTHER;
    case "session/set_config_option": {
      const choice = configChoice.safeParse(params).data;
      return choice === undefined ? OTHER : { type: "set-option", choice };
    }
    // The protocol has dropped this method, but agents and editors still use it.
    case "session/set_model":
      return { type: "set-model" };
    case "providers/set":
    case "providers/disable":
      // Early drafts of the method named the provider by `id`.
      return { type: "set-provider", providerId: JSON.stringify(params.providerId ?? params.id ?? null) };
    case "authenticate":
    case "auth/login":
      // Before there was `providers/set`, agents took a gateway's address in a login, and they still do.
      return { type: "login", isGateway: (fieldsOf(params._meta).gateway ?? null) !== null };
    case "logout":
    case "auth/logout":
      return { type: "logout" };
    default:
      return OTHER;
  }
}
