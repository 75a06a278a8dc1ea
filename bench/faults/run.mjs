// Runs one fault schedule over each client, and prints what became of the prompts. See docs/fault-benchmark.md.
// Usage: npm run bench:faults [-- [--faults N] [--seed S] [--only NAME[,NAME]] [--acpx-faults N]]
import "../../test/api/environment.mjs";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { obstacleToAcpx } from "./acpx.mjs";
import { ROWS, runRow } from "./rows.mjs";
import { heldTable, resultTable } from "./table.mjs";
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
    only: { type: "string", default: Object.keys(ROWS).join(",") },
  };
  try {
    const { values } = parseArgs({ options });
    const [faults, acpxFaults] = ["faults", "acpx-faults"].map((flag) =>
      /^[1-9]\d*$/.test(values[flag])
        ? Number(values[flag])
        : refuse(`--${flag} takes a whole number above 0.`),
    );
    const names = [...new Set(values.only.split(","))];
    if (!names.every((name) => Object.hasOwn(ROWS, name)))
      refuse(`--only takes one or more of: ${options.only.default}`);
    return { faults, acpxFaults: Math.min(faults, acpxFaults), seed: values.seed, names };
  } catch (error) {
    return refuse(error.message);
  }
}

const { faults, acpxFaults, seed, names } = readArguments();
const noAcpx = names.includes("acpx") ? obstacleToAcpx() : null;
const folder = realpathSync(mkdtempSync(join(tmpdir(), "acp-faults-")));
const results = [];
const failures = [];

for (const name of names.filter((name) => name !== "acpx" || noAcpx === null)) {
  const job = { name, seed, folder, faults: name === "acpx" ? acpxFaults : faults };
  const began = performance.now();
  try {
    const outcomes = await runRow(job);
    results.push({ ...ROWS[name], ...job, outcomes });
    if (ROWS[name].ours) failures.push(...breachesIn(outcomes).map((line) => `${name}: ${line}`));
  } catch (error) {
    failures.push(`${name}: ${error.message}`);
  }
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

if (failures.length === 0) rmSync(folder, { recursive: true });
else console.error(`\nFailed. The files are kept in ${folder}\n${failures.join("\n")}`);
process.exitCode = failures.length === 0 ? 0 : 1;
