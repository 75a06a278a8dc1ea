// Matches the patterns of `ask` and `deny` against a call: against its tool's name, and against each command in it.
// In a pattern `*` stands for any text, and all else for itself. More words may follow what a pattern names.
import type { Call, Match, Patterns } from "../core/approvals.js";
import { fieldsOf } from "../core/fields.js";
import { isGenericTitle } from "../core/journal.js";
import { commandsIn, programOf, type Word } from "./shell-commands.js";

/** What agents call the tool that runs commands. Only a whole name counts, or `sh*` would match every command. */
const SHELL_TOOLS = ["Bash", "run_shell_command"];
/** The most words of options that are passed over between a program and its subcommand. */
const MOST_OPTION_WORDS = 32;

/** Null if no rule concerns the call. A denial needs a sure match, so what only may match is asked. */
export function matchCall({ ask, deny }: Patterns, call: Call): Match | null {
  const line = commandLineOf(call);
  const commands = line === undefined ? [] : line === null ? null : commandsIn(line);
  const forms = (commands ?? []).flatMap(formsOf);
  const hitsOf = (pattern: string): string[] => [
    ...(namesTool(pattern, call) ? [pattern] : []),
    ...forms.map(textOf).filter((text) => fits(pattern, text)),
  ];
  for (const [rule, patterns] of [["deny", deny] as const, ["ask", ask] as const]) {
    const first = patterns.find((pattern) => hitsOf(pattern).length > 0);
    if (first !== undefined) return { rule, why: `it matches "${first}"`, parts: patterns.flatMap(hitsOf) };
  }
  if (line === null) return { rule: "ask", why: "the agent did not show its command", parts: [] };
  if (commands === null)
    return { rule: "ask", why: "its command cannot be read", parts: [[line].flat().at(-1) ?? ""] };
  for (const pattern of [...deny, ...ask]) {
    const parts = forms.filter((words) => mayFit(pattern, words)).map(textOf);
    if (parts.length > 0) return { rule: "ask", why: `it may expand to "${pattern}"`, parts };
  }
  return null;
}

/** Undefined for a call that runs no command, and null for one that does not show it. */
function commandLineOf({ kind, title, input }: Call): string | string[] | null | undefined {
  const fields = fieldsOf(fieldsOf(input).arguments ?? input);
  const { command = fields.cmd, args } = fields;
  const rest = Array.isArray(args) ? args.map(String) : [];
  // With `args` the command is meant to be a program, but some agents put a line of shell there all the same.
  if (typeof command === "string" && kind !== "edit")
    return rest.length === 0
      ? command
      : /\s/.test(command)
        ? [command, ...rest].join(" ")
        : [command, ...rest];
  if (Array.isArray(command)) return [...command.map(String), ...rest];
  if (kind !== "execute") return undefined;
  if (typeof input === "string" && input !== "") return input;
  return isGenericTitle(title) ? null : title.replace(/^`([^`]*)`$/, "$1");
}

function namesTool(pattern: string, { kind, title, input }: Call): boolean {
  const { tool } = fieldsOf(input);
  // A shell's title is its command, which is matched part by part. Some agents give an MCP tool the same kind.
  const isShell = kind === "execute" && typeof tool !== "string" && !/^mcp__/.test(title);
  if (pattern === kind) return true;
  if (isShell) return SHELL_TOOLS.includes(pattern);
  const name = typeof tool === "string" ? tool : (title.split(/\s/, 1)[0] as string);
  // Agents put an MCP server's name in front of its tool's, as in mcp__shop__refund, shop/refund and shop_refund.
  const bare = name.replace(/^.*(?:__|[/.])|^[^_]*_/, "");
  return [title, name, bare].some((each) => fits(pattern.toLowerCase(), each.toLowerCase()));
}

/** The command as written, by its program's name, and without its first options: `git -C shop push` is `git push`. */
function formsOf(words: readonly Word[]): (readonly Word[])[] {
  const [first, ...rest] = words as [Word, ...Word[]];
  const program = { ...first, text: programOf(first) };
  const forms = program.text === first.text ? [words] : [words, [program, ...rest]];
  const isOption = (at: number): boolean => rest[at]?.text.startsWith("-") === true;
  for (let at = 0; at < MOST_OPTION_WORDS && (isOption(at) || isOption(at - 1)); at++)
    if (at + 1 < rest.length) forms.push([program, ...rest.slice(at + 1)]);
  return forms;
}

function textOf(words: readonly Word[]): string {
  return words.map(({ text }) => text).join(" ");
}

/** Without a regular expression, whose time could grow with the power of the number of stars. */
function fits(pattern: string, text: string): boolean {
  const [head = "", ...pieces] = (pattern.endsWith("*") ? pattern : `${pattern} `).split("*");
  const padded = `${text} `;
  if (!padded.startsWith(head)) return false;
  let at = head.length;
  for (const piece of pieces) {
    const found = padded.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return true;
}

/** Whether the command could fit once the shell has worked out its unknown words. */
function mayFit(pattern: string, words: readonly Word[]): boolean {
  const unknown = words.findIndex(({ isKnown }) => !isKnown);
  if (unknown < 0) return false;
  const start = unknown === 0 ? "" : `${textOf(words.slice(0, unknown))} `;
  const [head = "", ...pieces] = pattern.split("*");
  return head.startsWith(start) || (pieces.length > 0 && start.startsWith(head));
}
