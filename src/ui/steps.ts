// Lays a prompt's timeline out by attempt, with each action once, where it began, and with its result.
// The transcript adds the agent's words between them.
import { describeEvent } from "../cli/timeline.js";
import { isAsking } from "../core/approvals.js";
import { isRefusal, type ToolCall, toolCallsIn } from "../core/journal.js";
import type { Prompt, TimelineEvent } from "../core/model.js";
import { phaseOf } from "../core/states.js";
import type { TranscriptEntry } from "../core/transcript.js";
import { sentence } from "./verdict.js";
import type { ActionStep, AttemptSteps, Step } from "./wire.js";

export function actionStep(call: ToolCall, prompt: Prompt): ActionStep {
  const { id, seenAt: at, kind, title, result } = call;
  return { type: "action", id, at, kind, title, outcome: outcomeOf(call, prompt), ...result };
}

function outcomeOf(
  { status, unsure, attempt }: Pick<ToolCall, "status" | "unsure" | "attempt">,
  prompt: Prompt,
): ActionStep["outcome"] {
  if (status === "waiting") return isAsking(prompt) ? "waiting" : "refused";
  if (isRefusal(status)) return "refused";
  if (status === "failed") return "failed";
  // Some agents say `completed` whether a call worked or not, which matters only if the turn did not finish.
  if (status === "completed") return unsure && phaseOf(prompt.state) === "held" ? "unknown" : "completed";
  return phaseOf(prompt.state) === "in-flight" && attempt === prompt.attempts.length ? "running" : "unknown";
}

export function attemptsOf(
  prompt: Prompt,
  events: readonly TimelineEvent[],
  transcript: readonly TranscriptEntry[],
): AttemptSteps[] {
  const calls = toolCallsIn(events);
  let current: AttemptSteps = { number: 0, at: events[0]?.at ?? 0, isFollowUp: false, steps: [] };
  const attempts = [current];
  let placed = 0;
  for (const event of events) {
    if (event.type === "attempt") {
      current = { number: event.number, at: event.at, isFollowUp: event.followUp === true, steps: [] };
      attempts.push(current);
    } else if (event.type === "action") {
      // The calls are in the order of their first lines.
      const call = calls[placed];
      if (call?.id !== event.id || call.seenAt !== event.at || call.attempt !== current.number) continue;
      current.steps.push(actionStep(call, prompt));
      placed++;
    } else {
      current.steps.push(...stepsOf(event));
    }
  }
  for (const { number, steps } of attempts)
    weave(
      steps,
      transcript.filter(({ attempt }) => attempt === number),
      prompt,
    );
  return attempts.filter(({ number, steps }) => number > 0 || steps.length > 0);
}

/** Times alone cannot order the two, as many steps share a millisecond. The calls that both know are the anchors. */
function weave(steps: Step[], entries: readonly TranscriptEntry[], prompt: Prompt): void {
  const toCome = new Set(entries.flatMap((entry) => (entry.type === "tool-call" ? [entry.id] : [])));
  const isBefore = (step: Step | undefined, at: number): boolean =>
    step !== undefined && step.at < at && !(step.type === "action" && toCome.has(step.id));
  let next = 0;
  for (const entry of entries) {
    const added = stepOfEntry(entry, prompt);
    if (added.type === "action") {
      toCome.delete(added.id);
      const place = steps.findLastIndex((step) => step.type === "action" && step.id === added.id);
      if (place >= 0) {
        // The journal has the last word on how a call ended.
        steps[place] = { ...added, ...(steps[place] as ActionStep) };
        next = Math.max(next, place + 1);
        continue;
      }
    }
    while (isBefore(steps[next], added.at)) next++;
    steps.splice(next++, 0, added);
  }
}

function stepOfEntry(entry: TranscriptEntry, prompt: Prompt): Step {
  const at = Date.parse(entry.at);
  if (entry.type === "message") return { type: "message", at, text: entry.text };
  if (entry.type === "cut")
    return { type: "note", at, text: "The transcript of this attempt is full, and ends here." };
  const { id, kind, title, output, exitCode, diffs } = entry;
  // An input that only repeats the title would be noise.
  const input = entry.input === JSON.stringify({ command: title }) ? undefined : entry.input;
  return {
    type: "action",
    id,
    at,
    kind,
    title,
    outcome: outcomeOf(entry, prompt),
    input,
    output,
    exitCode,
    diffs,
  };
}

function stepsOf(event: TimelineEvent): Step[] {
  const { at } = event;
  if (event.type === "failure")
    return [
      { type: "fault", at, cause: event.cause, detail: sentence(event.detail), stderr: event.stderr ?? [] },
    ];
  // The verdict and the steps themselves say all that these would.
  if (event.type === "state" && phaseOf(event.state) !== "final") return [];
  if (event.type === "evidence" && ["acknowledged", "activity-seen"].includes(event.reason)) return [];
  return [{ type: "note", at, text: sentence(describeEvent(event)) }];
}
