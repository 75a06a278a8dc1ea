import type { RunningCommand } from "../core/process-state.js";

export interface Leftovers {
  readonly own: RunningCommand[];
  readonly doubtful: RunningCommand[];
}

/**
 * Sorts the commands that started during a turn. Processes do not say which turn started them, so one that is younger
 * than another open turn with tools is doubtful. `otherStarts` are the starts of those turns.
 */
export async function sortLeftovers(
  commands: RunningCommand[],
  otherStarts: readonly number[],
  commandsSince: (since: number) => Promise<RunningCommand[]>,
): Promise<Leftovers> {
  if (commands.length === 0 || otherStarts.length === 0) return { own: commands, doubtful: [] };
  const younger = new Set((await commandsSince(Math.min(...otherStarts))).map(({ pid }) => pid));
  return {
    own: commands.filter(({ pid }) => !younger.has(pid)),
    doubtful: commands.filter(({ pid }) => younger.has(pid)),
  };
}
