// What the spool says about one action, and what follows from it. It is read while the agent runs, and by a later run.

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { FileEdit, Report } from "../agents/profile.js";
import { attempt } from "../base/attempt.js";
import type { ActionResult } from "../core/actions.js";
import type { ProcessRecord } from "../core/processes.js";
import { ownHost } from "../process/host.js";
import { identify } from "../process/process-table.js";
import { hasReader, OUTPUT_BYTES, readIfThere, writeWhole } from "./spool.js";

/** A shell's exit codes for HUP, INT, KILL and TERM. Such a command was stopped midway, and has no result. */
const KILLED = [129, 130, 137, 143];
/** An `&` that is no part of `&&` or of a redirection. It may also be in quotes, which only costs a result. */
const STARTS_JOB = /(?<![&>|<])&(?![&>])/;
const LARGEST_FILE_BYTES = 16 * 1024 * 1024;

export type Outcome = Omit<ActionResult, "sessionId" | "toolCallId">;

export interface CallRecord {
  /** Of its files in the spool's folder `calls`. */
  readonly name: string;
  readonly sessionId: string;
  readonly toolCallId: string;
  readonly askedAt: number;
  /** For an edit, a digest of each file before it, and of the text that it should leave. */
  readonly files?: readonly { path: string; before: string; after: string | undefined }[] | undefined;
  /** For a command, whether its shell can exit while a job goes on. */
  readonly startsJob: boolean;
  /** It cannot start before it has another answer from us. This is set to false before that answer is given. */
  gated: boolean;
  keeper?: Keeper;
  /** It was cancelled, or a later turn has begun. Nobody waits for its keeper. */
  abandoned?: boolean;
  outcome?: Outcome;
  /** The outcome reached the client while the agent was well. */
  told?: boolean;
}

export interface Keeper {
  readonly type: "shell" | "mcp";
  /** The question whose FIFO `.alive` it holds open. */
  readonly lifeline: string;
  /** A shell keeper and all that it starts carry this tag, beside the agent's. */
  readonly processTag: string;
}

/** False if it could not be written. */
export function saveCall(spool: string, call: CallRecord): boolean {
  try {
    writeWhole(fileOf(spool, call, "json"), JSON.stringify(call));
    return true;
  } catch {
    return false;
  }
}

export function removeCall(spool: string, call: CallRecord): void {
  for (const type of ["json", "pid", "out", "exit", "code", "stopping"])
    rmSync(fileOf(spool, call, type), { force: true });
}

/** Oldest first. What cannot be read is left out, and so has no result. */
export function readCalls(spool: string): CallRecord[] {
  const folder = join(spool, "calls");
  const names = attempt(() => readdirSync(folder)) ?? [];
  return names
    .filter((name) => name.endsWith(".json"))
    .flatMap(
      (name) => attempt(() => JSON.parse(readFileSync(join(folder, name), "utf8")) as CallRecord) ?? [],
    )
    .sort((a, b) => Number(a.name) - Number(b.name));
}

/** Marks a turn that began under hooks which had already shown themselves, until the turn has its own proof. */
export function setVouched(spool: string, sessionId: string, isVouched: boolean): void {
  const path = vouchFor(spool, sessionId);
  attempt(() => (isVouched ? writeFileSync(path, "") : rmSync(path, { force: true })));
}

/** With no session given, whether any is. */
export function isVouched(spool: string, sessionId?: string): boolean {
  if (sessionId !== undefined) return existsSync(vouchFor(spool, sessionId));
  return attempt(() => readdirSync(join(spool, "calls")))?.some((name) => name.endsWith(".vouched")) ?? false;
}

function vouchFor(spool: string, sessionId: string): string {
  return join(spool, "calls", `${digestOf(sessionId)}.vouched`);
}

function fileOf(spool: string, { name }: CallRecord, type: string): string {
  return join(spool, "calls", `${name}.${type}`);
}

/** A number is whole once its line has ended. */
function numberIn(spool: string, call: CallRecord, type: "pid" | "code"): number | undefined {
  const text = readIfThere(fileOf(spool, call, type));
  return text?.endsWith("\n") ? Number(text) : undefined;
}

