import { failureOf, type PromptView } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";
import type { Outbox } from "../delivery/outbox.js";
import { commandFor, explain, explainObstacle } from "./explain.js";
import { count } from "./terminal.js";

/** More would scroll the first ones off the screen. `status --state` lists the rest. */
const EXPLAINED = 20;

/** Gathers the prompts that need someone. Those that share an obstacle are told as one. */
export class Attention {
  private readonly own = new Set<string>();
  private readonly behind = new Map<string, number>();
  private readonly obstacles = new Map<string, { failure: Failure; first: string; prompts: number }>();

  add(view: PromptView): void {
    const { prompt, heldKey } = view;
    const failure = failureOf(view);
    if (phaseOf(prompt.state) === "held" || (prompt.state === "rejected" && !prompt.pruned)) {
      this.own.add(prompt.key);
    } else if (prompt.state === "queued" && heldKey !== null) {
      this.behind.set(heldKey, (this.behind.get(heldKey) ?? 0) + 1);
    } else if (prompt.state === "queued" && failure !== null) {
      const known = this.obstacles.get(failure.detail) ?? { failure, first: prompt.key, prompts: 0 };
      this.obstacles.set(failure.detail, { ...known, prompts: known.prompts + 1 });
    }
  }

  async paragraphs(outbox: Outbox, db: string): Promise<string[]> {
    const keys = [...new Set([...this.own, ...this.behind.keys()])];
    const told: string[] = [];
    for (const key of keys.slice(0, EXPLAINED)) {
      const view = await outbox.get(key);
      const text = view && (await explain(view, outbox, db));
      const waiting = this.behind.get(key);
      if (text)
        told.push(waiting ? text.replace("\n", `\n  It blocks ${count(waiting, "prompt")}.\n`) : text);
    }
    if (keys.length > EXPLAINED) {
      told.push(
        `${keys.length - EXPLAINED} more need someone. Next: ${commandFor("show", keys[EXPLAINED] as string, db)}`,
      );
    }
    for (const { failure, first, prompts } of this.obstacles.values()) {
      const current = prompts === 1 ? `${first} is` : `${first} and ${prompts - 1} more are`;
      told.push(explainObstacle(`${current} still queued (${failure.cause})`, failure));
    }
    return told;
  }
}
