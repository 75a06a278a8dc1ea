import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from "node:fs";
import { attempt } from "../base/attempt.js";
import {
  errnoOf,
  type Listing,
  type ProcessDetails,
  type ProcessRow,
  type ProcessTable,
  pidIsTaken,
} from "./process-row.js";

/** /proc counts in hundredths of a second, whatever the kernel's own tick is. */
const TICK_MS = 10;
/** The process ended while we looked, or is hidden from us. Any other error means that we cannot tell. */
const OUT_OF_VIEW = new Set(["ENOENT", "ESRCH", "EACCES", "EPERM"]);
/** Positions in /proc/PID/stat, counted from the field after the name. See proc(5). */
const FIELD = { state: 0, parent: 1, session: 3, threads: 17, start: 19 } as const;
/** The numbers of read, readv, recvfrom and recvmsg. Newer processors share the second list. */
const READ_CALLS = process.arch === "x64" ? ["0", "19", "45", "47"] : ["63", "65", "207", "212"];
const PIPE = /^(?:pipe|socket):/;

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

  async describe(pids: readonly number[]): Promise<Map<number, ProcessDetails>> {
    const details = new Map<number, ProcessDetails>();
    for (const pid of pids) {
      const stat = readStat(pid);
      if (stat !== null) details.set(pid, readDetails(pid, stat));
    }
    return details;
  },

  lastPid(): number {
    loadAverage ??= openSync("/proc/loadavg", "r");
    const text = reread(loadAverage);
    return Number(text.slice(text.lastIndexOf(" ")));
  },

  stdioOf: (pid: number): string[] => pipesAmong(pid, ["0", "1", "2"]),
};

/** A cheap look at whether our own child has died, before Node gets round to telling us. */
export class DeathWatch {
  #stat: number | null = null;

  /** Make it in the tick of the spawn, while the pid is surely the child's. */
  constructor(pid: number) {
    // The first thread's own entry has the same state as the process's, which has to add up all threads.
    if (process.platform === "linux") this.#stat = attempt(() => openStat(pid)) ?? null;
  }

  get hasDied(): boolean {
    const stat = this.#stat;
    return stat !== null && hasExited(fieldsOfStat(attempt(() => reread(stat)) ?? ""));
  }

  end(): void {
    if (this.#stat !== null) closeSync(this.#stat);
    this.#stat = null;
  }
}

function openStat(pid: number): number | null {
  return procIsOurs() ? openSync(`/proc/${pid}/task/${pid}/stat`, "r") : null;
}

/** What is read before each prompt stays open, since to open a file of /proc costs several times as much. */
let loadAverage: number | undefined;
const line = Buffer.alloc(128);

/** The start of the file as it is now. */
function reread(descriptor: number): string {
  return line.toString("latin1", 0, readSync(descriptor, line, 0, line.length, 0));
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
    hasVariable: (prefix) => `\0${readEntry(pid, "environ") ?? ""}`.includes(`\0${prefix}`),
    folder: () => readLink(pid, "cwd"),
    pipes: () => pipesAmong(pid, readFolder(pid, "fd")),
  };
}

function readDetails(pid: number, stat: readonly string[]): ProcessDetails {
  const inputId = readLink(pid, "fd/0");
  const canBeWritten = inputId !== undefined && (PIPE.test(inputId) || inputId.startsWith("/dev/pts/"));
  return {
    words: (readEntry(pid, "cmdline") ?? "").split(/[\0 ]/).filter((word) => word !== ""),
    input: awaitsRequest(pid) ? "awaited" : canBeWritten ? "open" : "none",
    inputId,
    busy: stat[FIELD.state] === "R" || readEntry(pid, "wchan") === "do_wait",
  };
}

/** Whether it waits on a pipe for its input, and has a pipe to answer on. Node's `fork` has one for both. */
function awaitsRequest(pid: number): boolean {
  const isForked = `\0${readEntry(pid, "environ")}`.includes("\0NODE_CHANNEL_FD=3\0");
  const [input = "", output = ""] = (isForked ? [3, 3] : [0, 1]).map((fd) => readLink(pid, `fd/${fd}`));
  if (!PIPE.test(input) || !PIPE.test(output)) return false;
  const isInput = (fd: string | undefined): boolean => readLink(pid, `fd/${Number(fd)}`) === input;
  const isReading = (thread: string): boolean => {
    const [call = "", fd] = (readEntry(pid, `task/${thread}/syscall`) ?? "").split(" ");
    return READ_CALLS.includes(call) && isInput(fd);
  };
  const isPolling = (fd: string): boolean =>
    readLink(pid, `fd/${fd}`) === "anon_inode:[eventpoll]" &&
    [...(readEntry(pid, `fdinfo/${fd}`) ?? "").matchAll(/^tfd:\s*(\d+)/gm)].some((match) =>
      isInput(match[1]),
    );
  return readFolder(pid, "task").some(isReading) || readFolder(pid, "fd").some(isPolling);
}

function pipesAmong(pid: number, descriptors: readonly string[]): string[] {
  return descriptors.map((fd) => readLink(pid, `fd/${fd}`) ?? "").filter((name) => PIPE.test(name));
}

function readFolder(pid: number, name: string): string[] {
  try {
    return readdirSync(`/proc/${pid}/${name}`);
  } catch {
    return [];
  }
}

function readLink(pid: number, name: string): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/${name}`);
  } catch {
    return undefined;
  }
}

function hasExited(stat: readonly string[]): boolean {
  return stat[FIELD.state] === "Z" || stat[FIELD.state] === "X";
}

function readStat(pid: number): string[] | null {
  const text = readEntry(pid, "stat");
  return text === null ? null : fieldsOfStat(text);
}

function fieldsOfStat(text: string): string[] {
  // The name, in brackets, may itself hold spaces and brackets.
  return text.slice(text.lastIndexOf(")") + 2).split(" ");
}

function readEntry(pid: number, name: string): string | null {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch (error) {
    if (OUT_OF_VIEW.has(errnoOf(error) ?? "")) return null;
    throw error;
  }
}
