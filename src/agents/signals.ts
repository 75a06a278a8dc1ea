// What particular agents say about a turn outside the protocol's own fields. Each is checked against that agent's
// source, and most are read from any agent, since forks and wrappers go by other names.
import { type Fields, fieldsOf } from "../core/fields.js";

const ERROR_FIELD = /(?:^|[^a-z])errors?(?:$|[^a-z])|[a-z]Errors?(?:$|[^a-z])|^ERROR/;
const DEEPEST_ERROR_FIELD = 3;
const LONGEST_ERROR = 500;

/** Follows one turn's updates, for a failure that the agent will hide behind `end_turn`. */
export class FailureSignals {
  private isThreadBroken = false;
  /** Since Gemini CLI's last retry mark. Null if there is none, or if the model has come back since. */
  private retry: { hasText: boolean; hasUsage: boolean } | null = null;

  /** Gives true if the text since the last tool call is that of a try which failed. */
  take(type: string, update: Fields): boolean {
    if (update._meta === undefined && this.retry === null) return false;
    const meta = fieldsOf(update._meta);
    // codex-acp ends a v1 turn with `end_turn` when its model gave 429 or 500, but first reports its thread as broken.
    const { type: thread } = fieldsOf(fieldsOf(meta.codex).threadStatus);
    if (type === "session_info_update" && thread !== undefined)
      this.isThreadBroken = thread === "systemError";

    // Gemini CLI marks each new try of a broken stream, and ends the turn normally when it gives up. Usage can
    // follow a try that failed, so it counts only together with text.
    if (meta.retry === true) this.retry = { hasText: false, hasUsage: false };
    const { retry } = this;
    if (retry === null) return meta.reset === true && type === "agent_message_chunk";
    const startsAnew =
      type === "tool_call" ? !retry.hasText : type === "agent_message_chunk" && meta.reset === true;
    retry.hasText ||= type === "agent_message_chunk";
    retry.hasUsage ||= type === "usage_update";
    if (type === "tool_call" || (retry.hasText && retry.hasUsage)) this.retry = null;
    return startsAnew;
  }

  /** A request shows that the model has come back. */
  asked(): void {
    this.retry = null;
  }

  /** Why a turn that ends with this `_meta` has failed, or null. */
  failure(meta: unknown): string | null {
    if (this.isThreadBroken) return "the agent signalled a failure, and then ended the turn";
    if (this.retry !== null) return "the agent tried its model again, got no answer, and then ended the turn";
    const error = meta === undefined ? null : errorIn(meta, DEEPEST_ERROR_FIELD);
    return error === null ? null : `the agent ended the turn with an error: ${error.slice(0, LONGEST_ERROR)}`;
  }
}

/** A field that is named for an error and holds one. A count, such as `toolErrors: 2`, is none. */
function errorIn(meta: unknown, depth: number): string | null {
  for (const [name, value] of Object.entries(fieldsOf(meta))) {
    const isError = ERROR_FIELD.test(name) && !/count|tool/i.test(name);
    const found = isError ? errorText(name, value) : depth > 1 ? errorIn(value, depth - 1) : null;
    if (found !== null) return found;
  }
  return null;
}

function errorText(name: string, value: unknown): string | null {
  if (typeof value === "string") return /^(?:|none|null|ok|false|0)$/i.test(value.trim()) ? null : value;
  if (value === true || (typeof value === "number" && value !== 0 && !/errors/i.test(name)))
    return `${name} is ${value}`;
  const parts = typeof value === "object" && value !== null ? Object.values(value) : [];
  return parts.some(Boolean) ? JSON.stringify(value) : null;
}

/** A chunk that the agent sends as its own message, and that is no part of the model's answer. */
export function isAside(update: Fields, text: string): boolean {
  // claude-agent-acp passes on what its sub-agents say, and Gemini CLI announces a change of mode as a message.
  if (update._meta !== undefined && fieldsOf(fieldsOf(update._meta).claudeCode).parentToolUseId) return true;
  return /^\[MODE_UPDATE\] \S+$/.test(text);
}

/** Gemini CLI reports a shell command as `completed` whatever its exit code was, and does not give that. */
export function hidesExitCodes(agentName: string | undefined): boolean {
  return agentName?.startsWith("gemini") === true;
}

/** OpenCode and codex-acp give the exit code of a command that they call `completed`. */
export function exitCodeIn(update: Fields): number | undefined {
  const output = fieldsOf(update.rawOutput);
  const terminal = fieldsOf(fieldsOf(update._meta).terminal_exit);
  const codes = [output.exit_code, output.exitCode, fieldsOf(output.metadata).exit, terminal.exit_code];
  return codes.find((code) => typeof code === "number");
}

/** Gemini CLI's title of a command leaves out its folder, which is only in the text that comes with the call. */
export function folderIn(text: string): string | undefined {
  return /^\[in (.*?)\](?: \(| \[background\]|$)/s.exec(text)?.[1];
}
