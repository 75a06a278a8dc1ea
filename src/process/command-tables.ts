import { type ExecFileOptionsWithStringEncoding, execFile, execFileSync } from "node:child_process";
import { promisify } from "node:util";
import type { Listing, ProcessDetails, ProcessRow, ProcessTable } from "./process-row.js";

/** PowerShell can take seconds to start on a busy machine. */
const COMMAND_TIMEOUT_MS = 15_000;
/** Room for the environments of some thousands of processes. */
const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;
/** `ps` prints start times to the second. */
const PS_ROUNDING_MS = 1000;

const PS_COLUMNS = ["-o", "pid=,ppid=,pgid=,stat=,lstart=,command="];
const PS_LINE = /^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\S+)\s+(\w{3} \w{3} +\d+ \d\d:\d\d:\d\d \d{4})(.*)$/s;
/** What macOS starts by itself all day, with no parent and a hidden environment. No command runs from there. */
const SYSTEM_SERVICE = /^\s*\/(?:System|Library|Applications|usr\/libexec|usr\/sbin|sbin)\//;
const POWERSHELL_FLAGS = ["-NoProfile", "-NonInteractive", "-Command"];
const CIM_LINE = /^(\d+) (\d+) (\d+)\s*$/;

interface TableCommand {
  readonly watchMs: number;
  readonly file: string;
  /** The arguments that list these pids, or every process. */
  args(pids: readonly number[] | null): string[];
  parse(line: string): ProcessRow | null;
  /** The arguments that print each process's pid and command line, and never its environment. */
  readonly commandLines: string[];
}

/** macOS and the BSDs. */
export const psTable: ProcessTable = commandTable({
  watchMs: 1000,
  file: "/bin/ps",
  args: (pids) => (pids === null ? ["axeww", ...PS_COLUMNS] : [...PS_COLUMNS, "-p", pids.join(",")]),
  parse: parsePsLine,
  commandLines: ["axww", "-o", "pid=,command="],
});

/** Windows, which does not show the environment of another process. */
export const cimTable: ProcessTable = commandTable({
  watchMs: 3000,
  file: "powershell.exe",
  args: (pids) => [...POWERSHELL_FLAGS, cimScript(pids)],
  parse: parseCimLine,
  commandLines: [
    ...POWERSHELL_FLAGS,
    "Get-CimInstance Win32_Process -ErrorAction Stop | ForEach-Object { '{0} {1}' -f $_.ProcessId, $_.CommandLine }",
  ],
});

function commandTable(command: TableCommand): ProcessTable {
  function rowsOf(output: string): ProcessRow[] {
    const rows = output.split("\n").flatMap((line) => command.parse(line) ?? []);
    // Output that we misread must not pass for "nothing is running".
    if (!rows.some((row) => row.pid === process.pid)) throw new Error(`${command.file} did not list us`);
    return rows;
  }
  return {
    watchMs: command.watchMs,
    async list(): Promise<Listing> {
      const { stdout } = await promisify(execFile)(command.file, command.args(null), runOptions());
      return { rows: rowsOf(stdout), skipped: [] };
    },
    find(pids: readonly number[]): ProcessRow[] {
      const args = command.args([process.pid, ...pids.filter(Number.isInteger)]);
      const output = execFileSync(command.file, args, { ...runOptions(), stdio: "pipe" });
      return rowsOf(output.toString()).filter((row) => pids.includes(row.pid));
    },
    async describe(pids: readonly number[]): Promise<Map<number, ProcessDetails>> {
      const { stdout } = await promisify(execFile)(command.file, command.commandLines, runOptions());
      const details = new Map<number, ProcessDetails>();
      for (const line of stdout.split("\n")) {
        const [pid, ...words] = (line.match(/"[^"]*"|\S+/g) ?? []).map((word) => word.replaceAll('"', ""));
        if (pids.includes(Number(pid))) details.set(Number(pid), { words, input: "open", busy: false });
      }
      return details;
    },
  };
}

function runOptions(): ExecFileOptionsWithStringEncoding {
  return {
    encoding: "utf8",
    // A start time is compared between runs, so it must not depend on the user's zone or language.
    env: { ...process.env, LC_ALL: "C", TZ: "UTC" },
    maxBuffer: MAX_OUTPUT_BYTES,
    timeout: COMMAND_TIMEOUT_MS,
    windowsHide: true,
  };
}

export function parsePsLine(line: string): ProcessRow | null {
  const [, pid, parent, group, state, date, commandAndEnvironment = ""] = PS_LINE.exec(line) ?? [];
  if (date === undefined) return null;
  const start = Date.parse(`${date} UTC`);
  if (Number.isNaN(start)) return null;
  return {
    pid: Number(pid),
    start: String(start),
    parent: Number(parent),
    session: Number(group),
    startedBy: start + PS_ROUNDING_MS,
    zombie: state?.startsWith("Z") === true,
    hasInEnvironment: (entry: string): boolean => `${commandAndEnvironment} `.includes(` ${entry} `),
    hasVariable: (prefix) => commandAndEnvironment.includes(` ${prefix}`),
    // macOS prints no environment for its own programs, such as /bin/sh and /bin/zsh.
    mayHideTag: !commandAndEnvironment.includes(" PATH=") && !SYSTEM_SERVICE.test(commandAndEnvironment),
  };
}

function cimScript(pids: readonly number[] | null): string {
  const filter = pids === null ? "" : ` -Filter '${pids.map((pid) => `ProcessId=${pid}`).join(" OR ")}'`;
  const start = "([DateTimeOffset]$_.CreationDate).ToUnixTimeMilliseconds()";
  return [
    `Get-CimInstance Win32_Process${filter} -ErrorAction Stop`,
    "Where-Object CreationDate",
    `ForEach-Object { '{0} {1} {2}' -f $_.ProcessId, $_.ParentProcessId, ${start} }`,
  ].join(" | ");
}

function parseCimLine(line: string): ProcessRow | null {
  const [, pid, parent, start] = CIM_LINE.exec(line) ?? [];
  if (start === undefined) return null;
  return {
    pid: Number(pid),
    start,
    parent: Number(parent),
    session: null,
    startedBy: Number(start) + 1,
    zombie: false,
    hasInEnvironment: (): boolean => false,
    mayHideTag: true,
  };
}
