// Lists the simple commands that a line of shell may run, so that a rule can be matched against each. It reads the
// line and nothing else: what a script file, an alias or another language does is out of its sight.
import { type Command, type CommandArgument, forEachChild, parse, type SyntaxNode } from "unbash";

export interface Word {
  /** Without its quotes. */
  readonly text: string;
  /** False if the shell works it out only as it runs, as with `$name` or `*.txt`. */
  readonly isKnown: boolean;
}

/** Past these bounds a line counts as one that cannot be read. */
const MOST_STEPS = 200_000;
const DEEPEST_SCRIPT = 8;

const namesIn = (names: string): ReadonlySet<string> => new Set(names.split(/\s+/));
const SHELLS = namesIn("sh bash dash ash zsh ksh mksh fish csh tcsh");
/** These run their words as a command. Each has its own options, so we try every word as the command's first. */
const WRAPPERS =
  namesIn(`env sudo doas su runuser pkexec command builtin exec nohup nice ionice chrt taskset time
  timeout stdbuf unbuffer setsid flock chroot nsenter unshare strace caffeinate busybox xargs parallel watch script
  ssh trap alias source . npx bunx uvx`);
/** These do so only after one of `RUNNING_WORDS`, as in `docker exec` and `find -exec`. */
const RUNNERS = namesIn("find fd docker podman kubectl npm pnpm yarn uv poetry pipenv bundle direnv mise");
const RUNNING_WORDS = namesIn("-exec -execdir -ok -okdir -x --exec exec run dlx");
/** These take a whole line of shell as one word. */
const TAKE_LINES = namesIn("env sudo su runuser flock parallel watch script ssh trap alias npx npm");
/** These add words that they find as they run. */
const ADD_WORDS = namesIn("xargs parallel");
const PLAIN_PARTS = namesIn("Literal SingleQuoted DoubleQuoted AnsiCQuoted LocaleString");
const UNKNOWN_WORD: Word = { text: "", isKnown: false };

class Unreadable extends Error {}

/** Null if the line cannot be parsed, or runs a script that is put together as it goes. */
export function commandsIn(line: string | readonly string[]): Word[][] | null {
  const reader = new Reader();
  try {
    if (typeof line === "string") reader.script(line, 0);
    else reader.words(line.map(known), null, 0);
    return reader.commands;
  } catch (error) {
    if (error instanceof Unreadable || error instanceof RangeError) return null;
    throw error;
  }
}

/** `/usr/bin/git` is `git`. */
export function programOf({ text }: Word): string {
  return text.slice(text.lastIndexOf("/") + 1);
}

class Reader {
  readonly commands: Word[][] = [];
  private steps = 0;

  script(source: string, depth: number): void {
    if (depth > DEEPEST_SCRIPT) throw new Unreadable();
    const visit = (node: SyntaxNode): void => {
      if (node.type === "Script" && node.errors?.length) throw new Unreadable();
      if ("script" in node && node.script === undefined) throw new Unreadable();
      if (node.type === "Command") this.command(node, depth);
      forEachChild(node, visit);
    };
    visit(parse(source));
  }

  private command(command: Command, depth: number): void {
    if (command.name === undefined) return;
    const words = [command.name, ...command.args].map(wordOf);
    const assignments = command.prefix.filter((item) => item.type === "Assignment").map(wordOf);
    // A rule may name one, as in `STAGE=live *`.
    if (assignments.length > 0) this.add([...assignments.map(({ text }) => known(text)), ...words]);
    this.words(words, inputOf(command), depth);
  }

