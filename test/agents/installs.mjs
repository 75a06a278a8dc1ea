// Where the agents, and the Node that some of them need, are installed.
// A version is in each folder's name, so that a new pin gets a new install.
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const INSTALLS = fileURLToPath(new URL("../../.agents", import.meta.url));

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
