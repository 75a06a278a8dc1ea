// Opens stores for the tests, on a clock that the test moves.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe } from "node:test";
import { systemClock } from "../../src/base/clock.js";
import { hold } from "../../src/core/attempts.js";
import { begin, withConversation } from "../../src/core/change.js";
import { openStore } from "../../src/store/open-store.js";
import { contentOfKey, firstView, timelineOfKey, wholeView } from "../../src/store/reads.js";
import { answered, CUT, end, send, submission } from "../core/subjects.js";
import { newUrl, query, skip } from "../postgres/cluster.js";

export const PROCESS = { host: "here", pid: 4242, start: "1" };
export const LEASE_MS = 30_000;
export const QUIET = { clock: systemClock, warn() {} };

const root = mkdtempSync(join(tmpdir(), "acp-retry-store-"));
after(() => rmSync(root, { recursive: true, force: true }));

/** A path in an empty folder of its own. */
export const newPath = () => join(mkdtempSync(join(root, "case-")), "outbox.db");

/** Each gives the `db` of a new, empty store. A back end joins the suite with a line here. */
const BACK_ENDS = {
  SQLite: newPath,
  memory: () => ":memory:",
  Postgres: newUrl,
};

export async function openAt(t, db) {
  const clock = {
    now: 1_000,
    /** Leases in Postgres go by the database's clock, which a test cannot move. */
    async ageLeases(ms) {
      if (db.startsWith("postgres:")) await query(db, "UPDATE workers SET lease_ms = lease_ms - $1", [ms]);
      else clock.now += ms;
    },
  };
  const store = await openStore(db, { ...QUIET, clock: { ...systemClock, now: () => clock.now } });
  t.after(() => store.close());
  return { store, clock };
}

export function onEveryStore(define) {
  for (const [name, newDb] of Object.entries(BACK_ENDS)) {
    describe(name, { skip: name === "Postgres" && skip }, () =>
      define(async (t) => openAt(t, await newDb())),
    );
  }
}

/** The letter of a key such as "a1" is its conversation. */
export const prompts = (...keys) => keys.map((key) => submission(key, { conversation: key[0] }));
export const keysOf = (standings) => standings.map(({ prompt }) => prompt.key);
export const list = async (store, query = {}, limit = 1_000_000) =>
  (await store.list({ ...query, texts: true }, limit)).map(({ view }) => view);
export const allKeys = async (store) => keysOf(await list(store));
export const read = (store, key) => firstView(store, { keys: [key] });
export const content = contentOfKey;
export const timeline = timelineOfKey;
/** Gives the keys that were new. */
export const add = async (store, submissions) => (await store.add(submissions)).fresh;
/** As a user's order does, with no lease. */
export const change = async (store, key, decide) => wholeView(store, await store.change(key, decide));
export const setHalt = (store, halt) => store.updateSetting("halt", () => halt && JSON.stringify(halt));

export const joinRun = (store, target = "agent", retarget = false) =>
  store.join(PROCESS, target, retarget, LEASE_MS);
export const nextDue = async (store, worker, except = [], among = undefined) =>
  (await store.claim({ worker, limit: 1, except, among })).nextDue;
export const nextKey = async (store, worker, except = []) =>
  (await store.claim({ worker, limit: 1, except })).claims[0]?.prompts[0].prompt.key ?? null;

export const complete = (current) => end(send(current), answered("end_turn"));
export const doubt = (current) => hold(end(send(current), CUT), null);
export const parkFor = (run) => (current) => withConversation(begin(current), { pausedBy: run });
