// Calls that wait for a person. A question and its answer are part of the prompt, so they change in the same commits
// as its journal, and outlast the turn that asked:
//
//   asked → approved or denied → used by one ruling on the very call, in that turn, its rejoin or its follow-up
//     └→ lapsed: its deadline passed, the agent gave up, the user cancelled or resolved the prompt, or its
//        follow-up asked for another call and was cut short
import type { Request } from "./agent-client.js";
import { begin, move, note, withFailure, withPrompt } from "./change.js";
import { roughly } from "./duration.js";
import { AcpRetryError } from "./errors.js";
import type { Change, Prompt, PromptState } from "./model.js";
import type { Failure } from "./verdicts.js";

export interface Patterns {
  readonly ask: readonly string[];
  readonly deny: readonly string[];
}

/** A call as the agent shows it, with nothing cut. */
export interface Call {
  readonly kind: string;
  readonly title: string;
  readonly input?: unknown;
}

export interface Match {
  readonly rule: "ask" | "deny";
  /** A clause for people. */
  readonly why: string;
  /** The commands or names that the rules concern, by which two requests for one call are known. */
  readonly parts: readonly string[];
}

/** How a call reaches us: as an action request, a permission request, or a write or terminal that we carry out. */
export type Stage = "boundary" | "permission" | "service";

/** `free` leaves the call to the permission policy. `request` is what to rule on. */
export type Vetting = { readonly request: Request } & (
  | { readonly type: "free" }
  | { readonly type: "approved" }
  | { readonly type: "withdrawn" }
  /** `unwanted` says why, if the denial is not the user's choice. */
  | { readonly type: "denied"; readonly message: string; readonly unwanted: string | null }
);

export interface Reply {
  readonly verdict: "approve" | "deny";
  readonly by: string;
}

export interface Approval {
  readonly id: string;
  /** Of all that decides the call's effect. Only a call with the same digest gets the answer. */
  readonly digest: string;
  readonly kind: string;
  readonly title: string;
  readonly input: string;
  readonly cwd: string | null;
  readonly why: string;
  readonly askedAt: number;
  readonly deadline: number;
  readonly answer: Reply | null;
  /** `onHeld` is known to have heard of it. */
  readonly announced?: true;
  /** The turn that was to make this call has asked for another, which may be the same in other words. */
  readonly mayBeReworded?: true;
}

/** A call that has not run, and waits for `approve` or `deny`. */
export interface WaitingApproval {
  /** Its prompt's. */
  readonly key: string;
  /** Names this one question. Give it with the answer, so that no other call can get that. */
  readonly id: string;
  /** One of ACP's tool kinds. */
  readonly kind: string;
  readonly title: string;
  /** The command, or else the tool's input as JSON. */
  readonly input: string;
  readonly cwd: string | null;
  /** Why it is asked, as in `it matches "git push*"`. */
  readonly why: string;
  /** These two are in ISO 8601. At the deadline the prompt is held. */
  readonly askedAt: string;
  readonly deadline: string;
}

export type ApprovalEvent = { readonly type: "approval"; readonly id: string; readonly title: string } & (
  | { readonly step: "asked" | "lapsed"; readonly why: string }
  | { readonly step: "approved" | "denied"; readonly by: string }
);

const NONE: readonly never[] = [];

export function waits({ answer }: Approval): boolean {
  return answer === null;
}

export function isAsking({ approvals }: Prompt): boolean {
  return approvals?.some(waits) === true;
}

export function waitingIn({ prompt: { key, approvals } }: PromptState): readonly WaitingApproval[] {
  if (approvals === null) return NONE;
  const iso = (at: number): string => new Date(at).toISOString();
  return approvals.filter(waits).map(({ id, kind, title, input, cwd, why, askedAt, deadline }) => {
    return { key, id, kind, title, input, cwd, why, askedAt: iso(askedAt), deadline: iso(deadline) };
  });
}

export function hasTimeLeft({ deadline }: WaitingApproval, now: number): boolean {
  return deadline > new Date(now).toISOString();
}

/** When the first of the prompt's waiting calls runs out of time. Null if none waits. */
export function answerDeadline({ approvals }: Prompt): number | null {
  const deadlines = approvals?.filter(waits).map(({ deadline }) => deadline) ?? NONE;
  return deadlines.length === 0 ? null : Math.min(...deadlines);
}

function withApprovals(change: Change, edit: (approvals: readonly Approval[]) => Approval[]): Change {
  const approvals = edit(change.prompt.approvals ?? NONE);
  return withPrompt(change, { approvals: approvals.length === 0 ? null : approvals });
}