/** "running", or how the kept call ended: undefined if it was cut short. */
export function keeperState(spool: string, call: CallRecord): "running" | Outcome | undefined {
  if (call.keeper === undefined) return undefined;
  // This comes first. A keeper that ends just after it has by then written all that it will.
  const lives = hasReader(join(spool, "questions", `${call.keeper.lifeline}.alive`));
  const code = numberIn(spool, call, "code");
  if (code === undefined) {
    if (lives) return "running";
    return readIfThere(fileOf(spool, call, "pid")) === undefined ? { status: "not-run" } : undefined;
  }
  if (KILLED.includes(code)) return undefined;
  const status = code === 0 ? "completed" : "failed";
  const output = readIfThere(fileOf(spool, call, "out")) ?? "";
  return call.keeper.type === "shell" ? { status, exitCode: code, output } : { status, output };
}

/** The keeper may still be waiting for jobs in the background. */
export function shellHasExited(spool: string, call: CallRecord): boolean {
  return existsSync(fileOf(spool, call, "exit"));
}

/** The keeper and all that it has started. Null unless it is running, since only then is its pid still its own. */
export function processesOf(spool: string, call: CallRecord): ProcessRecord | null {
  const pid = numberIn(spool, call, "pid");
  const processes = pid === undefined ? [] : [identify(pid)];
  if (call.keeper === undefined || keeperState(spool, call) !== "running") return null;
  return { processTag: call.keeper.processTag, host: ownHost(), processes };
}

/** A stop kills the keeper first, and from then on only this record leads to a process that outlives it. */
export function saveStopping(spool: string, call: CallRecord, processes: ProcessRecord | null): void {
  const path = fileOf(spool, call, "stopping");
  attempt(() =>
    processes === null ? rmSync(path, { force: true }) : writeWhole(path, JSON.stringify(processes)),
  );
}

/** The processes of a stop that was begun, and has not been seen to succeed. */
export function readStopping(spool: string, call: CallRecord): ProcessRecord | null {
  return JSON.parse(readIfThere(fileOf(spool, call, "stopping")) ?? "null");
}

/** What the agent's own report proves about a call that has no keeper. Undefined if the call may not be over. */
export function reportedOutcome(call: CallRecord, { failed, exitCode, output }: Report): Outcome | undefined {
  // Agents use a negative code, or 124, for a command that they stopped. Any code above 128 may be a signal's.
  const wasStopped = exitCode !== undefined && (exitCode < 0 || exitCode === 124 || exitCode > 128);
  if (wasStopped || call.startsJob) return undefined;
  const outcome = { status: failed ? "failed" : "completed", output: output.slice(-OUTPUT_BYTES) } as const;
  return exitCode === undefined ? outcome : { ...outcome, exitCode };
}

export function startsJob(command: string | undefined): boolean {
  return command !== undefined && STARTS_JOB.test(command);
}

/** Undefined if one of the files cannot be compared later. */
export function filesBefore(edits: readonly FileEdit[] | undefined): CallRecord["files"] {
  if (edits === undefined || edits.length === 0) return undefined;
  return attempt(() =>
    edits.map(({ path, apply }) => {
      const bytes = contentOf(path);
      const after = apply(bytes?.toString() ?? "");
      return { path, before: digestOf(bytes), after: after === undefined ? undefined : digestOf(after) };
    }),
  );
}

/** What the files show of an edit. It holds only once the agent can no longer be writing them. */
export function outcomeOnDisk({ files }: CallRecord): Outcome | undefined {
  const now = attempt(() => files?.map((file) => ({ ...file, digest: digestOf(contentOf(file.path)) })));
  if (now?.every(({ digest, after }) => digest === after)) return { status: "completed" };
  return now?.every(({ digest, before }) => digest === before) ? { status: "not-run" } : undefined;
}

function contentOf(path: string): Buffer | null {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats === undefined) return null;
  if (!stats.isFile() || stats.size > LARGEST_FILE_BYTES) throw new Error(`${path} is no small file`);
  return readFileSync(path);
}

function digestOf(content: Buffer | string | null): string {
  return content === null ? "absent" : createHash("sha256").update(content).digest("hex");
}
