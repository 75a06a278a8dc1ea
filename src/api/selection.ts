// The morning after: picking prompts by filters, grouping those that need someone, and one order for many.
import * as z from "zod";
import { parseTime } from "../base/iso-time.js";
import { parseDuration } from "../core/duration.js";
import { AcpRetryError, hasCode } from "../core/errors.js";
import type { Decision, Prompt, Resolution } from "../core/model.js";
import { barTo, cancel, resolve, wasAllDenied } from "../core/orders.js";
import { failureOf, type PromptView } from "../core/record.js";
import { phaseOf, STATE_NAMES, type State, statesIn } from "../core/states.js";
import { CAUSES, type Cause } from "../core/verdicts.js";
import type { Outbox } from "../delivery/outbox.js";

/** "all-denied" is for a completed prompt whose every request was denied by the user's policy. */
export type Trouble = Cause | "all-denied";

/** Each field narrows the choice. */
export interface Filter {
  /** "held" is "in-doubt" or "interrupted". */
  state?: State | "held";
  cause?: Trouble;
  /** Changed at this time or later: a Date, a time in ISO 8601, or an age such as "8h". */
  since?: Date | string;
  conversation?: string;
}

export const STATE_CHOICES: readonly NonNullable<Filter["state"]>[] = [...STATE_NAMES, "held"];
export const CAUSE_CHOICES: readonly Trouble[] = [...(Object.keys(CAUSES) as Cause[]), "all-denied"];

const filterFields = {
  state: z.enum(STATE_CHOICES).optional(),
  cause: z.enum(CAUSE_CHOICES).optional(),
  since: z.union([z.date(), z.string()]).optional(),
  conversation: z.string().optional(),
};
/** A Set, an iterator or a promise has no fields, and so would pass for the filter that picks every prompt. */
export const filterSchema: z.ZodType<Filter> = z
  .custom(
    (value) => Object.prototype.toString.call(value) === "[object Object]",
    "expected a plain object; keys go in an array",
  )
  .pipe(z.strictObject(filterFields));

export interface ListOptions extends Filter {
  /** The most records to give. */
  limit?: number;
  /** The key of the last record of the page before. */
  after?: string;
}

export const listSchema: z.ZodType<ListOptions> = z.strictObject({
  ...filterFields,
  limit: z.int().positive().optional(),
  after: z.string().optional(),
});

/** Orders that are given at once, and so share a commit. */
const ORDERS_AT_ONCE = 256;

export function causeOf(view: PromptView): Trouble | null {
  return wasAllDenied(view.prompt) ? "all-denied" : (failureOf(view)?.cause ?? null);
}

/** In the order stored, behind the position `after`. */
export async function* select(
  outbox: Outbox,
  filter: Filter & { readonly only?: "not-done" },
  texts: boolean,
  after: number = 0,
): AsyncGenerator<PromptView> {
  const { state, cause, conversation } = filter;
  const since = startOf(filter.since);
  const states = state === undefined ? null : state === "held" ? statesIn("held") : [state];
  for await (const view of outbox.list(states, { texts, after, only: filter.only })) {
    if (view.prompt.updatedAt < since || (cause !== undefined && causeOf(view) !== cause)) continue;
    if (conversation === undefined || view.conversation.name?.normalize() === conversation.normalize())
      yield view;
  }
}

export function startOf(since: Filter["since"]): number {
  if (typeof since !== "string") return since?.getTime() ?? Number.NEGATIVE_INFINITY;
  try {
    return parseTime(since) ?? Date.now() - parseDuration(since);
  } catch {
    const expected = "an age such as 8h, or a time such as 2030-01-31T22:00";
    throw new AcpRetryError("bad-input", `the option since: expected ${expected}, not "${since}"`);
  }
}

/** Prompts that need someone for the same cause. Its `state` and `cause`, as a filter, select them. */
export interface Group {
  readonly state: "held" | "rejected" | "queued" | "completed";
  readonly cause: Trouble;
  readonly count: number;
  /** How many queued prompts wait behind them. */
  readonly blocked: number;
  /** The key of the first. */
  readonly example: string;
}

