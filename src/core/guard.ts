// The guard, which keeps a follow-up from repeating what an earlier attempt did. It works at the action boundary
// where the agent has one, and otherwise on permission requests.
import { isRead, type ToolCall } from "./journal.js";
import type { Action, Likeness, Prompt } from "./model.js";

/** `done`: an equal call has its result. `unconfirmed`: a call that may be the same may have taken effect. */
export type GuardRuling =
  { readonly type: "free" } | { readonly type: "done" | "unconfirmed"; readonly earlier: ToolCall };

/** What the follow-up itself has done at the boundary, by the digests of the calls' inputs. */
export interface Repeats {
  /** Answered with a recorded result, and no new work has been done since. */
  readonly answered: readonly string[];
  /** Answered before some new work, so that asking again means it. */
  readonly released: readonly string[];
}

export const NO_REPEATS: Repeats = { answered: [], released: [] };
/** Its effect ended with its shell. To refuse it would leave the next commands in the wrong folder. */
const ONLY_CD = /^cd [^;&|<>$`\n…]+$/;
const FREE: GuardRuling = { type: "free" };

/** The calls of earlier attempts that a follow-up must not make again. */
export function guardedCalls(prompt: Prompt, toolCalls: readonly ToolCall[]): ToolCall[] {
  if (!prompt.continuing) return [];
  return toolCalls.filter(({ attempt, witnessed, grantedAt, kind }) => {
    if (attempt <= prompt.unguarded || attempt >= prompt.attempts.length || witnessed === "refused")
      return false;
    return witnessed === "started" || witnessed === "ended" || (grantedAt !== null && !isRead(kind));
  });
}

/** Whether a follow-up that nobody ordered has calls to keep from that only the action boundary would see. */
export function restsOnWitness({ attempts, forgiven }: Prompt, guarded: readonly ToolCall[]): boolean {
  const isOrdered = attempts.length - 1 <= forgiven;
  return !isOrdered && guarded.some(({ input, grantedAt }) => input !== undefined && grantedAt === null);
}

/**
 * A permission request shows only part of a call, and a command that failed may have acted first. So we deny a
 * repeat only when it is surely one and surely worked. Any doubt holds the prompt.
 */
export function guardRequest(guarded: readonly ToolCall[], request: Omit<Action, "status">): GuardRuling {
  const { exact, outline, isLoose } = request.likeness ?? {};
  const isEqual = ({ likeness }: ToolCall): boolean => exact !== undefined && likeness?.exact === exact;
  const done = guarded.find((call) => isEqual(call) && call.status === "completed" && !call.unsure);
  if (done !== undefined) return { type: "done", earlier: done };
  const similar = guarded.find(
    (call) =>
      isEqual(call) ||
      call.signature === request.signature ||
      (outline !== undefined && call.likeness?.outline === outline && (isLoose || call.likeness.isLoose)),
  );
  return similar === undefined ? FREE : { type: "unconfirmed", earlier: similar };
}

/**
 * The boundary shows whole inputs and true results. Real turns run their tests many times, so a command that
 * failed may run again, and so may any call that is asked for anew after its recorded result and some other work.
 */
export function guardAction(
  guarded: readonly ToolCall[],
  repeats: Repeats,
  likeness: Likeness = {},
): GuardRuling {
  const { exact: input = "", outline, isLoose } = likeness;
  const here = guarded.filter((call) => call.input === input);
  // A restart takes a shell back to its first folder, and the model does not know that.
  const equal = here.length === 0 && isLoose ? guarded.filter(({ command }) => command === outline) : here;
  const unknown = equal.find(({ witnessed }) => witnessed === "started");
  if (unknown !== undefined) return { type: "unconfirmed", earlier: unknown };
  const last = equal.at(-1);
  const mayRetry = last?.kind === "execute" && (last.status === "failed" || ONLY_CD.test(last.title));
  return last !== undefined && !mayRetry && !repeats.released.includes(input)
    ? { type: "done", earlier: last }
    : FREE;
}

export function afterRecordedAnswer(repeats: Repeats, input: string): Repeats {
  return repeats.answered.includes(input) ? repeats : { ...repeats, answered: [...repeats.answered, input] };
}

/** Only work that no earlier attempt did counts, or a model that plays its whole turn again would get through. */
export function afterWork(guarded: readonly ToolCall[], repeats: Repeats, input: string): Repeats {
  if (repeats.answered.length === 0 || guarded.some((call) => call.input === input)) return repeats;
  return { answered: [], released: [...repeats.released, ...repeats.answered] };
}
