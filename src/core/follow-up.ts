// A follow-up, which is sent in place of a prompt whose turn was cut short, and the guard that goes with it.
import { hasResult, isRead, mayHaveActed, type ToolCall } from "./journal.js";
import type { Action, Attempt, Block, Prompt } from "./model.js";

/** The last ones. The guard knows them all. */
const CALLS_QUOTED = 50;

/** The agent may have forgotten the turn, so this tells it what it did, and the prompt itself follows. */
export function prefaceFor(prompt: Prompt, toolCalls: readonly ToolCall[]): string {
  const acted = toolCalls.filter(mayHaveActed);
  const lines = acted.slice(-CALLS_QUOTED).map(({ title, status }) => {
    const result = hasResult(status) ? status : "result unknown";
    return `- ${title.replace(/\s+/g, " ")} (${result})`;
  });
  const notDone = prompt.unguarded === prompt.attempts.length;
  // An agent with tasks tells us of no action, so an empty journal must not read as "nothing was done".
  const none = prompt.attempts.at(-1)?.task
    ? "What you did is not known here."
    : "No action of yours is on record.";
  return [
    `[Attempt ${prompt.attempts.length + 1}] Your work on the request below was cut short.`,
    ...(lines.length === 0 ? [none] : ["These actions are on record:", ...lines]),
    notDone
      ? "The user's system has been checked since, and the request is not yet carried out. Carry it out."
      : "Finish what is left. Repeat no action that took effect, and where you do not know, check first.",
    "The request:\n",
  ].join("\n");
}

/** What an attempt put on the wire. */
export function contentOf(
  { preface }: Pick<Attempt, "preface">,
  content: readonly Block[],
): readonly Block[] {
  return preface === null ? content : [{ type: "text", text: preface }, ...content];
}

/** The grants of earlier attempts that a follow-up must not be given again. */
export function guardedCalls(prompt: Prompt, toolCalls: readonly ToolCall[]): ToolCall[] {
  if (!prompt.continuing) return [];
  const isEarlier = ({ attempt }: ToolCall): boolean =>
    attempt > prompt.unguarded && attempt < prompt.attempts.length;
  return toolCalls.filter((call) => isEarlier(call) && call.grantedAt !== null && !isRead(call.kind));
}

/** A command that failed may have acted first, so only `completed` is a known outcome. */
export function guard(
  guarded: readonly ToolCall[],
  action: Omit<Action, "status">,
): "free" | "done" | "unconfirmed" {
  const equal = guarded.filter(({ signature }) => signature !== null && signature === action.signature);
  if (equal.length === 0) return "free";
  return equal.some(({ status }) => status === "completed") ? "done" : "unconfirmed";
}
