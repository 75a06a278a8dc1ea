// The simulation's command. CONTRIBUTING.md tells how to use it.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { EXPECTED, playBatch, sum } from "./batch.mjs";
import { BUGS } from "./bugs.mjs";
import { playSchedule } from "./schedule.mjs";

const USAGE = `Usage: run.mjs --seeds N [--from S] [--part N] [--bug NAME] [--focus JSON]
       run.mjs --replay SEED [--bug NAME] [--focus JSON]
       run.mjs --sum FILE`;

const names = ["seeds", "from", "part", "replay", "bug", "focus", "sum"];
const { values } = parseArgs({
  options: Object.fromEntries(names.map((name) => [name, { type: "string" }])),
});

function refuse(message) {
  console.error(`${message}\n${USAGE}`);
  process.exit(2);
}

function numberOf(name, otherwise, least) {
  const number = Number(values[name] ?? otherwise);
  return Number.isInteger(number) && number >= least
    ? number
    : refuse(`--${name} needs a whole number from ${least}`);
}

function chosenBug() {
  const bug = BUGS.find(({ name }) => name === values.bug);
  if (values.bug !== undefined && !bug) refuse(`The bugs are: ${BUGS.map(({ name }) => name).join(", ")}`);
  return bug;
}

async function replay(seed, focus) {
  const trace = [];
  const violation = await playSchedule(seed, { trace, focus, bug: chosenBug() });
  console.log(trace.join("\n"));
  return violation === null;
}

/** Prints a line for each part as it ends, so a run that is stopped can go on from the next seed. */
async function search(from, seeds, part, focus) {
  const bug = chosenBug();
  // Every abort makes an error with a stack, which is slow. A replay has the stacks.
  Error.stackTraceLimit = 0;
  let isClean = true;
  for (let done = 0; done < seeds; done += part) {
    const result = await playBatch(from + done, Math.min(part, seeds - done), { focus, bug });
    console.log(JSON.stringify(result));
    for (const { seed, check, detail } of result.violations)
      console.error(`seed ${seed}: ${check}: ${detail}`);
    isClean &&= result.violations.length === 0;
  }
  return isClean;
}

function addUp(file) {
  const lines = readFileSync(file, "utf8").split("\n");
  const parts = lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  let next = 0;
  for (const { from, schedules } of parts.sort((a, b) => a.from - b.from)) {
    if (from < next) refuse(`${file} has the seed ${from} twice`);
    next = from + schedules;
  }
  const total = sum(parts);
  const missing = EXPECTED.filter((name) => !total.counts[name]);
  console.log(JSON.stringify({ next, missing, ...total }, null, 2));
  return total.violations.length === 0 && missing.length === 0;
}

async function main() {
  const focus = values.focus === undefined ? undefined : JSON.parse(values.focus);
  if (values.sum !== undefined) return addUp(values.sum);
  if (values.replay !== undefined) return replay(numberOf("replay", null, 0), focus);
  return search(numberOf("from", 0, 0), numberOf("seeds", 0, 1), numberOf("part", 10_000, 1), focus);
}

process.exitCode = (await main()) ? 0 : 1;
