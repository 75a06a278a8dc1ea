// What a prompt has used and cost, as far as its agent tells.
import { withConversation, withPrompt } from "./change.js";
import type { Attempt, Change } from "./model.js";

export interface Cost {
  readonly amount: number;
  /** An ISO 4217 code such as "USD", or the agent's own unit. */
  readonly currency: string;
}

/** In tokens. */
export interface Usage {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly totalTokens: number;
  readonly thoughtTokens?: number;
  readonly cachedReadTokens?: number;
  readonly cachedWriteTokens?: number;
}

/** ACP reports a session's running total, so a prompt is charged what that has grown by. */
export function charge(change: Change, total: Cost, mayBeReplayed: boolean): Change {
  const { prompt, conversation } = change;
  const { sessionId } = prompt.attempts.at(-1) as Attempt;
  const { currency } = total;
  const known = conversation.spent;
  const before = known?.sessionId === sessionId && known.currency === currency ? known.amount : 0;
  // Claude's agent reports a total of zero after a failure, and then goes on from the true one.
  if (total.amount < before && (mayBeReplayed || total.amount === 0)) return change;
  // A total that has fallen comes from an agent that counts anew, as some do after a restart.
  const more = total.amount < before ? total.amount : total.amount - before;
  const counted = withConversation(change, { spent: { ...total, sessionId } });
  if (prompt.cost !== null && prompt.cost.currency !== currency) return counted;
  return withPrompt(counted, { cost: { amount: rounded((prompt.cost?.amount ?? 0) + more), currency } });
}

/** Drops the noise of binary fractions, so that 0.3 less 0.1 is 0.2. */
export function rounded(amount: number): number {
  return Number(amount.toFixed(10));
}

/** `costs` has one amount for each currency, and so has the result. */
export function withCost(costs: readonly Cost[], more: Cost | null): readonly Cost[] {
  if (more === null) return costs;
  const { currency } = more;
  const amount = rounded(more.amount + (costs.find((cost) => cost.currency === currency)?.amount ?? 0));
  return [...costs.filter((cost) => cost.currency !== currency), { amount, currency }];
}

export function withUsage(sum: Usage | null, more: Usage | null | undefined): Usage | null {
  if (!sum || !more) return sum ?? more ?? null;
  const both = { ...sum, ...more };
  for (const name of Object.keys(both) as (keyof Usage)[]) both[name] = (sum[name] ?? 0) + (more[name] ?? 0);
  return both;
}

export function describeCost({ amount, currency }: Cost): string {
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: amount < 1 ? 4 : 2 };
  return `${amount.toLocaleString("en", digits)} ${currency}`;
}
