// The outbox's rules that every back end shares. A back end only fetches, locks and writes.
import { copyOf } from "../core/change.js";
import { AcpRetryError } from "../core/errors.js";
import { MAX_TEXT } from "../core/limits.js";
import type { Decision, Prompt, PromptEvent, PromptState, TimelineEvent } from "../core/model.js";
import { phaseOf, type State, statesIn } from "../core/states.js";
import type { Append, Setting, StoredPrompt, WorkerRow } from "./store.js";

/** Pruning goes in batches, so that a worker in another process never waits long for a lock. */
export const PRUNE_BATCH = 1_000;
/** The most prompts of one conversation that come with a claim. */
export const CLAIMED_PROMPTS = 64;
/** A text or a content of up to this many bytes comes with its prompt. A longer one is read by itself. */
export const SHORT_BYTES = 4_096;
/** Answers had no limit in format 1. One that is longer than any turn can give today is read only in part. */
export const LONGEST_TEXT_BYTES = 3 * MAX_TEXT;
export const TEXT_CUT = "\n[acp-retry: the rest of this answer is stored, but too long to read]";

/** A conversation's head is its one prompt in these states, or else its oldest queued one. */
export const UNDER_WAY: readonly State[] = statesIn("in-flight", "held");

export function unknownKey(key: string): AcpRetryError {
  return new AcpRetryError("unknown-key", `no prompt has the key ${key}`);
}

export function evicted(): AcpRetryError {
  return new AcpRetryError("lease-lost", "another run has taken over from this one");
}

/** The prompt after a decision, with the time of the change if there was one. */
export function stamped(before: Prompt, after: Prompt, at: number): Prompt {
  if (after === before) return after;
  const settledAt =
    after.state === before.state ? after.settledAt : phaseOf(after.state) === "final" ? at : null;
  const isStamped = after.updatedAt === at && after.settledAt === settledAt;
  return isStamped ? after : Object.assign(copyOf(after), { updatedAt: at, settledAt });
}

export function timed(event: PromptEvent, at: number): TimelineEvent {
  return Object.assign({}, event, { at });
}

/** What to write for a user's order. Null if it changes nothing. */
export function appendFor(
  stored: StoredPrompt,
  head: number | null,
  decide: Decision,
  at: number,
): Append | null {
  const before: PromptState = { prompt: stored.view.prompt, conversation: stored.view.conversation };
  const { prompt, conversation, events, text, transcript } = decide(before, stored.isHead);
  const isSame = prompt === before.prompt && conversation === before.conversation;
  if (isSame && events.length === 0 && text === undefined) return null;
  const write = {
    prompt: stamped(before.prompt, prompt, at),
    events: events.map((event) => timed(event, at)),
    transcript,
    text: text === undefined ? undefined : { whole: text },
  };
  return { conversation, version: stored.version, prompts: [write], pausedAt: head };
}

export function pruned(prompt: Prompt): Prompt {
  const failure = prompt.failure && { cause: prompt.failure.cause, detail: "the details were pruned" };
  const attempts = prompt.attempts.map((each) => ({ ...each, preface: each.preface && "", spoiled: null }));
  return { ...prompt, attempts, failure, meta: null, pruned: true };
}

export function checkTarget(bound: string | null, target: string): void {
  if (bound === null || bound === target) return;
  throw new AcpRetryError(
    "wrong-target",
    `this outbox belongs to another agent.\n  Its agent: ${bound}\n  Given now: ${target}\n` +
      "Name another outbox with the option db, or add the option retarget to send its open prompts to the new agent.",
  );
}

/** The settings that change when a worker joins. Throws if it may not. */
export function settingsOnJoin(
  bound: string | null,
  workers: readonly Pick<WorkerRow, "process" | "target">[],
  target: string,
  retarget: boolean,
): [Setting, string | null][] {
  if (!retarget) checkTarget(bound, target);
  const rival = workers.find((worker) => worker.target !== target);
  if (rival !== undefined) {
    throw new AcpRetryError(
      "wrong-target",
      `process ${rival.process.pid} is delivering this outbox to another agent: ${rival.target}`,
    );
  }
  if ((bound ?? target) === target) return [["halt", null]];
  return [
    ["target", target],
    ["refuted", null],
    ["pause", null],
    ["halt", null],
  ];
}
