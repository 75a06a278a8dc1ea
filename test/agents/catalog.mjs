// The real agents. Each check runs once for each of them, so a new agent is a launcher and an entry here.
import { claude } from "./claude.mjs";
import { codex } from "./codex.mjs";
import { gemini } from "./gemini.mjs";
import { opencode } from "./opencode.mjs";

/**
 * An entry has its pin (`name`, `package`, `version`), and:
 * - `node`: the oldest major version of Node to run it on, if it needs more than we do.
 * - `bin`: the folder of its program under node_modules, if that is not `.bin`.
 * - `protocols`: the versions of ACP that it speaks.
 * - `api`: its model's wire format.
 * - `tries`: how many 429s or 500s in a row make it give up a turn, as it is set up here.
 * - `stopsAtDenial`: a denial ends its turn, and no setting changes that.
 * - `prepare({ home, modelUrl, asks })`: fills the scratch HOME. With `asks` it asks before a command, and
 *   otherwise has its default settings. Gives the command line, and what to add to an empty environment.
 */
const AGENTS = [gemini, opencode, codex, claude];

/** It installs in seconds, and needs no newer Node. */
const QUICK_AGENTS = [gemini];
const QUICK = process.env.ACP_RETRY_TEST_QUICK === "1";

/** How often each kill is made. */
export const REPEATS = Number(process.env.ACP_RETRY_TEST_REPEATS ?? 1);
/** The options of a check that a quick run leaves out. */
export const slow = { skip: QUICK };

export function agentsMatching(filter = process.env.ACP_RETRY_TEST_AGENTS ?? "", quick = QUICK) {
  return (quick ? QUICK_AGENTS : AGENTS).filter(({ name }) => name.includes(filter));
}
