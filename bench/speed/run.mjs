// Usage: npm run bench [-- [PART...] [--rounds N] [--scale FRACTION]]
import { parseArgs } from "node:util";
import * as growth from "./growth.mjs";
import { acpx } from "./peers.mjs";
import { postgres } from "./postgres.mjs";
import * as recovery from "./recovery.mjs";
import * as turns from "./turns.mjs";

const PARTS = { ...turns, ...growth, ...recovery, postgres, acpx };
const options = { rounds: { type: "string", default: "5" }, scale: { type: "string", default: "1" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const [rounds, scale] = [Number(values.rounds), Number(values.scale)];
if (!positionals.every((name) => Object.hasOwn(PARTS, name)) || !(rounds >= 1 && scale > 0)) {
  console.error(
    `Usage: npm run bench -- [${Object.keys(PARTS).join("|")}]... [--rounds N] [--scale FRACTION]`,
  );
  process.exit(2);
}

const FIGURES = {
  seconds: (value) => `${value.toFixed(2)} s`,
  megabytes: (value) => `${value.toFixed(0)} MB`,
  count: (value) => value.toFixed(0),
};

function describe({ what, ours, other, ratio, atLeast, atMost, unit = "seconds" }) {
  const figure = (side) => FIGURES[unit](side[unit]);
  const bound = atLeast ? `at least ${atLeast}` : atMost ? `at most ${atMost}` : null;
  const target = bound
    ? `${bound}: ${(atLeast ? ratio >= atLeast : ratio <= atMost) ? "met" : "missed"}`
    : "none";
  return `| ${what} | ${figure(ours)} | ${figure(other)} | ${ratio.toFixed(2)} | ${target} |`;
}

console.log("| Measure | This | Against | Ratio | Target |\n| --- | --- | --- | --- | --- |");
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) {
  const rows = await PARTS[name]({ rounds, size: (full) => Math.ceil(full * scale) });
  for (const row of rows) console.log(describe(row));
}
