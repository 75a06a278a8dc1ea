import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { errnoOf, type Listing, type ProcessRow, type ProcessTable, pidIsTaken } from "./process-row.js";

/** /proc counts in hundredths of a second, whatever the kernel's own tick is. */
const TICK_MS = 10;
/** The process ended while we looked, or is hidden from us. Any other error means that we cannot tell. */
const OUT_OF_VIEW = new Set(["ENOENT", "ESRCH", "EACCES", "EPERM"]);
/** Positions in /proc/PID/stat, counted from the field after the name. See proc(5). */
const FIELD = { state: 0, parent: 1, session: 3, threads: 17, start: 19 } as const;

/** Linux. */
export const procTable: ProcessTable = {
  watchMs: 100,

  async list(maySkip: ReadonlySet<number>): Promise<Listing> {
    const bootedAt = readBootTime();
    const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
    return {
      rows: pids.flatMap((pid) => (maySkip.has(pid) ? [] : (readRow(pid, bootedAt) ?? []))),
      skipped: pids.filter((pid) => maySkip.has(pid)),
    };
  },

  find(pids: readonly number[]): ProcessRow[] {
    const bootedAt = readBootTime();
    return pids.flatMap((pid) => {
      const row = readRow(pid, bootedAt);
      if (row === null && pidIsTaken(pid)) throw new Error(`/proc hides process ${pid}`);
      return row ?? [];
    });
  },
};

/** A cheap look at whether our own child has died, before Node gets round to telling us. */
export function childHasDied(pid: number): boolean {
  try {
    return procIsOurs() && hasExited(readStat(pid) ?? []);
  } catch {
    return false;
  }
}

let isOurs: boolean | undefined;

/** A /proc that was mounted for another pid namespace describes other processes under our pids. */
function procIsOurs(): boolean {
  isOurs ??= readlinkSync("/proc/self") === String(process.pid);
  return isOurs;
}

function readBootTime(): number {
  if (!procIsOurs()) throw new Error("/proc belongs to another pid namespace");
  // Uptime is rounded down and the clock is read after it, so this errs late, as `startedBy` must.
  const uptimeMs = Number.parseFloat(readFileSync("/proc/uptime", "latin1")) * 1000;
  return Date.now() - uptimeMs;
}

function readRow(pid: number, bootedAt: number): ProcessRow | null {
  const stat = readStat(pid);
  const start = stat?.[FIELD.start];
  if (stat === null || start === undefined) return null;
  return {
    pid,
    start,
    parent: Number(stat[FIELD.parent]),
    session: Number(stat[FIELD.session]),
    startedBy: bootedAt + (Number(start) + 1) * TICK_MS,
    // The state is that of the first thread, and the others can outlive it.
    zombie: hasExited(stat) && Number(stat[FIELD.threads]) <= 1,
    hasInEnvironment: (entry: string): boolean =>
      `\0${readEntry(pid, "environ") ?? ""}`.includes(`\0${entry}\0`),
    folder: () => readFolder(pid),
  };
}

function readFolder(pid: number): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/cwd`);
  } catch {
    return undefined;
  }
}

function hasExited(stat: readonly string[]): boolean {
  return stat[FIELD.state] === "Z" || stat[FIELD.state] === "X";
}

function readStat(pid: number): string[] | null {
  const text = readEntry(pid, "stat");
  // The name, in brackets, may itself hold spaces and brackets.
  return text === null ? null : text.slice(text.lastIndexOf(")") + 2).split(" ");
}

function readEntry(pid: number, name: string): string | null {
  try {
    // Node reads UTF-8 in one native call, and any other encoding in five. Only ASCII is looked at.
    return readFileSync(`/proc/${pid}/${name}`, name === "stat" ? "utf8" : "latin1");
  } catch (error) {
    if (OUT_OF_VIEW.has(errnoOf(error) ?? "")) return null;
    throw error;
  }
}
