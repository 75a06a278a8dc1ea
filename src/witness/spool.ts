// The private folder of one start of an agent: the scripts that it runs, their questions, and what keepers record.
//
// It is in the user's state folder, and has its own copy of the scripts. An agent's sandbox can write to the
// temporary folder and to the project, and must not be able to change a hook that runs outside the sandbox.
import * as fs from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { AgentName, Keepers, Kit } from "../agents/profile.js";
import { quoted } from "../agents/tool-uses.js";
import { ownHost } from "../process/host.js";

/** How much of the end of an action's output is kept. */
export const OUTPUT_BYTES = 2000;
/** How long a script waits for an answer. A person may be deciding. */
const PATIENCE_SECONDS = 7 * 24 * 3600;
/** A spool that no run came back for is removed after this time. */
const KEPT_MS = 14 * 24 * 3600 * 1000;

const SCRIPTS = fileURLToPath(new URL("./scripts", import.meta.url));
/** Not looked up on the PATH, which can have a folder of the project in it. */
const BASHES = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];

/** Its settings.json, which the scripts in JavaScript and a later run read. */
export interface SpoolSettings {
  readonly agent: AgentName;
  readonly host: string;
  readonly bell: string;
  readonly outputBytes: number;
  readonly patienceSeconds: number;
}

export function spoolFor(processTag: string): string {
  const { XDG_STATE_HOME: given = "" } = process.env;
  const state = isAbsolute(given) ? given : join(homedir(), ".local", "state");
  return join(state, "acp-retry", "spool", basename(processTag));
}

export function bellOf(spool: string): string {
  return process.platform === "win32" ? `\\\\.\\pipe\\acp-retry-${basename(spool)}` : join(spool, "bell");
}

export function createSpool(spool: string, agent: AgentName): Kit {
  for (const folder of ["bin", "questions", "calls"])
    fs.mkdirSync(join(spool, folder), { recursive: true, mode: 0o700 });
  removeOldSpools(dirname(spool));

  function file(path: string, text: string): string {
    const target = join(spool, path);
    fs.mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    fs.writeFileSync(target, text, { mode: 0o700 });
    return target;
  }
  const copy = (name: string): string => file(join("bin", name), source(name));
  const settings: SpoolSettings = {
    agent,
    host: ownHost(),
    bell: bellOf(spool),
    outputBytes: OUTPUT_BYTES,
    patienceSeconds: PATIENCE_SECONDS,
  };
  file("settings.json", JSON.stringify(settings));
  copy("ask.mjs");
  const common = {
    hookTimeoutSeconds: PATIENCE_SECONDS + 60,
    pluginUrl: pathToFileURL(copy("opencode-plugin.mjs")).href,
  };
  const bash = process.platform === "win32" ? undefined : BASHES.find(fs.existsSync);
  if (bash === undefined) return { ...common, hook: [process.execPath, copy("hook.mjs")], keepers: null };

  // With -p, bash reads no start-up file of the user's.
  const script = (path: string, ...parts: string[]): string =>
    file(path, [`#!${bash} -p`, variablesFor(spool), ...parts].join("\n"));
  const front = (path: string, body: string): string =>
    script(path, source("ask.sh"), source("front.sh"), body);
  const hook = script("bin/hook", source("ask.sh"), source("hook.sh"));
  // This throws on a file system that runs no programs.
  fs.accessSync(hook, fs.constants.X_OK);
  script("bin/keeper", source("keeper.sh"));
  copy("mcp-relay.mjs");
  const keepers: Keepers = { relay: front("bin/relay", source("relay.sh")), front, file };
  return { ...common, hook: [hook], keepers };
}

function source(name: string): string {
  return fs.readFileSync(join(SCRIPTS, name), "utf8");
}

function variablesFor(spool: string): string {
  const namespace = "/proc/self/ns/pid";
  return Object.entries({
    acp_spool: spool,
    acp_node: process.execPath,
    acp_patience: PATIENCE_SECONDS,
    acp_output_bytes: OUTPUT_BYTES,
    acp_pid_namespace: fs.existsSync(namespace) ? fs.readlinkSync(namespace) : "",
  })
    .map(([name, value]) => `${name}=${quoted(String(value))}`)
    .join("\n");
}

/** It never throws: what stays is removed later, by its age. */
export function removeSpool(spool: string): void {
  try {
    fs.rmSync(spool, { recursive: true, force: true, maxRetries: 2 });
  } catch {}
}

function removeOldSpools(folder: string): void {
  for (const spool of fs.readdirSync(folder).map((name) => join(folder, name))) {
    const used = fs.statSync(join(spool, "calls"), { throwIfNoEntry: false }) ?? fs.statSync(folder);
    if (Date.now() - used.mtimeMs > KEPT_MS && !hasReader(bellOf(spool))) removeSpool(spool);
  }
}

/** Whether a process holds this FIFO open. Unlike a pid, that cannot be mistaken for a later process. */
export function hasReader(fifo: string): boolean {
  return writeToFifo(fifo, "");
}

/** False if nobody reads it. */
export function writeToFifo(fifo: string, text: string): boolean {
  let fd: number | undefined;
  try {
    fd = fs.openSync(fifo, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK);
    if (text !== "") fs.writeSync(fd, text);
    return true;
  } catch {
    return false;
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
}

/** Another process sees the whole file or none. */
export function writeWhole(path: string, text: string): void {
  fs.writeFileSync(`${path}.new`, text, { mode: 0o600 });
  fs.renameSync(`${path}.new`, path);
}

/** Undefined if it is not there. */
export function readIfThere(path: string): string | undefined {
  try {
    return fs.readFileSync(path, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}
