// A store's file with one table of notes, for tests of the layer under the outbox and the ledger.
import { systemClock } from "../../src/base/clock.js";
import { OUTBOX } from "../../src/store/sqlite/migrations.js";
import { SqliteFile } from "../../src/store/sqlite/sqlite-file.js";

export const QUIET = { clock: systemClock, warn: () => {} };

/** The notes are the outbox's settings, which every format has. */
export async function openFile(t, path, clock = systemClock) {
  const warnings = [];
  const file = await SqliteFile.open(path, OUTBOX, { clock, warn: (message) => warnings.push(message) });
  t.after(() => file.close().catch(() => {}));
  return {
    file,
    warnings,
    note: (name) => file.write(() => file.sql("INSERT INTO settings VALUES (?, '')").run(`note ${name}`)),
    notes: () =>
      file.read(() =>
        file.sql("SELECT substr(name, 6) FROM settings WHERE name LIKE 'note %' ORDER BY 1").pluck().all(),
      ),
  };
}
