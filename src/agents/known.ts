// The agents that we have a profile for, and how to tell one by its command line.
import { claude } from "./claude.js";
import { codex } from "./codex.js";
import { gemini } from "./gemini.js";
import { opencode } from "./opencode.js";
import type { AgentName, Profile } from "./profile.js";

export const PROFILES: Readonly<Record<AgentName, Profile>> = { claude, codex, opencode, gemini };

/** Programs that run another, which their arguments name. */
const LAUNCHERS = new Set(["npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "bun", "node", "env"]);
/** What can stand between a launcher and the program: a flag, a verb, or a variable. */
const LAUNCHER_WORD = /^(?:-.*|exec|dlx|x|\w+=.*)$/;

/** The agent that this command line starts, if it is one of ours. */
export function recognise(command: string, args: readonly string[]): AgentName | null {
  const start = LAUNCHERS.has(programOf(command)) ? args.findIndex((word) => !LAUNCHER_WORD.test(word)) : -1;
  const word = args[start] ?? command;
  const rest = args.slice(start + 1);
  if (start !== -1 && LAUNCHERS.has(programOf(word))) return recognise(word, rest);
  const profile = Object.values(PROFILES).find((each) => names(word, each) && each.speaksAcp(rest));
  return profile?.name ?? null;
}

/** A path to its program, its package with or without a version, or a file in its package. */
function names(word: string, { program, package: name }: Profile): boolean {
  return (
    programOf(word) === program ||
    word.replace(/(?<=.)@[^/]*$/, "") === name ||
    word.replaceAll("\\", "/").includes(`node_modules/${name}/`)
  );
}

export function programOf(command: string): string {
  return command.replace(/^.*[\\/]/, "").replace(/\.(?:exe|cmd|bat|ps1)$/i, "");
}