/** The largest first. A prompt that is blocked brings in the held one in front of it. */
export async function groupsOf(outbox: Outbox, views: AsyncIterable<PromptView>): Promise<Group[]> {
  const groups = new Map<string, { -readonly [Name in keyof Group]: Group[Name] }>();
  const groupOfHeld = new Map<string, { blocked: number }>();
  const behind = new Map<string, number>();
  const add = (view: PromptView): void => {
    const { key, pruned } = view.prompt;
    const state = phaseOf(view.prompt.state) === "held" ? "held" : view.prompt.state;
    const cause = causeOf(view);
    const needsSomeone =
      state === "held" || state === "queued" || state === "rejected" || state === "completed";
    if (cause === null || pruned || !needsSomeone) return;
    const group = groups.get(`${state} ${cause}`) ?? { state, cause, count: 0, blocked: 0, example: key };
    groups.set(`${state} ${cause}`, group);
    group.count++;
    if (state === "held") groupOfHeld.set(key, group);
  };
  for await (const view of views) {
    const { prompt, heldKey } = view;
    if (prompt.state === "queued" && heldKey !== null) behind.set(heldKey, (behind.get(heldKey) ?? 0) + 1);
    else add(view);
  }
  for (const [key, waiting] of behind) {
    if (!groupOfHeld.has(key)) add(await outbox.read(key));
    const group = groupOfHeld.get(key);
    if (group !== undefined) group.blocked += waiting;
  }
  return [...groups.values()].sort((a, b) => b.count - a.count);
}

export type Order = Resolution | "cancel";

/**
 * Gives the prompts after the order or, in a dry run, as they are. Named keys are checked first, so that one bad key
 * changes nothing. A filter takes only the prompts that the order can apply to.
 */
export async function* orderMany(
  outbox: Outbox,
  which: readonly string[] | Filter,
  order: Order,
  dryRun: boolean,
): AsyncGenerator<PromptView> {
  const isNamed = Array.isArray(which);
  const picked = isNamed ? null : await pick(outbox, which as Filter, order);
  const keys: string[] = [...(picked?.keys() ?? new Set(which as readonly string[]))];
  const decide: Decision = (current) => {
    const { prompt } = current;
    if (picked !== null && picked.get(prompt.key) !== standingOf(prompt, which as Filter, order))
      throw new AcpRetryError("wrong-state", `${prompt.key} has changed since it was picked`);
    return order === "cancel" ? cancel(current) : resolve(current, order);
  };
  if (isNamed) for (const key of keys) decide(await outbox.read(key), false);
  const apply = (key: string): Promise<PromptView | null> =>
    (dryRun ? outbox.read(key) : outbox.order(key, decide)).catch((error) => {
      // A worker or another user has moved it on since it was picked.
      if (!isNamed && hasCode(error, "wrong-state")) return null;
      throw error;
    });
  for (let at = 0; at < keys.length; at += ORDERS_AT_ONCE) {
    const views = await Promise.all(keys.slice(at, at + ORDERS_AT_ONCE).map(apply));
    yield* views.filter((view) => view !== null);
  }
}

/** What must not change between the pick and the order. A cancel that names no state or cause fits any open prompt. */
function standingOf(prompt: Prompt, { state, cause }: Filter, order: Order): string {
  const phase = phaseOf(prompt.state);
  if (order === "cancel" && state === undefined && cause === undefined)
    return phase === "final" ? phase : "open";
  const named = state === undefined || state === "held" ? phase : prompt.state;
  // A prompt that is held anew may have acted again, or have another cause.
  return order === "cancel" && cause === undefined ? named : `${named} ${prompt.attempts.length}`;
}

/** Gives the standing of each key. */
async function pick(outbox: Outbox, filter: Filter, order: Order): Promise<Map<string, string>> {
  const picked = new Map<string, string>();
  for await (const { prompt } of select(outbox, filter, false)) {
    const canCancel =
      !prompt.cancelRequested && (phaseOf(prompt.state) !== "final" || filter.state === "rejected");
    if (order === "cancel" ? canCancel : barTo(prompt, order) === null)
      picked.set(prompt.key, standingOf(prompt, filter, order));
  }
  return picked;
}
