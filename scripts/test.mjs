// Runs the tests: all of them, or the files that are named.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";

const all = readdirSync("test", { recursive: true })
  .filter((name) => name.endsWith(".test.ts"))
  .map((name) => `test/${name}`);
const named = process.argv.slice(2);
// Node 20 parses these certificates at every start. The tests start thousands of processes, and reach only loopback.
const { NODE_EXTRA_CA_CERTS: _, ...env } = process.env;
const runner = [
  "--import",
  "tsx",
  "--import",
  "./test/api/environment.mjs",
  "--test",
  "--test-concurrency=4",
  "--test-reporter=spec",
];
const { status } = spawnSync(process.execPath, [...runner, ...(named.length > 0 ? named : all)], {
  env,
  stdio: "inherit",
});
process.exitCode = status ?? 1;
