// Installs the real agents, then runs test/agents/*.check.ts where they can reach nothing but loopback.
// Usage: npm run test:agents [-- [NAME] [--quick] [--repeats N] [--kills N] [--only CHECK]]
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { agentsMatching } from "../test/agents/catalog.mjs";
import { acpx, install } from "../test/agents/installs.mjs";
import { isolated, obstacleToIsolation } from "../test/agents/isolation.mjs";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const CHECKS = "test/agents";

function fail(message, code = 1) {
  console.error(`test:agents: ${message}`);
  process.exit(code);
}

function succeeds([command, ...args], env = {}) {
  const { status, error } = spawnSync(command, args, {
    cwd: ROOT,
    stdio: "inherit",
    env: { ...process.env, ...env },
  });
  if (error) fail(`cannot run ${command}: ${error.message}`);
  return status === 0;
}

function readArguments() {
  const options = {
    quick: { type: "boolean", default: false },
    repeats: { type: "string", default: "1" },
    kills: { type: "string", default: "3" },
    only: { type: "string", default: "" },
  };
  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return fail(error.message, 2);
  }
}

const { values, positionals } = readArguments();
const { quick, repeats, kills, only } = values;
const [filter = "", ...extra] = positionals;
if (!/^[1-9]\d*$/.test(repeats)) fail("--repeats takes a whole number above 0.", 2);
if (!/^[1-9]\d*$/.test(kills)) fail("--kills takes a whole number above 0.", 2);
const allChecks = readdirSync(join(ROOT, CHECKS)).filter((name) => name.endsWith(".check.ts"));
const checks = allChecks.filter((name) => name.startsWith(only));
if (checks.length === 0) fail(`--only takes the start of one of: ${allChecks.join(", ")}`, 2);
const agents = agentsMatching(filter, quick);
if (agents.length === 0 || extra.length > 0) {
  const names = agentsMatching("", quick).map(({ name }) => name);
  fail(`expected at most one name, or part of one, from: ${names.join(", ")}`, 2);
}
const obstacle = obstacleToIsolation();
if (obstacle !== null) fail(`the agents run only in a loopback-only network namespace, and ${obstacle}`);

const needsAcpx = !quick && checks.includes("acpx.check.ts") && agents.some(({ name }) => name === "gemini");
try {
  for (const pin of needsAcpx ? [...agents, acpx] : agents) install(pin);
} catch (error) {
  fail(error.message);
}
if (!succeeds([process.execPath, "scripts/build.mjs"])) fail("the build failed.");

// One at a time: a starting agent keeps a core busy for seconds.
const runner = [
  process.execPath,
  "--import",
  "tsx",
  "--test",
  "--test-concurrency=1",
  "--test-reporter=spec",
];
const command = isolated([...runner, ...checks.map((name) => join(CHECKS, name))]);
const env = {
  // `check` starts an agent six times in one command, which on a busy machine outlasts the rig's patience.
  TEST_PATIENCE_MS: process.env.TEST_PATIENCE_MS ?? "300000",
  ACP_RETRY_TEST_AGENTS: filter,
  ACP_RETRY_TEST_QUICK: quick ? "1" : "0",
  ACP_RETRY_TEST_REPEATS: repeats,
  ACP_RETRY_TEST_KILLS: kills,
};
process.exitCode = succeeds(command, env) ? 0 : 1;
