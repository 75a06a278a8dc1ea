import { type WaitingApproval, waitingIn } from "./approvals.js";
import { sends } from "./change.js";
import type { ToolCall } from "./journal.js";
import type { Action, Block, Meta, PromptState, SettledBy } from "./model.js";
import { type Cost, type Usage, withUsage } from "./spending.js";
import { phaseOf, type State } from "./states.js";
import { type Cause, type Failure, leastSafe, type Reason, type Verdict, verdictFor } from "./verdicts.js";

/** What is known of one prompt. It is also the line that `--format json` prints. */
export interface PromptRecord {
  readonly key: string;
  readonly conversation: string | null;
  /** The session of its last attempt. */
  readonly sessionId: string | null;
  readonly state: State;
  /** The least safe verdict over all attempts. Null while it is simply waiting its turn. */
  readonly verdict: Verdict | null;
  /** The evidence for the verdict. */
  readonly reason: Reason | null;
  /** What went wrong. */
  readonly cause: Cause | null;
  /** The key of the held prompt that this one waits behind. */
  readonly blockedBy: string | null;
  readonly stopReason: string | null;
  /** The agent's answer, or as much of it as arrived. */
  readonly text: string | null;
  /** How many times it was sent. */
  readonly attempts: number;
  /** How many permission requests of its last attempt were denied. */
  readonly denied: number;
  readonly priority: number;
  /** It is not sent before this time, in ISO 8601. */
  readonly runAt: string | null;
  /** The folder in which it runs. Null if it names none and has had no session. */
  readonly cwd: string | null;
  /** When it was stored, in ISO 8601. */
  readonly createdAt: string;
  /** When it became final, and on whose word. */
  readonly settledAt: string | null;
  readonly settledBy: SettledBy | null;
  /** These two cover all its attempts, and are null if the agent does not tell. */
  readonly usage: Usage | null;
  readonly cost: Cost | null;
  /** The other fields that it was stored with. Null if there were none, and once it is pruned. */
  readonly meta: Meta | null;
  /** Only if there was any: the work that still ran long after the turn's end, and that had to be stopped. */
  readonly stopped?: readonly string[];
  /** Only if there are any: the calls that wait for `approve` or `deny`. None of them has run. */
  readonly approvals?: readonly WaitingApproval[];
}

/** A record with what was asked, and what the agent may have done about it. */
export interface Account extends PromptRecord {
  /** ACP content blocks. Null once it is pruned. */
  readonly prompt: readonly Block[] | null;
  readonly actions: readonly {
    readonly attempt: number;
    readonly kind: string;
    readonly title: string;
    readonly status: Action["status"];
    readonly granted: boolean;
    /** These two are known only for a witnessed action. */
    readonly exitCode?: number;
    readonly output?: string;
  }[];
}

/** A prompt with all that decides how it stands. */
export interface PromptView extends PromptState {
  /** The key of its conversation's held prompt. */
  readonly heldKey: string | null;
  /** The run that owns its conversation. */
  readonly owner: number | null;
  /** Why the last run could not go on. */
  readonly halt: Failure | null;
  readonly text: string | null;
}

/** What stands in the prompt's way now: for a queued one, that may be no fault of its own. */
export function failureOf({ prompt, conversation, halt }: PromptView): Failure | null {
  if (prompt.state === "completed") return null;
  if (prompt.state === "queued") return conversation.pauseReason ?? halt ?? prompt.failure;
  return prompt.failure;
}

export function judgementOf(view: PromptView): Pick<PromptRecord, "verdict" | "reason" | "cause"> {
  const { state, attempts } = view.prompt;
  const cause = failureOf(view)?.cause ?? null;
  const untouched = state === "queued" && attempts.length === 0 && cause === null;
  const reason = untouched ? null : leastSafe(attempts.map((attempt) => attempt.evidence));
  return { verdict: reason === null ? null : verdictFor(reason), reason, cause };
}

export function recordOf(view: PromptView): PromptRecord {
  const { prompt, conversation } = view;
  const { verdict, reason, cause } = judgementOf(view);
  const stopped = prompt.attempts.at(-1)?.stopped;
  const approvals = waitingIn(view);
  const record = {
    key: prompt.key,
    conversation: conversation.name,
    sessionId: prompt.attempts.at(-1)?.sessionId ?? null,
    state: prompt.state,
    verdict,
    reason,
    cause,
    blockedBy: prompt.state === "queued" ? view.heldKey : null,
    stopReason: prompt.stopReason,
    text: view.text,
    attempts: sends(prompt.attempts),
    denied: prompt.denied,
    priority: prompt.priority,
    runAt: prompt.runAt === 0 ? null : new Date(prompt.runAt).toISOString(),
    cwd: conversation.session?.cwd ?? conversation.folder?.path ?? null,
    createdAt: new Date(prompt.createdAt).toISOString(),
    settledAt: prompt.settledAt === null ? null : new Date(prompt.settledAt).toISOString(),
    settledBy: prompt.settledBy,
    usage: prompt.attempts.reduce<Usage | null>((sum, { usage }) => withUsage(sum, usage), null),
    cost: prompt.cost,
    meta: prompt.meta,
  };
  return Object.assign(record, stopped && { stopped }, approvals.length > 0 ? { approvals } : null);
}

export function accountOf(
  view: PromptView,
  prompt: readonly Block[] | null,
  toolCalls: readonly ToolCall[],
): Account {
  const actions = toolCalls.map(({ attempt, kind, title, status, grantedAt, result }) => {
    return { attempt, kind, title, status, granted: grantedAt !== null, ...result };
  });
  return { ...recordOf(view), prompt, actions };
}

/**
 * Whether nothing more will happen to the prompt without a person. `run` is the asking run, or null for a
 * caller that delivers nothing. A run looks at a held prompt itself before it takes an earlier run's word.
 */
export function isSettled({ prompt, conversation, owner, heldKey }: PromptView, run: number | null): boolean {
  if (phaseOf(prompt.state) === "final") return true;
  const { pausedBy } = conversation;
  if (run === null) return heldKey !== null || pausedBy !== null;
  return pausedBy !== null && (pausedBy >= run || (owner !== null && owner !== run));
}
