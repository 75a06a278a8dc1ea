import { Command, Option } from "commander";
import { DEFAULT_DB } from "../api/defaults.js";
import { DB_VARIABLE, defaultDb, withPassword } from "../api/environment.js";
import { VERSION } from "../base/version.js";
import { hidePasswords } from "../store/postgres/address.js";
import { learnFlags, writeStdout } from "./terminal.js";

const FOOTER = `
Examples:
  acp-retry demo
  acp-retry run inbox.jsonl --agent claude --approve-all
  acp-retry show ticket-4711
  acp-retry resolve ticket-4711 --done

Exit codes:
  0    all completed or cancelled
  1    the agent could not be reached, a prompt was rejected, or the output could not be written
  2    usage, a bad inbox, or an outbox that is refused
  4    a session is lost
  5    a turn asked for permission, and your policy denied every request
  6    a prompt is held, or blocked by one
  130  interrupted`;

type AddCommand = (program: Command, target: readonly string[]) => void;

/** Only the chosen command is loaded, since loading code is most of what a short command costs. */
const COMMANDS: Readonly<Record<string, () => Promise<AddCommand>>> = {
  run: async () => (await import("./commands/run.js")).addRun,
  send: async () => (await import("./commands/send.js")).addSend,
  proxy: async () => (await import("./commands/proxy.js")).addProxy,
  serve: async () => (await import("./commands/serve.js")).addServe,
  check: async () => (await import("./commands/check.js")).addCheck,
  status: async () => (await import("./commands/status.js")).addStatus,
  show: async () => (await import("./commands/show.js")).addShow,
  ui: async () => (await import("./commands/ui.js")).addUi,
  resolve: async () => (await import("./commands/orders.js")).addResolve,
  cancel: async () => (await import("./commands/orders.js")).addCancel,
  resume: async () => (await import("./commands/resume.js")).addResume,
  approve: async () => (await import("./commands/approve.js")).addApprove,
  deny: async () => (await import("./commands/approve.js")).addDeny,
  prune: async () => (await import("./commands/prune.js")).addPrune,
  backup: async () => (await import("./commands/backup.js")).addBackup,
  restored: async () => (await import("./commands/backup.js")).addRestored,
  diagnose: async () => (await import("./commands/diagnose.js")).addDiagnose,
  demo: async () => (await import("./commands/demo.js")).addDemo,
};

const TAKE_A_TARGET = ["run", "send", "serve", "proxy", "check"];
const PRINT_SHEETS = ["run", "send", "status"];

/** The first word that is neither a flag nor the value of one. */
function commandIn(words: readonly string[]): string | undefined {
  return words.find(
    (word, at) => !word.startsWith("-") && !["--db", "--format"].includes(words[at - 1] ?? ""),
  );
}

/** Gives the program, and the words that are its own. For a command with a target, those after `--` are the agent's. */
export async function buildProgram(argv: readonly string[]): Promise<{ program: Command; words: string[] }> {
  const dashes = argv.indexOf("--");
  const own = dashes < 0 ? [...argv] : argv.slice(0, dashes);
  const chosen = commandIn(own) ?? "";
  const takesTarget = TAKE_A_TARGET.includes(chosen);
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
      new Option("--format <format>", "how results are printed; csv is for run, send and status")
        .choices(["text", "json", "csv", "quiet"])
        .default("text"),
    )
    .configureOutput({ writeOut: writeStdout, outputError: (text, write) => write(hidePasswords(text)) })
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError("(add --help for usage and examples)")
    .addHelpText("after", FOOTER)
    .hook("preAction", (_, command) => {
      learnFlags([...program.options, ...command.options]);
      if (program.opts().format === "csv" && !PRINT_SHEETS.includes(chosen))
        program.error(`error: --format csv is for ${PRINT_SHEETS.join(", ")}; use text or json here`);
    })
    .exitOverride();
  const loaders = Object.entries(COMMANDS).filter(
    ([name]) => name === chosen || !Object.hasOwn(COMMANDS, chosen),
  );
  for (const add of await Promise.all(loaders.map(([, load]) => load()))) add(program, target);
  return { program, words: takesTarget ? own : [...argv] };
}
