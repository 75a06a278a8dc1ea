// The real agents. Each check runs once for each of them, so a new agent is a launcher and an entry here.
import { fileURLToPath } from "node:url";
import { gemini } from "./gemini.mjs";

const AGENTS = [gemini];

export function agentsMatching(filter = process.env.ACP_RETRY_TEST_AGENTS ?? "") {
  return AGENTS.filter(({ name }) => name.includes(filter));
}

/** The version is in the name, so that a new pin gets a new install. */
export function folderOf({ name, version }) {
  return fileURLToPath(new URL(`../../.agents/${name}-${version}`, import.meta.url));
}
