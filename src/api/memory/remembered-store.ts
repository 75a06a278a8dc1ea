// An outbox is all that knows which prompts were sent. If it vanishes, or an older copy takes its place, the next
// run would send them again. So we remember each outbox's id and count of commits outside the project, and compare
// when it is opened. A refusal leaves that memory as it is, so that trying again is refused too.
import { join } from "node:path";
import * as z from "zod";
import { AcpRetryError } from "../../core/errors.js";
import { refuseRestored, type StoreContext } from "../../store/identity.js";
import { IN_MEMORY, openStore, outboxExists } from "../../store/open-store.js";
import type { Store } from "../../store/store.js";
import { rerunSign } from "../environment.js";
import type { InboxMemory } from "./inbox-memory.js";
import { identityOf, type Location, locate } from "./location.js";
import { refuseOldCheckout } from "./old-checkout.js";
import { openStateFolder, type StateFolder } from "./state-folder.js";

/** Status, show and a dry run `look`. Resolve, cancel and prune `decide`. The first two are never refused. */
export type Purpose = "look" | "decide" | "store" | "deliver";

export interface Opening extends StoreContext {
  readonly db: string;
  readonly purpose: Purpose;
  readonly startAfresh?: boolean | undefined;
  readonly acceptRestored?: boolean | undefined;
  /** The file whose prompts are about to be stored. */
  readonly inbox?: InboxMemory | undefined;
}

const recordSchema = z.object({
  id: z.string(),
  /** The project's path, and the identities of its folder and of its repository. */
  project: z
    .object({ path: z.string(), folder: z.string().nullable(), git: z.string().nullable() })
    .nullable(),
});
type OutboxRecord = z.infer<typeof recordSchema>;

const AFRESH = "To start with no record of what was sent, add the option startAfresh.";

export async function openRememberedStore(opening: Opening): Promise<Store> {
  const { db, purpose } = opening;
  if (db === IN_MEMORY) return openStore(db, opening);
  const location = locate(db);
  const state = openStateFolder();
  const last = state && lastRecord(state, location);
  const adds = purpose === "store" || purpose === "deliver";
  if (!(await outboxExists(db))) {
    const loss = describeAbsence(location, last);
    if (loss !== null && !adds) opening.warn(loss);
    else if (loss !== null && !opening.startAfresh) throw refusal(loss, `Put it back. ${AFRESH}`);
    opening.inbox?.checkFor(null);
    if (!adds) return openStore(IN_MEMORY, opening);
  }

  const store = await openChecked(opening, location, state);
  try {
    const identity = await store.identity();
    const isRestored = identity.restoredAt !== null;
    if (purpose === "deliver") refuseRestored(identity, location.name);
    else if (isRestored)
      opening.warn(`the outbox ${location.name} is a restored copy, and may not know all that was sent`);
    const isOther = last !== null && last.id !== identity.id && !isRestored;
    if (isOther && !opening.startAfresh && !opening.acceptRestored) {
      const loss = `the outbox ${location.name} is not the one that was last used there`;
      if (adds) throw refusal(loss, "Put that one back. To go on with this one, add the option startAfresh.");
      opening.warn(loss);
    }
    opening.inbox?.checkFor(identity.id);
    if (adds && !isRestored) {
      await refuseOldCheckout(store, location, opening);
      const record: OutboxRecord = { id: identity.id, project: projectAt(location.project) };
      for (const name of location.recordNames) state?.write(name, record);
    }
    if (purpose !== "look" && state !== null) countCommits(store, state, identity.id);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}

/** Opens the store, and sees to it that one which has gone back in time is marked as a restored copy. */
async function openChecked(opening: Opening, location: Location, state: StateFolder | null): Promise<Store> {
  const { db } = opening;
  const store = await openStore(db, opening);
  let isBehind: boolean;
  try {
    const { id, restoredAt } = await store.identity();
    // The outbox's count is read after ours, since another process may be raising both.
    const highest = state?.highest(["commits", id]) ?? 0;
    isBehind = ((await store.identity()).commits ?? highest) < highest;
    if (isBehind && opening.purpose === "look")
      opening.warn(`the outbox ${location.name} is an older copy, and does not know all that was sent`);
    const needsChange = isBehind || (restoredAt !== null && opening.acceptRestored);
    if (!needsChange || opening.purpose === "look") return store;
  } catch (error) {
    await store.close();
    throw error;
  }
  await store.close();
  const { acceptRestored, markRestored } = await import("../../store/backups.js");
  // The mark is in the outbox itself. Otherwise a few cancels could raise its count until it passed for the newest.
  if (isBehind) await markRestored(db, opening);
  if (opening.acceptRestored) await acceptRestored(db, opening);
  return openStore(db, opening);
}

function countCommits(store: Store, state: StateFolder, id: string): void {
  if (store.onCommit === undefined) return;
  const counter = state.counter(["commits", id]);
  store.onCommit(counter.record);
  const close = store.close.bind(store);
  store.close = (): Promise<void> => close().finally(counter.close);
}

/** Null if none was used at this place, or if that was in an earlier project, as before a fresh clone. */
function lastRecord(state: StateFolder, { recordNames }: Location): OutboxRecord | null {
  const records = recordNames.map((name) => state.read(name, recordSchema));
  const [byPath, byIdentity] = records;
  if (byPath) return isMadeAnew(byPath) ? null : byPath;
  return byIdentity ?? null;
}

function isMadeAnew({ project: then }: OutboxRecord): boolean {
  const now = projectAt(then?.path ?? null);
  if (then === null || now === null) return false;
  return now.folder !== then.folder || (now.git !== null && then.git !== null && now.git !== then.git);
}

function projectAt(path: string | null): OutboxRecord["project"] {
  return path === null ? null : { path, folder: identityOf(path), git: identityOf(join(path, ".git")) };
}

/** Why an outbox should be here, or null if it may well be new. */
function describeAbsence({ name }: Location, last: OutboxRecord | null): string | null {
  if (last !== null) return `the outbox ${name} was used before, and is gone`;
  const sign = rerunSign();
  return sign && `this CI job is a re-run (${sign}), and the outbox of the earlier attempt is not at ${name}`;
}

function refusal(cause: string, next: string): AcpRetryError {
  return new AcpRetryError(
    "store-refused",
    `${cause}. Prompts that are done could be sent again, so nothing was stored or sent. Next: ${next}`,
  );
}
