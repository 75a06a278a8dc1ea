// What is left in a spool after a crash of the agent or of us: keepers that still run, and results that nobody heard.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PROFILES } from "../agents/known.js";
import type { HookEvent } from "../agents/profile.js";
import { attempt } from "../base/attempt.js";
import type { ActionResult, KeptResults, KeptWait } from "../core/actions.js";
import type { ProcessState, StopOptions } from "../core/process-state.js";
import type { ProcessRecord } from "../core/processes.js";
import { isOwnHost } from "../process/host.js";
import { stopOrphan } from "../process/process-tree.js";
import {
  type CallRecord,
  isVouched,
  keeperState,
  type Outcome,
  outcomeOnDisk,
  processesOf,
  readCalls,
  readStopping,
  removeCall,
  reportedOutcome,
  saveStopping,
  setVouched,
} from "./call-record.js";
import { bellOf, hasReader, removeSpool, type SpoolSettings, spoolFor } from "./spool.js";

const POLL_MS = 50;
const NEVER = new AbortController().signal;

/** The same options, sparing the keepers of the turns that are unfinished. */
export function sparingKeepers(processTag: string, options: StopOptions): StopOptions {
  const { busySince, hurry } = options;
  const spool = ownSpool(processTag);
  if (spool === null || busySince === null || hurry.aborted) return options;
  const awaited = readCalls(spool).filter((call) => !call.abandoned && call.askedAt >= busySince);
  return { ...options, spared: awaited.flatMap((call) => attempt(() => processesOf(spool, call)) ?? []) };
}

/** We do not flush a spool to disk, so one from before a restart of the machine may lack what was written last. */
function ownSpool(processTag: string): string | null {
  const host = attempt(() => settingsOf(spoolFor(processTag)).host);
  return host !== undefined && isOwnHost(host) ? spoolFor(processTag) : null;
}

function settingsOf(spool: string): SpoolSettings {
  return JSON.parse(readFileSync(join(spool, "settings.json"), "utf8"));
}

export async function stopKeeper(spool: string, call: CallRecord): Promise<ProcessState> {
  const processes = attempt(() => readStopping(spool, call) ?? processesOf(spool, call));
  if (processes === undefined) return "unknown";
  if (processes === null) return "stopped";
  const save = (found: ProcessRecord | null): void => saveStopping(spool, call, found);
  const state = await stopOrphan(processes, { busySince: null, hurry: NEVER }, save);
  if (state === "stopped") save(null);
  return state;
}

/** Waits for the keepers of a session's last turn, and gives every result of that turn that is known. */
export async function keptResults(
  processTag: string,
  sessionId: string,
  { timeoutMs, signal }: KeptWait,
): Promise<KeptResults> {
  const spool = ownSpool(processTag);
  if (spool === null) return { results: [], running: false };
  const calls = readCalls(spool).filter((call) => call.sessionId === sessionId);
  const isRunning = (call: CallRecord): boolean => attempt(() => keeperState(spool, call)) === "running";
  const deadline = performance.now() + timeoutMs;
  const awaited = calls.filter((call) => !call.abandoned);
  while (awaited.some(isRunning) && !signal.aborted && performance.now() < deadline) await sleep(POLL_MS);
  const states = await Promise.all(awaited.map((call) => stopKeeper(spool, call)));

  const unheard = unheardEvents(spool).filter((event) => (event.sessionId ?? sessionId) === sessionId);
  const results = calls.flatMap((call): ActionResult[] => {
    const outcome = attempt(() => finalOutcome(spool, call, unheard));
    return outcome === undefined ? [] : [{ sessionId, toolCallId: call.toolCallId, ...outcome }];
  });
  const live = isVouched(spool, sessionId) && !unheard.some(({ type }) => type === "reconfigured");
  const running = states.some((state) => state !== "stopped");
  return { results, running, live, ...(states.includes("running") && { survives: true }) };
}

function finalOutcome(spool: string, call: CallRecord, unheard: readonly HookEvent[]): Outcome | undefined {
  if (call.outcome !== undefined) return call.outcome;
  if (call.keeper !== undefined) {
    const state = keeperState(spool, call);
    return state === "running" ? undefined : state;
  }
  // While we still answer the agent's questions, a call that has not started may yet.
  if (hasReader(bellOf(spool))) return undefined;
  if (call.gated && !unheard.some(({ type }) => type === "unknown-command")) return { status: "not-run" };
  // A dying agent reports its calls as failed, so only a success counts.
  const [report] = unheard.flatMap((event) =>
    event.type === "after" && event.toolCallId === call.toolCallId && !event.report.failed
      ? event.report
      : [],
  );
  return report === undefined ? outcomeOnDisk(call) : reportedOutcome(call, report);
}

/** What hooks reported after we had gone. */
function unheardEvents(spool: string): HookEvent[] {
  const folder = join(spool, "questions");
  const read = (name: string): HookEvent | null | undefined => {
    const [, event = ""] = readFileSync(join(folder, name), "utf8").split("\0");
    return PROFILES[settingsOf(spool).agent].hooks?.read(JSON.parse(event));
  };
  const names = attempt(() => readdirSync(folder)) ?? [];
  return names.filter((name) => name.endsWith(".tell")).flatMap((name) => attempt(() => read(name)) ?? []);
}

/**
 * Stops the keepers of a session, or of all, and drops their records. The spool goes once nothing needs it. If a
 * command will not die, this drops nothing and gives false.
 */
export async function forget(processTag: string, sessionId?: string): Promise<boolean> {
  const spool = ownSpool(processTag);
  if (spool === null || hasReader(bellOf(spool))) return true;
  const calls = readCalls(spool).filter((call) => call.sessionId === (sessionId ?? call.sessionId));
  if ((await Promise.all(calls.map((call) => stopKeeper(spool, call)))).includes("running")) return false;
  for (const call of calls) attempt(() => removeCall(spool, call));
  if (sessionId === undefined) {
    removeSpool(spool);
  } else {
    setVouched(spool, sessionId, false);
    removeIfSpent(spool);
  }
  return true;
}

export function removeIfSpent(spool: string): void {
  if (!isVouched(spool) && readCalls(spool).every((call) => call.told || call.abandoned)) removeSpool(spool);
}
