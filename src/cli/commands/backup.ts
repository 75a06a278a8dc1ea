import type { Command } from "commander";
import { DEFAULT_DB } from "../../api/defaults.js";
import { defaultDb } from "../../api/environment.js";
import { systemClock } from "../../base/clock.js";
import { backUp, markRestored } from "../../store/backups.js";
import { DEFAULT_LEDGER } from "../../store/open-store.js";
import type { GlobalFlags } from "../flags.js";
import { print, printJson, warn } from "../terminal.js";

const CONTEXT = { clock: systemClock, warn };

const BACKUP_HELP = `
It is safe beside a run. A backup that is put back is known as one, and sends nothing until you accept it.
Postgres needs pg_dump.

Examples:
  acp-retry backup outbox-monday.db
  acp-retry backup ledger-monday.db --db ${DEFAULT_LEDGER}`;

const RESTORED_HELP = `
Use it after a whole disk or Postgres cluster was restored, which a store cannot tell by itself.

Examples:
  acp-retry restored                 (the outbox, by default ${DEFAULT_DB})
  acp-retry restored --ledger --db postgres://db.example.com/shop`;

export function addBackup(program: Command): void {
  const command = program
    .command("backup")
    .description("copy an outbox or a ledger to a new file")
    .argument("<file>")
    .addHelpText("after", BACKUP_HELP);
  command.action(async (file: string) => {
    const { db, format } = command.optsWithGlobals<GlobalFlags>();
    const backup = await backUp(db, file, CONTEXT);
    if (format === "json") printJson(backup);
    if (format === "text") print(`The ${backup.kind} is backed up in ${backup.path}.\n${backup.restore}`);
  });
}

export function addRestored(program: Command): void {
  const command = program
    .command("restored")
    .description("mark an outbox or a ledger as one that has gone back in time")
    .option("--ledger", `mark a ledger (default file: ${DEFAULT_LEDGER})`)
    .addHelpText("after", RESTORED_HELP);
  command.action(async () => {
    const { db, format, ledger } = command.optsWithGlobals<GlobalFlags & { ledger?: boolean }>();
    const kind = ledger ? "ledger" : "outbox";
    const isDefault = program.getOptionValueSource("db") === "default";
    await markRestored(ledger && isDefault ? defaultDb(DEFAULT_LEDGER) : db, CONTEXT, kind);
    if (format === "json") printJson({ restored: kind });
    if (format !== "text") return;
    print(
      ledger
        ? "The ledger has a new id, so its clients hold the prompts that were open."
        : "The outbox sends nothing until you run with --accept-restored. Next: acp-retry status",
    );
  });
}
