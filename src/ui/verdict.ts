// Answers "is it safe to go on?" in plain words.
import { isAsking } from "../core/approvals.js";
import { oneLine } from "../core/harmless.js";
import type { TimelineEvent } from "../core/model.js";
import { wasAllDenied } from "../core/orders.js";
import { failureOf, type PromptView } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import type { ActionStep, Tone, Verdict } from "./wire.js";

/** `actions`: those that may have had an effect. */
export function verdictOf(
  view: PromptView,
  events: readonly TimelineEvent[],
  actions: readonly ActionStep[],
): Verdict {
  const { prompt, conversation, heldKey } = view;
  const failure = failureOf(view);
  const fault = failure && sentence(failure.detail);
  if (isAsking(prompt) && phaseOf(prompt.state) !== "held")
    return say("warn", "It waits for your answer.", fault);
  switch (prompt.state) {
    case "queued":
      if (heldKey !== null) return say("warn", "It waits behind a held prompt of its conversation.");
      if (conversation.pauseReason !== null || view.halt !== null)
        return say("warn", "It cannot be sent yet.", fault);
      if (prompt.continuing) return say("plain", "A follow-up is waiting to be sent.", fault);
      return say("plain", "It is waiting to be sent.", fault);
    case "sending":
    case "accepted":
      if (view.owner === null)
        return say("warn", "Its run ended in mid-turn.", "The next run finds out what became of it.");
      if (prompt.cancelRequested) return say("busy", "The agent is being asked to stop.");
      return say("busy", prompt.state === "sending" ? "It is being sent." : "The agent is working on it.");
    case "in-doubt":
    case "interrupted": {
      const doubt = events.findLast(({ type }) => type === "in-doubt" || type === "attempt");
      // The headline has said that much already.
      const hasUnknown = actions.some(({ outcome }) => outcome === "unknown");
      const verdict = say(
        "warn",
        headlineOfHold(view, actions),
        fault,
        doubt?.type === "in-doubt" && !hasUnknown && `It cannot go on by itself: ${oneLine(doubt.why)}.`,
        conversation.pauseReason && sentence(conversation.pauseReason.detail),
        prompt.advice === "max-attempts" && "It is out of attempts.",
        prompt.advice === "run-again" && "Its ledger can settle it: run again, with the same agent.",
        prompt.cancelRequested && "It was cancelled, so it will not be sent again.",
      );
      const caution = "The old turn was not seen to stop. Make sure that it has.";
      return mayStillRun(view) ? { ...verdict, caution } : verdict;
    }
    case "rejected":
      return say(
        "bad",
        "It was refused, and the last attempt had no effect.",
        fault,
        actions.length > 0 && "An earlier attempt may have acted.",
      );
    case "cancelled":
      return say("plain", "It was cancelled.", prompt.attempts.length > 0 && "Nothing was rolled back.");
    case "completed":
      return verdictOfCompleted(view, events);
  }
}

export function mayStillRun({ conversation }: PromptView): boolean {
  return conversation.openTurn !== null;
}

function headlineOfHold({ prompt }: PromptView, actions: readonly ActionStep[]): string {
  const unknown = actions.filter(({ outcome }) => outcome === "unknown").length;
  if (unknown === 1) return "One action may have run, and nobody saw its result.";
  if (unknown > 1) return `${unknown} actions may have run, and nobody saw their results.`;
  if (actions.length > 0) return "The agent acted, and did not finish.";
  return prompt.state === "in-doubt"
    ? "Nothing shows whether the agent took it, or acted on it."
    : "The agent took it, and did not finish. It reported no action, but may have taken one.";
}

function verdictOfCompleted({ prompt }: PromptView, events: readonly TimelineEvent[]): Verdict {
  if (wasAllDenied(prompt)) return say("warn", "The turn ended, but all that it asked for was denied.");
  if (events.some((event) => event.type === "resolved" && event.resolution === "done"))
    return say("good", "Done, on a person's word.");
  if (events.some((event) => event.type === "verified" && event.answer === "done"))
    return say("good", "Done, as your own check confirmed.");
  const faults = events.filter(({ type }) => type === "failure").length;
  const recovery = `It came through ${faults === 1 ? "one fault" : `${faults} faults`} on the way.`;
  const denied = `${prompt.denied} of its requests ${prompt.denied === 1 ? "was" : "were"} denied.`;
  return say(
    "good",
    "Done. The agent finished its turn.",
    faults > 0 && recovery,
    prompt.denied > 0 && denied,
  );
}

function say(tone: Tone, headline: string, ...reasons: (string | false | null)[]): Verdict {
  return { tone, headline, reasons: reasons.filter((reason) => typeof reason === "string"), caution: null };
}

export function sentence(clause: string): string {
  const text = oneLine(clause);
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.!?]$/.test(text) ? "" : "."}`;
}
