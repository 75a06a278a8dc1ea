import type { PromptView } from "../core/record.js";
import { type Cost, describeCost, withCost } from "../core/spending.js";

/** What the turns of one run have cost, against the option `maxCost`. Each currency is counted by itself. */
export class Budget {
  private spent: readonly Cost[] = [];
  /** By key, the cost that has been counted. Changes can be reported out of their order. */
  private readonly counted = new Map<string, number>();
  private hasWarnedOfSilence = false;

  constructor(
    private readonly most: number,
    private readonly warn: (message: string) => void,
  ) {}

  get isSpent(): boolean {
    return this.spent.some(({ amount }) => amount >= this.most);
  }

  note({ prompt: before }: PromptView, { prompt }: PromptView): void {
    const { key, cost } = prompt;
    if (cost === null) {
      if (prompt.settledBy === "agent" && prompt.state === "completed") this.warnOfSilence(key);
      return;
    }
    const more = cost.amount - (this.counted.get(key) ?? before.cost?.amount ?? 0);
    if (more <= 0) return;
    this.counted.set(key, cost.amount);
    const wasSpent = this.isSpent;
    this.spent = withCost(this.spent, { ...cost, amount: more });
    if (wasSpent || !this.isSpent) return;
    const total = this.spent.map(describeCost).join(" and ");
    this.warn(`this run has cost ${total}, which reaches the option maxCost, so it starts no more turns`);
  }

  private warnOfSilence(key: string): void {
    if (!this.hasWarnedOfSilence)
      this.warn(`the agent reported no cost for ${key}, and the option maxCost counts only what it reports`);
    this.hasWarnedOfSilence = true;
  }
}
