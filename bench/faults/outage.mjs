// A batch in the midst of which the agent's model is down for a time, and fails every prompt before it acts.
import { join } from "node:path";
import { booksIn } from "../../test/rig/books.mjs";
import { callApart } from "./apart.mjs";
import { ROWS } from "./rows.mjs";
import { runShard } from "./shard.mjs";
import { outcomesOf } from "./tally.mjs";

/** How the agent fails a prompt: with a plain -32603, or with one that says that it is safe to resend. */
export const ANSWERS = ["bare errors", "safe refusals"];
export const OUTAGE_ROWS = ["sdk", "blind", "compare", "default", "gemini"];
/** The model goes down when this share of the batch is done. */
const SHARE_BEFORE = 0.1;

function batchOf(prompts, seconds, answer) {
  const keyOf = (index) => `order-${index}`;
  const outage = { beginsAt: keyOf(Math.floor(prompts * SHARE_BEFORE)), ms: seconds * 1_000, answer };
  return Array.from({ length: prompts }, (_, index) => ({
    name: `c${index}`,
    asks: true,
    outage,
    prompts: [{ key: keyOf(index), index, fault: null }],
  }));
}

/** The part of `runOutage` that runs apart. */
export async function runBatch({ name, answer, prompts, seconds, folder }) {
  const conversations = batchOf(prompts, seconds, answer);
  const place = join(folder, `${name}-${ANSWERS.indexOf(answer)}`);
  await runShard({ ...ROWS[name], isBatch: true }, place, conversations);
  return { outcomes: outcomesOf(place, conversations), sends: booksIn(place).lines("outage").length };
}

/** Gives what became of each prompt, and how many sends the outage failed. */
export function runOutage(job) {
  return callApart("./outage.mjs", "runBatch", job);
}
