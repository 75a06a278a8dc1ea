// The outbox's rules over rows, which every back end shares. A back end only fetches, locks and writes.
import {
  checkRepeat,
  conversationIdOf,
  join,
  newPrompt,
  rejoin,
  type Submission,
} from "../core/admission.js";
import type { Assumption } from "../core/assumptions.js";
import { copyOf } from "../core/change.js";
import { AcpRetryError } from "../core/errors.js";
import type { Block, Change, Conversation, Decision, Prompt } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import { phaseOf, type State, statesIn } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";
import type { Lease, Run } from "./store.js";
import type { ConversationRow, Head, Setting } from "./tables.js";

/** Pruning goes in batches, so that a run in another process never waits long for a lock. */
export const PRUNE_BATCH = 1_000;
/** A conversation's head is its oldest prompt in one of these states, or else its oldest queued one. */
export const UNDER_WAY: readonly State[] = statesIn("in-flight", "held");

export interface Stored {
  prompt(key: string): Prompt | null;
  conversation(id: string): ConversationRow | null;
  /** The position for the batch's Nth new prompt, from 0. */
  position(index: number): number;
}

/** Gathers what submissions come to, so that every one is checked before any is written. */
export class Batch {
  readonly fresh = new Map<string, [Prompt, readonly Block[]]>();
  readonly conversations = new Map<string, Conversation>();

  constructor(
    private readonly stored: Stored,
    private readonly now: number,
  ) {}

  admit(submission: Submission): void {
    const { fresh, conversations, stored } = this;
    const id = conversationIdOf(submission);
    const repeat = fresh.get(submission.key)?.[0] ?? stored.prompt(submission.key);
    if (repeat !== null) checkRepeat(submission, repeat);
    const known = conversations.get(id) ?? stored.conversation(id)?.conversation ?? null;
    if (repeat === null) {
      conversations.set(id, join(submission, known));
      const prompt = newPrompt(submission, stored.position(fresh.size), this.now);
      fresh.set(submission.key, [prompt, submission.content]);
    } else if (known !== null && rejoin(submission, known) !== known) {
      conversations.set(id, rejoin(submission, known));
    }
  }
}

export function unknownKey(key: string): AcpRetryError {
  return new AcpRetryError("unknown-key", `no prompt has the key ${key}`);
}

export function evicted(): AcpRetryError {
  return new AcpRetryError("lease-lost", "another run has taken over from this one");
}

export function checkLease(key: string, row: ConversationRow, lease: Lease | null): void {
  if (lease === null || (row.owner === lease.run && row.epoch === lease.epoch)) return;
  throw new AcpRetryError("lease-lost", `another run has taken over the conversation of ${key}`);
}

/** What to write for a decision. `touched`: the conversation's row must be made anew. */
export function decideOn(
  prompt: Prompt,
  row: ConversationRow,
  lease: Lease | null,
  decide: Decision,
  at: number,
): Change & { readonly touched: boolean } {
  checkLease(prompt.key, row, lease);
  const change = decide({ prompt, conversation: row.conversation }, row.head?.key === prompt.key);
  const after = change.prompt === prompt ? prompt : Object.assign(copyOf(change.prompt), { updatedAt: at });
  const { conversation, events, text } = change;
  return {
    prompt: after,
    conversation,
    events,
    text,
    touched: after !== prompt || conversation !== row.conversation,
  };
}

export function withHead(
  conversation: Conversation,
  old: ConversationRow | null,
  next: Prompt | null,
): ConversationRow {
  const head: Head | null = next && {
    key: next.key,
    position: next.position,
    held: phaseOf(next.state) === "held",
    dueAt: next.dueAt,
  };
  // A conversation is parked over one prompt. The next one deserves a try of its own.
  const pausedBy = head !== null && head.key === old?.head?.key ? conversation.pausedBy : null;
  return {
    conversation: pausedBy === conversation.pausedBy ? conversation : { ...conversation, pausedBy },
    head,
    owner: old?.owner ?? null,
    epoch: old?.epoch ?? 0,
  };
}

export function takenBy<Row extends ConversationRow>(run: number, row: Row): Row {
  return row.owner === run ? row : { ...row, owner: run, epoch: row.epoch + 1 };
}

export function pruned(prompt: Prompt): Prompt {
  const failure = prompt.failure && { cause: prompt.failure.cause, detail: "the details were pruned" };
  const attempts = prompt.attempts.map((each) => ({ ...each, preface: each.preface && "", spoiled: null }));
  return { ...prompt, attempts, failure, pruned: true };
}

/** The halt and the text are fetched only for a prompt that shows them. */
export function viewOf(
  prompt: Prompt,
  row: ConversationRow,
  haltSetting: () => string | null,
  text: () => string | null,
): PromptView {
  const halt = prompt.state === "queued" ? haltSetting() : null;
  return {
    prompt,
    conversation: row.conversation,
    heldKey: row.head?.held ? row.head.key : null,
    owner: row.owner,
    halt: halt === null ? null : (JSON.parse(halt) as Failure),
    text: prompt.attempts.length === 0 ? null : text(),
  };
}

export function checkTarget(bound: string | null, target: string): void {
  if (bound === null || bound === target) return;
  throw new AcpRetryError(
    "wrong-target",
    `this outbox belongs to another agent.\n  Its agent: ${bound}\n  Given now: ${target}\n` +
      "Use another --db, or add --retarget to send its open prompts to the new agent.",
  );
}

/** The settings that change when a run joins. Throws if it may not. */
export function settingsOnJoin(
  bound: string | null,
  runs: readonly Pick<Run, "process" | "target">[],
  target: string,
  retarget: boolean,
): [Setting, string | null][] {
  if (!retarget) checkTarget(bound, target);
  const rival = runs.find((run) => run.target !== target);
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
    ["halt", null],
  ];
}

export function refutedIn(setting: string | null): Assumption[] {
  return JSON.parse(setting ?? "[]") as Assumption[];
}

export function withRefuted(setting: string | null, assumption: Assumption): string {
  return JSON.stringify([...new Set([...refutedIn(setting), assumption])]);
}
