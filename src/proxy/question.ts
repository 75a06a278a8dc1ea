// The question that `--on-interrupted ask` puts to the user about a held prompt, as a permission request.

import { PERMISSION } from "../acp/methods.js";
import { fieldsOf } from "../core/fields.js";
import { hasResult, mayHaveActed, type ToolCall } from "../core/journal.js";
import type { Message } from "../core/link.js";
import type { Editor, EditorSession } from "./editor.js";

/** One answer settles all the calls in doubt, so there must be few enough to name. */
const MOST_IN_DOUBT = 3;

/** A client that grants everything takes the first option that allows, so that one must be safe. */
const OPTIONS = [
  { optionId: "continue", name: "Continue", kind: "allow_once" },
  { optionId: "done", name: "It took effect, go on", kind: "allow_once" },
  { optionId: "again", name: "Run it again", kind: "allow_once" },
  { optionId: "stop", name: "Stop", kind: "reject_once" },
] as const;

export type Choice = (typeof OPTIONS)[number]["optionId"];

export interface Question {
  readonly id: string;
  /** What happened, in whole sentences. */
  readonly account: string;
  readonly inDoubt: readonly ToolCall[];
  /** Aborts when the answer is no longer wanted. */
  readonly signal: AbortSignal;
}

/** The calls that began and have no result. None if they are too many for one question. */
export function callsInDoubt(toolCalls: readonly ToolCall[]): ToolCall[] {
  const inDoubt = toolCalls.filter(
    (call) => mayHaveActed(call) && call.witnessed !== "covered" && !hasResult(call.status),
  );
  return inDoubt.length > MOST_IN_DOUBT ? [] : inDoubt;
}

export function titlesOf(toolCalls: readonly ToolCall[]): string {
  return toolCalls.map(({ title }) => JSON.stringify(title)).join(" and ");
}

export async function askUser(editor: Editor, session: EditorSession, question: Question): Promise<Choice> {
  const { id: toolCallId, account, inDoubt, signal } = question;
  const hasDoubt = inDoubt.length > 0;
  const title = hasDoubt ? `${account} The result of ${titlesOf(inDoubt)} is not known.` : account;
  const options = OPTIONS.filter(
    ({ optionId }) => hasDoubt || optionId === "continue" || optionId === "stop",
  );
  const about = editor.isV2
    ? { title }
    : { toolCall: { toolCallId, title, kind: "other", status: "pending" } };
  const asked = editor.ask(PERMISSION, { sessionId: session.id, options, ...about });
  const stopped = new Promise<Message>((resolve) => signal.addEventListener("abort", () => resolve({})));
  const chosen = fieldsOf(fieldsOf((await Promise.race([asked, stopped])).result).outcome).optionId;
  const choice = options.find(({ optionId }) => optionId === chosen)?.optionId ?? "stop";
  const status = choice === "stop" ? "failed" : "completed";
  if (!editor.isV2) editor.update(session.id, { sessionUpdate: "tool_call_update", toolCallId, status });
  return choice;
}
