// What particular agents do against the grain of the protocol. Each is told by a signal, never by answer text.
import { type Fields, fieldsOf } from "./extension.js";

/**
 * Whether the update says that the turn has failed, has recovered, or neither (undefined).
 *
 * codex-acp ends a v1 turn with `end_turn` when its model gave 429 or 500, but first reports its thread as
 * broken. Its `sessionFailure` extension says more, and is not used: it also strips the kind from permission
 * requests, and makes claude-agent-acp answer `end_turn` where it would give an error.
 */
export function signalsFailure(update: Fields): boolean | undefined {
  if (update.sessionUpdate !== "session_info_update") return undefined;
  const { type } = fieldsOf(fieldsOf(fieldsOf(update._meta).codex).threadStatus);
  return type === undefined ? undefined : type === "systemError";
}
