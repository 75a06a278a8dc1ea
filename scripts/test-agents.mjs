// Installs the real agents, then runs test/agents/*.check.ts where they can reach nothing but loopback.
// Usage: npm run test:agents [-- NAME]
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { agentsMatching } from "../test/agents/catalog.mjs";
import { folderOf, nodeFolderOf } from "../test/agents/installs.mjs";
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

function installNode(agent) {
  const folder = nodeFolderOf(agent);
  if (folder === null) return;
  // A conda environment has its own path written into it, so it is marked as whole rather than renamed.
  const mark = join(folder, ".installed");
  if (existsSync(mark)) return;
  if (spawnSync("micromamba", ["--version"]).error) {
    fail(
      `${agent.name} needs Node ${agent.node}, and this is Node ${process.versions.node}. Run this with ` +
        `Node ${agent.node} or later, or put micromamba on the PATH to have it installed from conda-forge.`,
    );
  }
  const spec = `nodejs=${agent.node}`;
  console.error(`Installing ${spec} into ${folder}`);
  rmSync(folder, { recursive: true, force: true });
  if (
    !succeeds(["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "--override-channels", spec])
  )
    fail(`could not install ${spec}. This step needs the network.`);
  writeFileSync(mark, "");
}

function install(agent) {
  const folder = folderOf(agent);
  if (existsSync(folder)) return;
  const spec = `${agent.package}@${agent.version}`;
  console.error(`Installing ${spec} into ${folder}`);
  // Renamed last, so that an install cut short is not taken for a whole one.
  const partial = `${folder}.partial`;
  rmSync(partial, { recursive: true, force: true });
  mkdirSync(partial, { recursive: true });
  // No install scripts: they would run the agent's code outside the namespace, with the user's HOME.
  const flags = ["--prefix", partial, "--ignore-scripts", "--no-audit", "--no-fund"];
  if (!succeeds(["npm", "install", ...flags, spec]))
    fail(`could not install ${spec}. This step needs the network.`);
  renameSync(partial, folder);
}

const [filter = "", ...extra] = process.argv.slice(2);
const agents = agentsMatching(filter);
if (agents.length === 0 || extra.length > 0) {
  const names = agentsMatching("").map(({ name }) => name);
  fail(`expected at most one name, or part of one, from: ${names.join(", ")}`, 2);
}
const obstacle = obstacleToIsolation();
if (obstacle !== null) fail(`the agents run only in a loopback-only network namespace, and ${obstacle}`);

for (const agent of agents) {
  installNode(agent);
  install(agent);
}
if (!succeeds([process.execPath, "scripts/build.mjs"])) fail("the build failed.");

const checks = readdirSync(join(ROOT, CHECKS)).filter((name) => name.endsWith(".check.ts"));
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
process.exitCode = succeeds(command, { ACP_RETRY_TEST_AGENTS: filter }) ? 0 : 1;
