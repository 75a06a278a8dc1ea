// Which store this is, and whether it can be trusted to know all that has happened. The same on each back end.
import type { Clock } from "../base/clock.js";
import { AcpRetryError } from "../core/errors.js";

export type StoreKind = "outbox" | "ledger";

/** What a store needs from the program around it. */
export interface StoreContext {
  readonly clock: Clock;
  readonly warn: (message: string) => void;
}

export interface Identity {
  /** Random. It changes whenever records may have been lost. */
  readonly id: string;
  /** When an outbox was found to be a restored copy, until the user accepts that. A ledger only changes its id. */
  readonly restoredAt: number | null;
  /** Counts the write transactions of a SQLite file. */
  readonly commits: number | null;
}

export function newStoreId(clock: Clock): string {
  return clock.uniqueId().replaceAll("-", "");
}

/**
 * The identity of a store that may have lost commits. The new id stops every process that has it open, and
 * keeps a ledger's clients from taking "never seen" as proof.
 */
export function restoredIdentity(kind: StoreKind, clock: Clock): Pick<Identity, "id" | "restoredAt"> {
  return { id: newStoreId(clock), restoredAt: kind === "outbox" ? clock.now() : null };
}

/** To be called before a worker starts. */
export function refuseRestored({ restoredAt }: Identity, name: string): void {
  if (restoredAt === null) return;
  throw new AcpRetryError(
    "store-refused",
    `the outbox in ${name} is a restored copy, or has lost commits. It does not know what was sent since, and ` +
      "could send that again, so nothing was sent. Next: look at `acp-retry status`, cancel each prompt that " +
      "was done meanwhile, and run again with the option acceptRestored.",
  );
}

/** For a process that finds, in mid-run, that its store has gone back in time. */
export function lostCommits(kind: StoreKind, name: string, finding: string): AcpRetryError {
  const next =
    kind === "outbox"
      ? "Nothing more was sent, and the outbox is marked as a restored copy. Next: acp-retry status"
      : "The ledger has a new id, so its clients hold the prompts that were open. Start it again.";
  return new AcpRetryError("store-refused", `the ${kind} in ${name} has lost commits: ${finding}. ${next}`);
}

export function ledgerWasRestored(name: string): string {
  return `the ledger in ${name} is a copy, and may lack later turns. It has a new id, so clients hold the prompts that were open.`;
}

export function replacedWhileOpen(kind: StoreKind, name: string): AcpRetryError {
  return new AcpRetryError(
    "store-refused",
    `the ${kind} in ${name} was replaced or migrated, or marked as restored, while this process had it open. Start it again.`,
  );
}

export function newerFormat(name: string, format: number, newest: number): AcpRetryError {
  return new AcpRetryError(
    "store-refused",
    `${name} has format ${format}, from a newer acp-retry; this one reads up to ${newest}. ` +
      "Upgrade acp-retry. It was not changed.",
  );
}
