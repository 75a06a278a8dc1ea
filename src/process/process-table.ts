import { cimTable, psTable } from "./command-tables.js";
import { procTable } from "./proc-table.js";
import type { KnownProcess, ProcessTable } from "./process-row.js";

export function systemTable(): ProcessTable {
  if (process.platform === "linux") return procTable;
  return process.platform === "win32" ? cimTable : psTable;
}

/** Names a process that is known to hold this pid right now: ourselves, or a child not yet reaped. */
export function identify(pid: number): KnownProcess {
  try {
    return { pid, start: systemTable().find([pid])[0]?.start ?? "" };
  } catch {
    return { pid, start: "" };
  }
}
