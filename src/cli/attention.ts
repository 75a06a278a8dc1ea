// Tells what needs someone: a paragraph for each cause, with a count, an example and one command for them all.
import { type Filter, type Group, groupsOf, select } from "../api/selection.js";
import { shellWord } from "../base/shell-word.js";
import type { PromptView } from "../core/record.js";
import type { Outbox } from "../delivery/outbox.js";
import { commandFor, describeTrouble, explain, resolutionsFor } from "./explain.js";
import { count, indent } from "./terminal.js";

/**
 * `filter` is the one that picked the views, or null if they were picked by key. The commands repeat it, so that they
 * touch no more than was counted.
 */
export async function describeGroups(
  outbox: Outbox,
  views: AsyncIterable<PromptView>,
  db: string,
  filter: Filter | null,
): Promise<string[]> {
  const paragraphs: string[] = [];
  for (const group of await groupsOf(outbox, views)) {
    const view = await outbox.read(group.example);
    const text = await (group.count === 1
      ? explain(view, outbox, db)
      : describeMany(group, view, outbox, db, filter));
    const blocks = `\n  ${group.count === 1 ? "It blocks" : "They block"} ${count(group.blocked, "prompt")}.\n`;
    if (text !== null) paragraphs.push(group.blocked > 0 ? text.replace("\n", blocks) : text);
  }
  return paragraphs;
}

async function describeMany(
  { state, cause, count: prompts }: Group,
  view: PromptView,
  outbox: Outbox,
  db: string,
  filter: Filter | null,
): Promise<string | null> {
  const { since, conversation } = filter ?? {};
  const example = await describeTrouble(view, outbox);
  if (example === null) return null;
  const filters = Object.entries({ state, cause, since, conversation })
    .flatMap(([name, value]) => (value === undefined ? [] : `--${name} ${shellWord(String(value))}`))
    .join(" ");
  const choices = resolutionsFor(view);
  const others = filter === null && choices !== "" ? (await countOf(outbox, { state, cause })) - prompts : 0;
  const which = others > 0 ? "KEY…" : `--all ${filters}`;
  const lines = [
    `For example, ${example}`,
    others > 0 && `The outbox also has ${count(others, "other prompt")} like these, from outside this run.`,
    `To list them${others > 0 ? " all" : ""}: ${commandFor("status", null, db, filters)}`,
    choices !== "" && `Next: ${commandFor("resolve", null, db, `${which} ${choices}`)}`,
  ];
  const head = `${prompts} prompts are ${state === "queued" ? "still queued" : state} (${cause}).`;
  return `${head}\n${indent(lines.filter(Boolean).join("\n"))}`;
}

async function countOf(outbox: Outbox, filter: Filter): Promise<number> {
  let found = 0;
  for await (const { prompt } of select(outbox, { ...filter, only: "not-done" }, false))
    if (!prompt.pruned) found++;
  return found;
}
