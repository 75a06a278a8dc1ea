// The clients that are compared, and a run of one of them over the schedule.
import { join } from "node:path";
import { deliverWithAcpx } from "./acpx.mjs";
import { callApart } from "./apart.mjs";
import { scheduleOf } from "./schedule.mjs";
import { runShard, superviseScript } from "./shard.mjs";
import { outcomesOf } from "./tally.mjs";

/** Enough to hide the waits for backoff and replay. Each shard has one prompt in flight. */
const SHARDS = 10;

const sdk = (policy) => ({ run: (shard) => superviseScript(["clients/sdk.mjs", policy], shard) });
const ours = (variant) => ({
  ours: true,
  run: (shard) => superviseScript(["clients/outbox.mjs", variant], shard),
});

export const ROWS = {
  sdk: { title: "SDK, no retry", ...sdk("bare") },
  blind: { title: "SDK, blind retry", ...sdk("blind") },
  compare: { title: "SDK, load and compare", ...sdk("compare") },
  acpx: { title: "acpx `--prompt-retries 3`", run: deliverWithAcpx },
  default: { title: "acp-retry", ...ours("default") },
  claude: { title: "acp-retry, default, witnessed as Claude is", ...ours("claude") },
  gemini: { title: "acp-retry, default, witnessed as Gemini is", ...ours("gemini") },
  verify: { title: "acp-retry, `continue` and `verify`", ...ours("verify") },
  ledger: { title: "acp-retry, ledger", served: true, ...ours("ledger") },
};

/** The part of `runRow` that runs apart. */
export async function runPart({ name, seed, faults, folder, shard }) {
  const conversations = scheduleOf(seed, faults).filter((_, at) => at % SHARDS === shard);
  const place = join(folder, `${name}-${shard}`);
  await runShard(ROWS[name], place, conversations);
  return outcomesOf(place, conversations);
}

/** Gives what became of each prompt. */
export async function runRow(job) {
  const length = Math.min(SHARDS, scheduleOf(job.seed, job.faults).length);
  const parts = Array.from({ length }, (_, shard) => callApart("./rows.mjs", "runPart", { ...job, shard }));
  // All of them, so that none is still running when a failure is reported.
  await Promise.allSettled(parts);
  return (await Promise.all(parts)).flat();
}
