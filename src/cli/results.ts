import type { Block } from "../core/model.js";
import type { PromptRecord } from "../core/record.js";
import { type Cost, describeCost, type Usage } from "../core/spending.js";
import { phaseOf, STATE_NAMES, type State } from "../core/states.js";
import type { GlobalFlags } from "./flags.js";
import { colorsFor, indent, print, printJson } from "./terminal.js";

/** One prompt on stdout. `quiet` prints only the answers of those that completed. A sheet is printed at the end. */
export function printResult(record: PromptRecord, format: GlobalFlags["format"]): void {
  const text = record.text?.trimEnd();
  if (format === "json") {
    printJson(record);
  } else if (format === "text") {
    printHeadline(record);
    if (text) print(indent(text));
  } else if (format === "quiet" && record.state === "completed" && text) {
    print(text);
  }
}

export function printHeadline(record: PromptRecord): void {
  const { green, yellow, red, bold } = colorsFor(process.stdout);
  const { key, state, cause, blockedBy, denied } = record;
  const held = phaseOf(state) === "held";
  const notes = [
    held && "held",
    record.approvals !== undefined && "waiting for approval",
    blockedBy === null ? cause : `behind ${blockedBy}`,
    denied > 0 && `${denied} denied`,
  ].filter(Boolean);
  const paint = state === "completed" ? green : held ? yellow : state === "rejected" ? red : bold;
  print(`${key}: ${state}${notes.length === 0 ? "" : ` (${notes.join(", ")})`}`, paint);
}

export function describeCounts(counts: Partial<Record<State, number>>): string {
  const order = ["completed", ...STATE_NAMES.filter((state) => state !== "completed")] as State[];
  return order.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(", ");
}

/** Empty if the agent has told of neither. */
export function describeSpending(costs: readonly Cost[], usage: Usage | null): string {
  const tokens = usage === null ? [] : [`${usage.totalTokens.toLocaleString("en")} tokens`];
  return [...costs.map(describeCost), ...tokens].join(", ");
}

export function textOf(content: readonly Block[]): string {
  return content.map((block) => (block.type === "text" ? block.text : `[${block.type}]`)).join("\n");
}
