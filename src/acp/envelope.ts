// What a relay reads in any request or notification. It passes `raw` on, so nothing that it does not know is lost.
import { type Fields, fieldsOf } from "../core/fields.js";
import type { Message } from "../core/link.js";
import { sessionIdIn } from "./extension.js";

export interface Envelope {
  readonly raw: Message;
  /** Undefined for a notification. */
  readonly id: unknown;
  readonly method: string;
  readonly params: Fields;
  readonly sessionId: string | undefined;
}

/** Null for a reply. */
export function envelopeOf(raw: Message): Envelope | null {
  const { id, method } = raw;
  if (typeof method !== "string") return null;
  const params = fieldsOf(raw.params);
  return { raw, id, method, params, sessionId: sessionIdIn(params) };
}

/** A message of the relay's own. As a request, it gets its id when it is sent. */
export function ownEnvelope(method: string, params: Fields): Envelope {
  return {
    raw: { jsonrpc: "2.0", method, params },
    id: undefined,
    method,
    params,
    sessionId: sessionIdIn(params),
  };
}

/** The same message with some of its params replaced. */
export function withParams({ raw, params }: Envelope, changes: Fields): Message {
  return { ...raw, params: { ...params, ...changes } };
}

/** The version in the params or the result of `initialize`. */
export function protocolIn(holder: unknown): 1 | 2 {
  const { protocolVersion } = fieldsOf(holder);
  return typeof protocolVersion === "number" && protocolVersion >= 2 ? 2 : 1;
}
