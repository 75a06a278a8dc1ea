// Whether two commands start the same agent, and differ only in what they ask of it, such as its model.
import { programOf, recognise } from "./known.js";

/** Programs that run another, which is then the agent. */
const RUNS_ANOTHER =
  /^(?:node|tsx|ts-node|bunx?|deno|npx|npm|pnp[mx]|yarn|python[\d.]*|py|uvx?|pipx|poetry|ruby|java|dotnet|go|cargo|(?:ba|z|da)?sh|cmd|pwsh|powershell|env|sudo|timeout|nice|docker|podman|kubectl|ssh|wsl|nix|mise)$/;
/** The words of such a program that are known to take no value. */
const PLAIN_WORD = /^(?:-y|--yes|-m|-u|-jar|run|exec|dlx|x|tool|--[\w-]+=.*|\w+=.*)$/;
/** After these it is not the next word alone that names the agent. */
const TAKES_A_COMMAND = /^(?:cmd|sudo|timeout|nice|docker|podman|kubectl|ssh|wsl|nix|mise)$/;

/** Each is a target's name: the words of a command, quoted for a shell. */
export function isSameAgent(one: string, other: string): boolean {
  return JSON.stringify(agentIn(wordsOf(one))) === JSON.stringify(agentIn(wordsOf(other)));
}

function wordsOf(name: string): string[] {
  const words = name.match(/(?:'[^']*'|\\'|[^\s'])+/g) ?? [];
  return words.map((word) => word.replace(/'([^']*)'|\\(')/g, "$1$2"));
}

/** The words that say which agent it is. Where we cannot tell, that is all of them but the model. */
function agentIn([command = "", ...args]: readonly string[]): string[] {
  const known = recognise(command, args);
  if (known !== null) return ["known", known];
  const program = programOf(command);
  if (!RUNS_ANOTHER.test(program)) return [command];
  const start = args.findIndex((word) => !PLAIN_WORD.test(word));
  const isClear = start >= 0 && !args[start]?.startsWith("-") && !TAKES_A_COMMAND.test(program);
  if (isClear) return [program, ...agentIn(args.slice(start))];
  const isModel = (word: string, at: number): boolean =>
    /^--model(=|$)/.test(word) || args[at - 1] === "--model";
  return [program, ...args.filter((word, at) => !isModel(word, at))];
}