/** One that is stored already stays as it is, since its answer may have come. `unmade`: what the turn still owes. */
export function store(change: Change, approval: Approval, unmade: readonly Approval[] = NONE): Change {
  const { id, title, why } = approval;
  const { approvals, cancelRequested } = change.prompt;
  if (cancelRequested || approvals?.some((other) => other.id === id)) return change;
  const marked = (other: Approval): Approval =>
    other.answer?.verdict === "approve" && unmade.some((each) => each.id === other.id)
      ? { ...other, mayBeReworded: true }
      : other;
  const stored = withApprovals(change, (others) => [...others.map(marked), approval]);
  return note(stored, { type: "approval", step: "asked", id, title, why });
}

export function spend(change: Change, id: string): Change {
  return withApprovals(change, (approvals) => approvals.filter((approval) => approval.id !== id));
}

export function lapse(change: Change, which: (approval: Approval) => boolean, why: string): Change {
  return (change.prompt.approvals ?? NONE)
    .filter(which)
    .reduce(
      (next, { id, title }) => note(spend(next, id), { type: "approval", step: "lapsed", id, title, why }),
      change,
    );
}

/** Its work may be done, so a later attempt need not make the call, and must ask for it anew. */
export function isStale({ mayBeReworded }: Approval): boolean {
  return mayBeReworded === true;
}

/** Marks those that the prompt had when `onHeld` was told of it. */
export function announce(change: Change, told: Prompt): Change {
  const wasTold = ({ id }: Approval): boolean => told.approvals?.some((other) => other.id === id) === true;
  return withApprovals(change, (approvals) =>
    approvals.map((approval) => (wasTold(approval) ? { ...approval, announced: true } : approval)),
  );
}

/** The user's order. With a null `id` it takes the only call that waits. */
export function answer(current: PromptState, id: string | null, reply: Reply, now: number): Change {
  const { key, state, approvals } = current.prompt;
  const refusal = (why: string): Error =>
    new AcpRetryError("wrong-state", `cannot ${reply.verdict} ${key}: ${why}`);
  const waiting = (approvals ?? NONE).filter(waits);
  const [chosen, another] = waiting.filter((approval) => id === null || approval.id === id);
  if (chosen === undefined)
    throw refusal(
      id === null ? `it is ${state}, and no call waits for approval` : `the call ${id} no longer waits`,
    );
  if (another !== undefined)
    throw refusal(
      `several calls wait; choose with the option id: ${waiting.map((each) => each.id).join(", ")}`,
    );
  if (now >= chosen.deadline) throw refusal("the time for an answer is over");
  const answered = withApprovals(begin(current), (all) =>
    all.map((approval) => (approval === chosen ? { ...approval, answer: reply } : approval)),
  );
  const step = reply.verdict === "approve" ? "approved" : "denied";
  const change = note(answered, { type: "approval", step, id: chosen.id, title: chosen.title, by: reply.by });
  return state === "queued" ? withPrompt(change, { dueAt: answerDeadline(change.prompt) ?? 0 }) : change;
}

export const TIME_IS_UP = "nobody answered in time";

export function unanswered({ title, askedAt, deadline }: Approval): Failure {
  const detail = `nobody approved or denied "${title}" within ${roughly(deadline - askedAt)}, so it did not run`;
  return { cause: "permission-denied", detail };
}

export function isOverdue(prompt: Prompt, now: number): boolean {
  return (answerDeadline(prompt) ?? Number.POSITIVE_INFINITY) <= now;
}

/** For a follow-up that has waited in the queue for its answer. */
export function holdIfOverdue(current: PromptState, now: number): Change {
  const { state, approvals } = current.prompt;
  const overdue = approvals?.find((approval) => waits(approval) && approval.deadline <= now);
  if (state !== "queued" || overdue === undefined) return begin(current);
  return move(withFailure(lapse(begin(current), waits, TIME_IS_UP), unanswered(overdue)), "interrupt");
}

/** The calls that a turn inherits, and has to make again. */
export function toMakeAgain({ approvals }: Prompt): readonly Approval[] {
  return approvals?.filter(isWanted) ?? NONE;
}

/** A new question stands in for an old one, since a model may word its call differently and the user then rules on it. */
export function afterAsking(unmade: readonly Approval[], asked: Approval): readonly Approval[] {
  if (!isWanted(asked)) return unmade;
  const made = unmade.find(({ id }) => id === asked.id) ?? unmade[0];
  return unmade.filter((approval) => approval !== made);
}

function isWanted({ answer }: Approval): boolean {
  return answer?.verdict !== "deny";
}

/** Why a turn that ends without having made these calls is not complete. */
export function notMadeAgain([open]: readonly Approval[]): Failure | null {
  if (open === undefined) return null;
  const detail = `the agent ended its turn, and did not make the call "${open.title}" that had waited for approval`;
  return { cause: "permission-denied", detail };
}
