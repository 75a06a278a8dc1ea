// Tells the commands that a turn has left running from the agent's own helpers. Both are young processes of the
// agent. A command ends by itself and is worth waiting for. A helper waits for the agent's next request, and would
// keep us waiting for ever. No system says which is which, so we go by what a process is called and what it is doing.
import type { RunningCommand } from "../core/process-state.js";
import type { ProcessDetails, ProcessRow } from "./process-row.js";

/** Enough to recognise a command in a record. */
const COMMAND_LENGTH = 200;

const SHELL = /^-?(?:(?:ba|da|z|k|c|tc|fi|a)?sh|pwsh|powershell|cmd|nu)$/;
const INTERPRETER = /^(?:node|nodejs|bun|bunx|deno|npx|npm|pnpm|uv|uvx|python[\d.]*|ruby|php|java|dotnet)$/;
/** Words between an interpreter and what it runs, as in `npm exec NAME` and `uv tool run NAME`. */
const RUN_VERB = /^(?:exec|run|tool|dlx|x)$/;
/** MCP servers, language servers, and the console that Windows gives to each process. */
const SERVER_NAME =
  /(?:^|[^a-z])(?:mcp|lsp|langserver|language-?server|tsserver|gopls|pylsp|clangd|jdtls|rust-analyzer|conhost)(?:$|[^a-z])|modelcontextprotocol/;

export interface Described extends ProcessDetails {
  readonly row: ProcessRow;
}

/** `members` are all of the agent's living processes, and `isYoung` picks those that the turn can have started. */
export function commandsAmong(
  members: readonly Described[],
  isYoung: (row: ProcessRow) => boolean,
): RunningCommand[] {
  const byPid = new Map(members.map((member) => [member.row.pid, member]));

  function ancestorsOf(member: Described): Described[] {
    const ancestors: Described[] = [];
    // Windows keeps the pid of a dead parent, so the chain can be a ring.
    for (let up = byPid.get(member.row.parent); up && !ancestors.includes(up); up = byPid.get(up.row.parent))
      ancestors.push(up);
    return ancestors;
  }

  function isHelper(member: Described): boolean {
    if (isPersistentShell(member.words)) return member.input !== "none" && !member.busy;
    if (member.input === "awaited" || isNamedServer(member)) return true;
    const ancestors = ancestorsOf(member);
    if (isRelaunch(member, ancestors)) return true;
    // A server's own workers, such as a browser. What it runs through a shell, it runs for the agent.
    const server = ancestors.findIndex((each) => isNamedServer(each) && byPid.has(each.row.parent));
    if (server !== -1 && ![member, ...ancestors.slice(0, server)].some(({ words }) => isShell(words)))
      return true;
    // A launcher, such as `npx` or `sh -c`, that has handed its input on to a helper.
    const children = members.filter(
      (each) => each.row.parent === member.row.pid && !ancestors.includes(each),
    );
    const handedOn = (child: Described): boolean => child.inputId === member.inputId && isHelper(child);
    return member.input !== "none" && children.length > 0 && children.every(handedOn);
  }

  const commands = new Set(members.filter((member) => isYoung(member.row) && !isHelper(member)));
  return [...commands]
    .filter((command) => !ancestorsOf(command).some((ancestor) => commands.has(ancestor)))
    .map(({ row, words }) => ({ pid: row.pid, command: words.join(" ").slice(0, COMMAND_LENGTH) }));
}

function programOf(words: readonly string[]): string {
  return (words[0] ?? "")
    .replace(/^.*[\\/]/, "")
    .toLowerCase()
    .replace(/\.exe$/, "");
}

function operandsOf(words: readonly string[]): string[] {
  return words.slice(1).filter((word) => !word.startsWith("-"));
}

function isShell(words: readonly string[]): boolean {
  return SHELL.test(programOf(words));
}

/** A shell that was given no command and no script takes its commands from its input. */
function isPersistentShell(words: readonly string[]): boolean {
  const startupFiles = words.filter((word) => word === "--rcfile" || word === "--init-file").length;
  return isShell(words) && operandsOf(words).length === startupFiles;
}

function isNamedServer({ words, input }: Described): boolean {
  if (input === "none" || isShell(words)) return false;
  const program = programOf(words);
  const script = INTERPRETER.test(program)
    ? operandsOf(words).find((word) => !RUN_VERB.test(word))
    : undefined;
  // Only the package or the file counts, since a project's own folder may have such a word in its name.
  const name = script?.replace(/^.*node_modules[\\/]|^(?!@).*[\\/]/, "") ?? program;
  return SERVER_NAME.test(name.toLowerCase()) || words.includes("--stdio");
}

/** The same program and script as an ancestor, as when an agent starts itself again with a larger heap. */
function isRelaunch({ words }: Described, ancestors: readonly Described[]): boolean {
  const nameOf = (each: readonly string[]): string => [programOf(each), ...operandsOf(each)].join(" ");
  const top = ancestors.at(-1);
  return top !== undefined && !isShell(words) && nameOf(top.words) === nameOf(words);
}
