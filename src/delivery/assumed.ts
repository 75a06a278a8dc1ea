import type { Assumption } from "../core/assumptions.js";
import type { Context } from "./context.js";

/** What the user has stated about the agent, less what it has been seen to break. */
export async function assumptionsInForce({ policy, records }: Context): Promise<Set<Assumption>> {
  const refuted = policy.assume.length === 0 ? [] : await records.refuted();
  return new Set(policy.assume.filter((assumption) => !refuted.includes(assumption)));
}

export async function withdraw(context: Context, assumption: Assumption, why: string): Promise<void> {
  if (!(await assumptionsInForce(context)).has(assumption)) return;
  await context.records.refute(assumption);
  context.warn(`the assumption ${assumption} is withdrawn for good: ${why}`);
}

export async function warnOfWithdrawn(context: Context): Promise<void> {
  const inForce = await assumptionsInForce(context);
  for (const assumption of context.policy.assume) {
    if (!inForce.has(assumption))
      context.warn(`${assumption} is not assumed: this agent was seen to break it`);
  }
}
