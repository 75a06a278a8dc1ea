// What a scripted agent and its test share: the script, and the files in which the agent keeps its own count.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const STEPS = [
  "save",
  "ask",
  "act",
  "action",
  "result",
  "say",
  "crash",
  "error",
  "refuse",
  "hang",
] as const;

export type Step = (typeof STEPS)[number];

export const USUAL_TURN: readonly Step[] = ["save", "act", "say"];
/** For an agent whose script has the step `action`, and which so reports its actions. */
export const WITNESSED_TURN: readonly Step[] = ["save", "action", "result", "say"];

export function note(folder: string, file: string, value: unknown): void {
  appendFileSync(join(folder, file), `${JSON.stringify(value)}\n`);
}

export function notes<T = string>(folder: string, file: string): T[] {
  const path = join(folder, file);
  const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line));
}
