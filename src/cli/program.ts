import { Command, Option } from "commander";
import { DB_VARIABLE, defaultDb, withPassword } from "../api/environment.js";
import { VERSION } from "../base/version.js";
import { DEFAULT_DB } from "../store/open-store.js";
import { hidePasswords } from "../store/postgres/address.js";
import { addCancel } from "./commands/cancel.js";
import { addCheck } from "./commands/check.js";
import { addDemo } from "./commands/demo.js";
import { addDiagnose } from "./commands/diagnose.js";
import { addProxy } from "./commands/proxy.js";
import { addPrune } from "./commands/prune.js";
import { addResolve } from "./commands/resolve.js";
import { addRun } from "./commands/run.js";
import { addSend } from "./commands/send.js";
import { addServe } from "./commands/serve.js";
import { addShow } from "./commands/show.js";
import { addStatus } from "./commands/status.js";
import { writeStdout } from "./terminal.js";

const FOOTER = `
Examples:
  acp-retry demo
  acp-retry run inbox.jsonl --approve-all -- gemini --acp
  acp-retry show ticket-4711
  acp-retry resolve ticket-4711 --done

Exit codes:
  0    all completed or cancelled
  1    the agent could not be reached, a prompt was rejected, or the output could not be written
  2    usage, a bad inbox, or an outbox that is refused
  4    a session is lost
  6    a prompt is held, or blocked by one
  130  interrupted`;

const TAKE_A_TARGET = ["run", "send", "serve", "proxy", "check"];

/** The first word that is neither a flag nor the value of one. */
function commandIn(words: readonly string[]): string | undefined {
  return words.find(
    (word, at) => !word.startsWith("-") && !["--db", "--format"].includes(words[at - 1] ?? ""),
  );
}

/** Gives the program, and the words that are its own. For a command with a target, those after `--` are the agent's. */
export function buildProgram(argv: readonly string[]): { program: Command; words: string[] } {
  const dashes = argv.indexOf("--");
  const own = dashes < 0 ? [...argv] : argv.slice(0, dashes);
  const takesTarget = TAKE_A_TARGET.includes(commandIn(own) ?? "");
  const target = takesTarget && dashes >= 0 ? argv.slice(dashes + 1) : [];

  const program = new Command("acp-retry")
    .description("Delivers prompts to an ACP or A2A agent: nothing lost, nothing done twice.")
    .version(VERSION)
    .addOption(
      new Option("--db <path>", "the outbox: a file, or a postgres:// URL")
        .argParser(withPassword)
        .default(defaultDb(), `${DB_VARIABLE}, or else ${DEFAULT_DB}`),
    )
    .addOption(
      new Option("--format <format>", "how results are printed")
        .choices(["text", "json", "quiet"])
        .default("text"),
    )
    .configureOutput({ writeOut: writeStdout, outputError: (text, write) => write(hidePasswords(text)) })
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError("(add --help for usage and examples)")
    .addHelpText("after", FOOTER)
    .exitOverride();
  addRun(program, target);
  addSend(program, target);
  addProxy(program, target);
  addServe(program, target);
  addCheck(program, target);
  for (const add of [addStatus, addShow, addResolve, addCancel, addPrune, addDiagnose, addDemo]) add(program);
  return { program, words: takesTarget ? own : [...argv] };
}
