// What the server sends to the page. Times are epoch milliseconds.
import type { WaitingApproval } from "../core/approvals.js";
import type { Meta, Resolution } from "../core/model.js";
import type { Cost } from "../core/spending.js";
import type { State } from "../core/states.js";
import type { CallDetails } from "../core/transcript.js";

export type Approval = WaitingApproval;
export type Order = Resolution | "cancel";
export type Tone = "good" | "busy" | "warn" | "bad" | "plain";

export interface Overview {
  readonly counts: Partial<Record<State, number>>;
  readonly workers: readonly { readonly host: string; readonly pid: number }[];
  readonly cost: readonly Cost[];
  /** Since when the oldest queued prompt has waited. */
  readonly waitingSince: number | null;
  /** Why nothing is being sent, and when the next try is, if there will be one. */
  readonly pause: { readonly reason: string; readonly until: number | null } | null;
}

export type Range = "15m" | "1h" | "24h" | "7d";

export interface Chart {
  readonly from: number;
  readonly step: number;
  readonly completed: readonly number[];
  readonly faults: readonly number[];
}

export interface Row {
  readonly key: string;
  readonly conversation: string | null;
  readonly state: State;
  readonly cause: string | null;
  readonly blockedBy: string | null;
  /** A call of its waits for approval. */
  readonly isAsking: boolean;
  readonly attempts: number;
  readonly updatedAt: number;
  /** The start of the prompt. Null for one that is pruned or very long. */
  readonly excerpt: string | null;
}

export interface Listing {
  readonly total: number;
  readonly pageSize: number;
  readonly prompts: readonly Row[];
}

export interface ActionStep extends CallDetails {
  readonly type: "action";
  readonly id: string;
  readonly at: number;
  readonly kind: string;
  readonly title: string;
  /** `unknown`: it may have run, and its turn ended with no sure result. */
  readonly outcome: "waiting" | "running" | "completed" | "failed" | "refused" | "unknown";
}

export type Step =
  | ActionStep
  | {
      readonly type: "fault";
      readonly at: number;
      readonly cause: string;
      readonly detail: string;
      readonly stderr: readonly string[];
    }
  | { readonly type: "note" | "message"; readonly at: number; readonly text: string };

/** Number 0 has what came before the first attempt. */
export interface AttemptSteps {
  readonly number: number;
  readonly at: number;
  readonly isFollowUp: boolean;
  readonly steps: Step[];
}

export interface Verdict {
  readonly tone: Tone;
  readonly headline: string;
  readonly reasons: readonly string[];
  /** What to check before giving an order. */
  readonly caution: string | null;
}

/** All that a person needs to decide about one prompt. */
export interface Case extends Row {
  readonly verdict: Verdict;
  /** The action in doubt or, if every result is known, the last that may have had an effect. */
  readonly action: ActionStep | null;
  /** How many more may have had an effect. */
  readonly otherActions: number;
  readonly orders: readonly Order[];
  /** An order sends this back, and is refused if the prompt has changed since. */
  readonly stamp: string;
}

export interface CaseGroup {
  readonly state: "held" | "rejected" | "queued" | "completed";
  readonly cause: string;
  readonly count: number;
  readonly blocked: number;
  /** The first few. */
  readonly cases: readonly Case[];
}

export interface NeedsYou {
  readonly approvalCount: number;
  /** The oldest few. */
  readonly approvals: readonly { readonly row: Row; readonly approval: Approval }[];
  readonly groups: readonly CaseGroup[];
}

/** The prompts of a group that an order would change. */
export interface Bulk {
  readonly count: number;
  /** The first few. */
  readonly keys: readonly string[];
  /** How many of them have a turn that was not seen to stop. */
  readonly mayStillRun: number;
  readonly stamp: string;
}

export interface Detail extends Case {
  /** Null once it is pruned. */
  readonly prompt: string | null;
  readonly answer: string | null;
  readonly cwd: string | null;
  readonly sessionId: string | null;
  readonly approvals: readonly Approval[];
  readonly meta: Meta | null;
  readonly cost: Cost | null;
  readonly tokens: number | null;
  readonly runAt: string | null;
  readonly timeline: readonly AttemptSteps[];
}

export interface Refusal {
  readonly error: { readonly code: string; readonly message: string };
}
