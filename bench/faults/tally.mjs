// What became of each prompt, read from the agent's files once every process has ended.
import { join } from "node:path";
import { booksIn } from "../../test/rig/books.mjs";
import { answerFor } from "./clients/work.mjs";

/** A prompt is in exactly one. Being held excuses nothing: once cleared, it too must have acted exactly once. */
function columnOf(effects, wasHeld) {
  if (effects === 0) return "lost";
  if (effects > 1) return "twice";
  return wasHeld ? "held" : "completed";
}

export function outcomesOf(folder, conversations) {
  const client = booksIn(folder);
  const held = new Set(client.lines("held"));
  const texts = new Map(client.lines("finished").map(({ key, text }) => [key, text]));
  return conversations.flatMap(({ name, prompts }) => {
    const agent = booksIn(join(folder, name));
    const [effects, faults] = [agent.lines("effects"), agent.lines("faults")];
    return prompts.map(({ key, index, fault }) => ({
      key,
      index,
      fault,
      struck: faults.includes(key),
      column: columnOf(effects.filter((effect) => effect === key).length, held.has(key)),
      answered: texts.get(key)?.includes(answerFor(key)) === true,
    }));
  });
}

export function tally(outcomes) {
  const count = (holds) => outcomes.filter(holds).length;
  const inColumn = (name) => count(({ column }) => column === name);
  return {
    faults: count(({ struck }) => struck),
    lost: inColumn("lost"),
    twice: inColumn("twice"),
    held: inColumn("held"),
    completed: inColumn("completed"),
    unanswered: count(({ column, answered }) => column === "completed" && !answered),
  };
}

/** The prompts that break the product's promises, or whose fault never struck, each as a line. */
export function breachesIn(outcomes) {
  return outcomes.flatMap(({ key, fault, struck, column }) => {
    const under = fault === null ? "no fault" : `${fault.kind} at "${fault.stage}"`;
    if (column === "lost") return `${key} was lost (${under})`;
    if (column === "twice") return `${key} acted twice (${under})`;
    return fault !== null && !struck ? `${key} never met its fault (${under})` : [];
  });
}
