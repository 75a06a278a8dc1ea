import type { Clock } from "../base/clock.js";
import type { Pause } from "../core/pause.js";
import { type Cost, rounded } from "../core/spending.js";
import { STATE_NAMES, type State, statesIn } from "../core/states.js";
import type { Cause } from "../core/verdicts.js";
import type { Store } from "../store/store.js";
import { readPause } from "./stored-records.js";

/** The times are epoch milliseconds. */
export interface PauseRecord {
  readonly cause: Cause;
  readonly detail: string;
  /** Both in ISO 8601. */
  readonly since: string;
  readonly nextTryAt: string;
}

/** How a whole outbox stands, whichever process asks. */
export interface Stats {
  readonly counts: Readonly<Record<State, number>>;
  /** Those that are `in-doubt` or `interrupted`. */
  readonly held: number;
  /** Since when the oldest queued prompt has waited, in ISO 8601. One with a `runAt` waits only from then. */
  readonly waitingSince: string | null;
  readonly pause: PauseRecord | null;
  /** The processes that deliver. One that was killed is listed until another replaces it, or for 30 s. */
  readonly workers: readonly { readonly host: string; readonly pid: number }[];
  /** Of all its prompts, with one amount for each currency. */
  readonly cost: readonly Cost[];
}

export async function statsOf(store: Store, clock: Clock): Promise<Stats> {
  const found = await store.count();
  const [{ waitingSince, cost }, workers] = await Promise.all([store.totals(clock.now()), store.workers()]);
  const counts = Object.fromEntries(
    STATE_NAMES.map((state) => [state, found[state] ?? 0]),
  ) as Stats["counts"];
  return {
    counts,
    held: statesIn("held").reduce((sum, state) => sum + counts[state], 0),
    waitingSince: waitingSince === null ? null : new Date(waitingSince).toISOString(),
    pause: pauseRecordOf(await readPause(store)),
    workers: workers.filter(({ expired }) => !expired).map(({ process: { host, pid } }) => ({ host, pid })),
    cost: cost.map(({ amount, currency }) => ({ amount: rounded(amount), currency })),
  };
}

export function pauseRecordOf(pause: Pause | null): PauseRecord | null {
  if (pause === null) return null;
  const { failure, since, nextTryAt } = pause;
  return { ...failure, since: new Date(since).toISOString(), nextTryAt: new Date(nextTryAt).toISOString() };
}
