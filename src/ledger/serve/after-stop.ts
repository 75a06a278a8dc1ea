// What can outlive an agent that was stopped. A turn is recorded as lost only after these waits, since `interrupted`
// tells a client that the turn can do no more.
import { ownEnvelope } from "../../acp/envelope.js";
import { sleep } from "../../base/clock.js";
import { ACTION_RESULT, WITNESS } from "../../core/actions.js";
import type { Loss } from "../../core/ledger.js";
import { KEPT_COMMAND_MS } from "../../core/limits.js";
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

/** Lets the commands that keepers run for a turn finish, and logs their results ahead of the turn's end. */
export async function loseAfterKeepers(
  { ledger, hurry, closing }: Waiting,
  processTag: string,
  turn: HostedTurn,
  loss: Loss,
): Promise<void> {
  const { sessionId } = turn.id;
  const wait = { timeoutMs: KEPT_COMMAND_MS, signal: AbortSignal.any([hurry, turn.cancelled]) };
  let kept = await ledger.processes.keptResults?.(processTag, sessionId, wait);
  while (kept?.survives && !closing.aborted && !hurry.aborted) {
    await sleep(ledger.clock, SURVIVOR_POLL_MS, closing);
    kept = await ledger.processes.keptResults?.(processTag, sessionId, { ...wait, timeoutMs: 0 });
  }
  if (kept?.live && !turn.log.isEnding)
    turn.notification(notificationIn(ownEnvelope(WITNESS, { sessionId, live: true })));
  for (const result of turn.log.isEnding ? [] : (kept?.results ?? []))
    turn.notification(notificationIn(ownEnvelope(ACTION_RESULT, { ...result })));
  turn.lose({ ...loss, mayGoOn: loss.mayGoOn || kept?.running === true });
  await ledger.processes.forget?.(processTag, sessionId);
}

/** Waits for a process that would not stop. False if the server has to end first. */
export async function outlastSurvivor(
  { ledger, hurry }: Waiting,
  record: () => ProcessRecord,
): Promise<boolean> {
  do {
    await new Promise<void>((resolve) => ledger.clock.after(SURVIVOR_POLL_MS, resolve, { unref: true }));
    if (hurry.aborted) return false;
  } while ((await ledger.processes.stopOrphan(record(), { busySince: null, hurry })) === "running");
  return true;
}