  /** `input` is the here-document that the command reads, if it has one. */
  words(given: readonly Word[], input: Word | null, depth: number): void {
    let words = given;
    let isWrapped = false;
    let isRunner = false;
    let takesLines = false;
    /** The wrapper has been given its program, so an unknown word is only an argument. */
    let hasProgram = false;
    for (let at = 0; at < words.length; at++) {
      const word = words[at] as Word;
      const program = word.isKnown ? programOf(word) : "";
      const isOption = word.text.startsWith("-");
      const isSetting = /^\w+=/.test(word.text);
      if (at > 0 && !isWrapped) {
        if (!isRunner) return;
        isWrapped = RUNNING_WORDS.has(word.text);
        continue;
      }
      const mayBeLine =
        /\s/.test(word.text) || (word.isKnown ? /[;|&`$]/.test(word.text) : words[at - 1]?.text === "-c");
      if (takesLines && mayBeLine) this.script(word.text.replace(/^(?:-S|-*[\w-]+=)/, ""), depth + 1);
      if (at > 0 && (isOption || isSetting)) continue;
      if (word.isKnown || !hasProgram) this.add(words.slice(at));
      if (program === "eval") this.line(words.slice(at + 1), depth);
      if (SHELLS.has(program)) this.shell(words.slice(at + 1), input, depth);
      if (program === "ssh" && input !== null) this.line([input], depth);
      if (ADD_WORDS.has(program)) words = [...words, UNKNOWN_WORD];
      const wraps = WRAPPERS.has(program) || SHELLS.has(program);
      const mayBeValue = at > 0 && (/^\d/.test(word.text) || words[at - 1]?.text.startsWith("-") === true);
      // The first word after `ssh` is its host, and what follows is a line of shell.
      const isHost = at > 0 && programOf(words[at - 1] as Word) === "ssh";
      hasProgram = !wraps && (hasProgram || !(mayBeValue || isHost || RUNNERS.has(program)));
      isWrapped ||= wraps;
      isRunner ||= RUNNERS.has(program);
      takesLines ||= TAKE_LINES.has(program);
    }
  }

  /** A shell runs the word after `-c`, or else a file, or else its input. */
  private shell(args: readonly Word[], input: Word | null, depth: number): void {
    const hasOption = (pattern: RegExp): boolean => args.some(({ text }) => pattern.test(text));
    const isValue = (at: number): boolean => /^(?:[-+]\w*[oO]|--\w+-?file)$/.test(args[at - 1]?.text ?? "");
    const operand = args.find(({ text }, at) => !/^[-+]/.test(text) && !isValue(at));
    if (hasOption(/^--(?:version|help)$/) && operand === undefined) return;
    const options = operand === undefined ? args : args.slice(0, args.indexOf(operand));
    const has = (letter: string): boolean =>
      options.some(({ text }) => /^-[a-zA-Z]+$/.test(text) && text.includes(letter));
    if (has("c")) this.line([operand ?? UNKNOWN_WORD], depth);
    else if (operand === undefined || has("s") || operand.text === "/dev/stdin")
      this.line([input ?? UNKNOWN_WORD], depth);
  }

  private line(words: readonly Word[], depth: number): void {
    if (words.some(({ isKnown }) => !isKnown)) throw new Unreadable();
    this.script(words.map(({ text }) => text).join(" "), depth + 1);
  }

  private add(words: Word[]): void {
    this.steps += words.length;
    if (this.steps > MOST_STEPS) throw new Unreadable();
    this.commands.push(words);
  }
}

function known(text: string): Word {
  return { text, isKnown: true };
}

function wordOf(word: CommandArgument): Word {
  return { text: word.type === "Word" ? word.value : word.text, isKnown: isPlain(word) };
}

function isPlain(node: SyntaxNode): boolean {
  let isSo = true;
  forEachChild(node, (child) => {
    isSo &&= (child.type === "Word" || PLAIN_PARTS.has(child.type)) && isPlain(child);
  });
  return isSo;
}

function inputOf({ redirects }: Command): Word | null {
  const last = redirects.findLast(({ operator }) => operator.startsWith("<"));
  if (last?.type === "HereDoc") return { text: last.body.text, isKnown: isPlain(last.body) };
  return last?.type === "HereString" && last.target !== undefined ? wordOf(last.target) : null;
}
