// Installs the agents, acpx, and the Node that some of them need, and says where they are.
// A version is in each folder's name, so that a new pin gets a new install.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const INSTALLS = fileURLToPath(new URL("../../.agents", import.meta.url));

/** A client, pinned like the agents in catalog.mjs. */
export const acpx = { name: "acpx", package: "acpx", version: "0.19.1", node: 22 };

export const folderOf = ({ name, version }) => join(INSTALLS, `${name}-${version}`);

/** The folder of a Node for this agent, or null if the running one will do. */
export function nodeFolderOf({ node = 0 }) {
  return Number.parseInt(process.versions.node, 10) >= node ? null : join(INSTALLS, `node-${node}`);
}

/** The folders that the agent's PATH starts with: its program's, then its Node's. */
export function programFoldersOf(agent) {
  const node = nodeFolderOf(agent);
  return [
    join(folderOf(agent), "node_modules", agent.bin ?? ".bin"),
    node === null ? dirname(process.execPath) : join(node, "bin"),
  ];
}

/** Does nothing if it is there. Otherwise it needs the network, so call it outside the namespace. */
export function install(pin) {
  installNode(pin);
  const folder = folderOf(pin);
  if (existsSync(folder)) return;
  // Renamed last, so that an install cut short is not taken for a whole one.
  const partial = `${folder}.partial`;
  rmSync(partial, { recursive: true, force: true });
  mkdirSync(partial, { recursive: true });
  // No install scripts: they would run the agent's code outside the namespace, with the user's HOME.
  const flags = ["--prefix", partial, "--ignore-scripts", "--no-audit", "--no-fund"];
  runInstaller("npm", ["install", ...flags], `${pin.package}@${pin.version}`);
  renameSync(partial, folder);
}

function installNode(pin) {
  const folder = nodeFolderOf(pin);
  if (folder === null) return;
  // A conda environment has its own path written into it, so it is marked as whole rather than renamed.
  const mark = join(folder, ".installed");
  if (existsSync(mark)) return;
  if (spawnSync("micromamba", ["--version"]).error) {
    throw new Error(
      `${pin.name} needs Node ${pin.node}, and this is Node ${process.versions.node}. Run this with ` +
        `Node ${pin.node} or later, or put micromamba on the PATH to have it installed from conda-forge.`,
    );
  }
  rmSync(folder, { recursive: true, force: true });
  const flags = ["-y", "-q", "-p", folder, "-c", "conda-forge", "--override-channels"];
  runInstaller("micromamba", ["create", ...flags], `nodejs=${pin.node}`);
  writeFileSync(mark, "");
}

function runInstaller(command, args, spec) {
  console.error(`Installing ${spec} under ${INSTALLS}`);
  // All to stderr, so that a caller's stdout stays its own.
  const { status, error } = spawnSync(command, [...args, spec], { stdio: ["ignore", 2, 2] });
  if (error) throw new Error(`cannot run ${command}: ${error.message}`);
  if (status !== 0) throw new Error(`could not install ${spec}. This step needs the network.`);
}
