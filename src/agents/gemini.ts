// Gemini CLI. It runs no tool hooks under ACP. It looks `bash` up on the PATH, which is how the keeper comes in.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import type { Fields } from "../core/fields.js";
import type { Environment, Profile, ToolUse } from "./profile.js";
import { folderIn } from "./signals.js";
import { behindRelay, commandUse, listOf, textOf } from "./tool-uses.js";

/** Its hooks also run through bash. Only the shell tool's text names a file for the pids of its jobs. */
const STAND_IN = `
PATH=:$PATH:
PATH=\${PATH//":$acp_spool/path:"/:}
PATH=\${PATH#:}
PATH=\${PATH%:}
case \${2-} in 'shopt -u '*'; _bgpids_file='*) acp_keep '' "$2" bash "$@" ;; esac
exec bash "$@"`;

const PASSIVE =
  /^(?:write_todos|update_topic|tracker_[a-z_]+?|web_fetch|activate_skill|ask_user|(?:enter|exit)_plan_mode|get_internal_docs)__/;

const SYSTEM_FOLDERS = [
  "/etc/gemini-cli",
  "/Library/Application Support/GeminiCli",
  "C:\\ProgramData\\gemini-cli",
];

export const gemini: Profile = {
  name: "gemini",
  program: "gemini",
  args: ["--acp"],
  package: "@google/gemini-cli",
  speaksAcp: (args) => args.includes("--acp") || args.includes("--experimental-acp"),

  environment({ keepers }, { PATH }) {
    if (keepers === null || PATH === undefined) return {};
    return { PATH: [dirname(keepers.front("path/bash", STAND_IN)), PATH].join(delimiter) };
  },

  relayed: behindRelay,
  hooks: null,
};

/** The model's command in the text that reached the shell. */
export function commandIn(text: string): string {
  return /\n {2}trap 'jobs -p > "\$_bgpids_file"' EXIT\n(.*)\n\)\n__code=/s.exec(text)?.[1] ?? text;
}

/** The shell command that a `tool_call` announces. Its title leaves out the folder, which its content has. */
export function announcedCommand({ title, content }: Fields, cwd: string): ToolUse {
  const folder = folderIn(textOf(listOf(content).at(-1)));
  return commandUse(String(title).trim(), resolve(cwd, folder ?? "."));
}

/** Whether a `tool_call` starts one of the sub-agents that have only the main agent's tools. */
export function startsOwnSubAgent({ kind, title }: Fields): boolean {
  return (
    kind === "think" &&
    /^Delegating to agent '(generalist|codebase_investigator|cli_help)'$/.test(String(title))
  );
}

/** Whether a `tool_call` only reads, plans or talks. Its id begins with the tool's name. */
export function isPassive({ toolCallId }: Fields): boolean {
  return PASSIVE.test(String(toolCallId));
}

/** What the user's settings let Gemini do. Each is true if it may be so. */
export interface Freedoms {
  /** Some tool may run without a permission request. */
  readonly actsUnasked: boolean;
  /** It may have tools whose effects pass neither our shell, our file writes nor our relay. */
  readonly hasOwnTools: boolean;
}

/** It searches the settings for words and does not interpret them, so it can only err on the careful side. */
export function freedomsOf(args: readonly string[], env: Environment, cwd: string): Freedoms {
  const home = env.GEMINI_CLI_HOME ?? env.HOME ?? homedir();
  const folders = [join(home, ".gemini"), join(cwd, ".gemini"), ...SYSTEM_FOLDERS];
  const files = [
    ...folders.flatMap((folder) => [join(folder, "settings.json"), join(folder, "system-defaults.json")]),
    ...[env.GEMINI_CLI_SYSTEM_SETTINGS_PATH, env.GEMINI_CLI_SYSTEM_DEFAULTS_PATH].flatMap(
      (path) => path ?? [],
    ),
  ];
  const settings = files.filter(existsSync).map((path) => readFileSync(path, "utf8"));
  const says = (words: RegExp): boolean => [...settings, ...args].some((text) => words.test(text));
  const has = (name: string): boolean =>
    folders
      .map((folder) => join(folder, name))
      .some((path) => existsSync(path) && readdirSync(path).length > 0);
  return {
    actsUnasked:
      has("policies") ||
      says(/"(allowed|core|trust|autoAccept|toolSandboxing)"|olicyPaths|^--(allowed|(admin-)?policy)/),
    hasOwnTools:
      has("extensions") ||
      says(/"(mcpServers|serverCommand|discoveryCommand|includeDirectories)"|^--include-dir/),
  };
}
