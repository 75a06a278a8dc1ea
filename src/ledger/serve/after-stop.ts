// What can outlive an agent that was stopped. A turn is recorded as lost only after these waits, since `interrupted`
// tells a client that the turn can do no more.
import { ownEnvelope } from "../../acp/envelope.js";
import { sleep } from "../../base/clock.js";
import { ACTION_RESULT, type KeptResults, WITNESS } from "../../core/actions.js";
import type { Loss } from "../../core/ledger.js";
import { KEPT_COMMAND_MS } from "../../core/limits.js";
import type { ProcessState } from "../../core/process-state.js";
import type { ProcessRecord } from "../../core/processes.js";
import { notificationIn } from "../agent-messages.js";
import type { HostedTurn } from "../hosted-turn.js";
import type { Ledger } from "../ledger.js";

/** Between two tries to stop a process that has outlived KILL. Each reads the process table. */
const SURVIVOR_POLL_MS = 1_000;

interface Waiting {
  readonly ledger: Ledger;
  /** Aborts when the server must stop now. */
  readonly hurry: AbortSignal;
  /** Aborts when it is asked to close. */
  readonly closing: AbortSignal;
}

/**
 * Lets the commands that keepers run for these turns finish, and logs their results ahead of each turn's end. Gives
 * the turns that are left running, since the server closes while a command of theirs will not die.
 */
export async function loseAfterKeepers(
  waiting: Waiting,
  record: ProcessRecord,
  turns: readonly HostedTurn[],
  loss: Loss,
): Promise<HostedTurn[]> {
  const { ledger, hurry } = waiting;
  const { processTag } = record;
  const survivors = new Map<HostedTurn, KeptResults>();
  const lose = async (turn: HostedTurn, kept: KeptResults | undefined): Promise<void> => {
    if (kept !== undefined && !turn.log.isEnding) logResults(turn, kept);
    turn.lose({ ...loss, mayGoOn: loss.mayGoOn || kept?.running === true });
    await ledger.processes.forget?.(processTag, turn.id.sessionId);
  };
  await Promise.all(
    turns.map(async (turn) => {
      const wait = { timeoutMs: KEPT_COMMAND_MS, signal: AbortSignal.any([hurry, turn.cancelled]) };
      const kept = await ledger.processes.keptResults?.(processTag, turn.id.sessionId, wait);
      if (kept?.survives) survivors.set(turn, kept);
      else await lose(turn, kept);
    }),
  );
  if (survivors.size === 0) return [];
  // Only now, since a stop by the agent's record spares no other turn's keeper.
  const processState = await outlastSurvivor(waiting, record);
  if (processState === "running") return [...survivors.keys()];
  const running = processState !== "stopped";
  await Promise.all([...survivors].map(([turn, kept]) => lose(turn, { ...kept, running })));
  return [];
}

function logResults(turn: HostedTurn, { live, results }: KeptResults): void {
  const { sessionId } = turn.id;
  if (live) turn.notification(notificationIn(ownEnvelope(WITNESS, { sessionId, live })));
  for (const result of results) turn.notification(notificationIn(ownEnvelope(ACTION_RESULT, { ...result })));
}

/**
 * Waits for a process that would not stop. Gives `running` if the server closes first. Its turns then stay `running`,
 * and the next server looks for the process.
 */
export async function outlastSurvivor(
  { ledger, hurry, closing }: Waiting,
  record: ProcessRecord,
): Promise<ProcessState> {
  let processState: ProcessState = "running";
  while (processState === "running") {
    await sleep(ledger.clock, SURVIVOR_POLL_MS, closing);
    if (closing.aborted) break;
    processState = await ledger.processes.stopOrphan(record, { busySince: null, hurry });
  }
  return processState;
}
