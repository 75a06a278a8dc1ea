// A shard's prompts, and the notes by which a client that was killed finds its place again.
import { booksIn } from "../../../test/rig/books.mjs";

export const promptFor = (key) => `Please refund the customer for ${key}`;
export const answerFor = (key) => `Refunded ${key}`;

export function workIn(folder) {
  const books = booksIn(folder);
  const { prompts, ...setting } = JSON.parse(books.text("work.json"));
  const finished = new Set(books.lines("finished").map(({ key }) => key));
  return {
    ...setting,
    books,
    todo: prompts.filter(({ key }) => !finished.has(key)),
    /** `text` is as much of the agent's answer as the client has. */
    finish: (key, text) => books.add("finished", { key, text }),
  };
}
