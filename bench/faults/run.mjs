// Runs one fault schedule over each client, and prints what became of the prompts. See bench/README.md.
// Usage: npm run bench:faults [-- [--faults N] [--seed S] [--only NAME[,NAME]] [--acpx-faults N]]
//        npm run bench:faults -- --outage SECONDS [--prompts N] [--only NAME[,NAME]]
import "../../test/api/environment.mjs";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { obstacleToAcpx } from "./acpx.mjs";
import { ANSWERS, OUTAGE_ROWS, runOutage } from "./outage.mjs";
import { ROWS, runRow } from "./rows.mjs";
import { heldTable, outageTable, resultTable } from "./table.mjs";
import { breachesIn } from "./tally.mjs";

function refuse(message) {
  console.error(`bench:faults: ${message}`);
  process.exit(2);
}

function readArguments() {
  const options = {
    faults: { type: "string", default: "1000" },
    // acpx starts a process for each prompt, so it takes a prefix of the schedule.
    "acpx-faults": { type: "string", default: "40" },
    seed: { type: "string", default: "1" },
    outage: { type: "string" },
    prompts: { type: "string", default: "200" },
    only: { type: "string" },
  };
  try {
    const { values } = parseArgs({ options });
    const [faults, acpxFaults, seconds, prompts] = ["faults", "acpx-faults", "outage", "prompts"].map(
      (flag) =>
        /^[1-9]\d*$/.test(values[flag] ?? "1")
          ? Number(values[flag])
          : refuse(`--${flag} takes a whole number above 0.`),
    );
    const known = values.outage === undefined ? Object.keys(ROWS) : OUTAGE_ROWS;
    const names = [...new Set(values.only?.split(",") ?? known)];
    if (!names.every((name) => known.includes(name))) refuse(`--only takes one or more of: ${known}`);
    const outage = values.outage === undefined ? null : { seconds, prompts };
    return { faults, acpxFaults: Math.min(faults, acpxFaults), seed: values.seed, outage, names };
  } catch (error) {
    return refuse(error.message);
  }
}

const { faults, acpxFaults, seed, outage, names } = readArguments();
const folder = realpathSync(mkdtempSync(join(tmpdir(), "acp-faults-")));
const failures = [];

/** Gives the row with its result, or nothing if it could not be run to its end. */
async function measure(job, run) {
  const { name } = job;
  try {
    const result = await run(job);
    if (ROWS[name].ours) failures.push(...breachesIn(result.outcomes).map((line) => `${name}: ${line}`));
    return [{ ...ROWS[name], ...job, ...result }];
  } catch (error) {
    failures.push(`${name}: ${error.message}`);
    return [];
  }
}

async function compareUnderFaults() {
  const noAcpx = names.includes("acpx") ? obstacleToAcpx() : null;
  const results = [];
  for (const name of names.filter((name) => name !== "acpx" || noAcpx === null)) {
    const job = { name, seed, folder, faults: name === "acpx" ? acpxFaults : faults };
    const began = performance.now();
    results.push(...(await measure(job, async () => ({ outcomes: await runRow(job) }))));
    console.error(`${name}: ${job.faults} faults in ${Math.round((performance.now() - began) / 1000)} s`);
  }
  for (const size of [...new Set(results.map((result) => result.faults))].sort((a, b) => b - a)) {
    const reached = results.filter((result) => result.faults >= size);
    const what = size === faults ? `${size} faults` : `the first ${size} faults`;
    console.log(`Seed ${seed}, ${what}, ${size * 2} prompts:\n\n${resultTable(reached, size)}\n`);
  }
  const ours = results.filter((result) => result.ours);
  if (ours.length > 0) console.log(`${heldTable(ours, "kind")}\n\n${heldTable(ours, "stage")}`);
  if (noAcpx !== null) console.log(`\nSkipped acpx: ${noAcpx}`);
}

/** All at once, since our clients spend most of the time waiting. */
async function compareInOutage() {
  const jobs = ANSWERS.flatMap((answer) => names.map((name) => ({ ...outage, name, answer, folder })));
  const results = await Promise.all(jobs.map((job) => measure(job, runOutage)));
  console.log(
    `${outage.prompts} prompts, the model down for ${outage.seconds} s:\n\n${outageTable(results.flat())}`,
  );
}

await (outage === null ? compareUnderFaults() : compareInOutage());
if (failures.length === 0) rmSync(folder, { recursive: true });
else console.error(`\nFailed. The files are kept in ${folder}\n${failures.join("\n")}`);
process.exitCode = failures.length === 0 ? 0 : 1;
