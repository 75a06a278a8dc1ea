import type { Assumption } from "../core/assumptions.js";
import type { Context } from "./job.js";

/** What the user has stated about the agent, less what it has been seen to break. */
export async function standingAssumptions({ policy, store }: Context): Promise<Set<Assumption>> {
  const refuted = policy.assume.length === 0 ? [] : await store.refuted();
  return new Set(policy.assume.filter((assumption) => !refuted.includes(assumption)));
}

export async function withdraw(context: Context, assumption: Assumption, why: string): Promise<void> {
  if (!(await standingAssumptions(context)).has(assumption)) return;
  await context.store.refute(assumption);
  context.warn(`the assumption ${assumption} is withdrawn for good: ${why}`);
}

export async function warnOfWithdrawn(context: Context): Promise<void> {
  const standing = await standingAssumptions(context);
  for (const assumption of context.policy.assume) {
    if (!standing.has(assumption))
      context.warn(`${assumption} is not assumed: this agent was seen to break it`);
  }
}
