import { sep } from "node:path";
import type { KnownProcess, ProcessRow } from "./process-row.js";

/**
 * How long after we last saw a session of ours its id still counts as proof. The id cannot be reused
 * while anyone is in the session; after that, pids would have to go all the way round within this time.
 */
const JUST_SEEN_MS = 3000;

export interface Census {
  /** Alive and provably the agent's, oldest first. */
  readonly members: readonly ProcessRow[];
  /** Alive and perhaps the agent's. They are never signalled, and they bar the answer `stopped`. */
  readonly doubtful: readonly ProcessRow[];
}

/** Decides, from one listing after another, which processes belong to an agent. It does no I/O itself. */
export class Membership {
  readonly #isTagged: (row: ProcessRow) => boolean;
  /** The start of each member by pid. A dead one stays for as long as others may be traced to it. */
  readonly #recorded = new Map<number, string>();
  /** When each session led by a member was last seen with a member in it. */
  readonly #sessions = new Map<number, number>();

  constructor(recorded: readonly KnownProcess[], isTagged: (row: ProcessRow) => boolean) {
    this.#isTagged = isTagged;
    for (const { pid, start } of recorded) this.#recorded.set(pid, start);
  }

  get recorded(): KnownProcess[] {
    return Array.from(this.#recorded, ([pid, start]) => ({ pid, start }));
  }

  /** For a leader that we have just started, and that may be dead before the first listing. */
  sawSession(leader: number, now: number): void {
    this.#sessions.set(leader, now);
  }

  /** `spared` are the pids that must never be signalled, whatever the evidence. `now` is monotonic. */
  takeCensus(rows: readonly ProcessRow[], spared: ReadonlySet<number>, now: number): Census {
    this.#forgetReusedPids(rows);
    for (const [leader, seenAt] of this.#sessions) {
      if (now - seenAt > JUST_SEEN_MS) this.#sessions.delete(leader);
    }
    const members = this.#findMembers(
      rows.filter((row) => !spared.has(row.pid)),
      now,
    );
    const others = rows.filter((row) => !row.zombie && !members.has(row.pid));
    const doubtful = others.filter(
      (row) => this.#mayBeMember(row) || (spared.has(row.pid) && this.#isTagged(row)),
    );
    const living = [...members.values()].filter((row) => !row.zombie).sort(byAge);
    this.#forgetTheDead([...members.values(), ...doubtful]);
    return { members: living, doubtful };
  }

  #findMembers(rows: readonly ProcessRow[], now: number): Map<number, ProcessRow> {
    const members = new Map<number, ProcessRow>();
    let found = rows.filter((row) => this.#recorded.get(row.pid) === row.start || this.#isTagged(row));
    do {
      for (const row of found) {
        members.set(row.pid, row);
        this.#recorded.set(row.pid, row.start);
      }
      // A member inside it shows that the session is still the one that our leader began.
      for (const { session } of members.values()) {
        if (session !== null && this.#recorded.has(session)) this.#sessions.set(session, now);
      }
      found = rows.filter((row) => !members.has(row.pid) && this.#isKin(row, members.get(row.parent)));
    } while (found.length > 0);
    return members;
  }

  #isKin(row: ProcessRow, parent: ProcessRow | undefined): boolean {
    // Windows keeps the pid of a dead parent, which a younger process may since have taken.
    if (parent !== undefined && !isOlder(row, parent.start)) return true;
    return row.session !== null && this.#sessions.has(row.session);
  }

  #mayBeMember(row: ProcessRow): boolean {
    if (this.#recorded.has(row.pid)) return true;
    const start = this.#recorded.get(elderOf(row));
    return start !== undefined && !isOlder(row, start);
  }

  #forgetReusedPids(rows: readonly ProcessRow[]): void {
    for (const row of rows) {
      const start = this.#recorded.get(row.pid);
      if (start === undefined || start === "" || start === row.start) continue;
      this.#recorded.delete(row.pid);
      this.#sessions.delete(row.pid);
    }
  }

  /** Keeps the record from growing with every command that a long-lived agent runs. */
  #forgetTheDead(present: readonly ProcessRow[]): void {
    const needed = new Set(present.flatMap((row) => [row.pid, elderOf(row)]));
    for (const pid of this.#recorded.keys()) {
      if (!needed.has(pid) && !this.#sessions.has(pid)) this.#recorded.delete(pid);
    }
  }
}

/** The pid that a process still points to after its parent has died. */
function elderOf(row: ProcessRow): number {
  return row.session ?? row.parent;
}

function isOlder(row: ProcessRow, start: string): boolean {
  return Number(row.start) < Number(start);
}

function byAge(a: ProcessRow, b: ProcessRow): number {
  return Number(a.start) - Number(b.start) || a.pid - b.pid;
}

/**
 * Processes that nothing ties to the agent, and that look like its commands all the same: orphans, in a session
 * begun since the agent's start, at work in one of its folders or with an environment that we cannot read. That is
 * what is left of a command with no tag in sight whose agent died before we next looked. They are waited for, and
 * never signalled.
 */
export function straysAmong(
  others: readonly ProcessRow[],
  lineage: ReadonlySet<number>,
  agentStart: number,
  folders: readonly string[],
): ProcessRow[] {
  const byPid = new Map(others.map((row) => [row.pid, row]));
  const ownSession = byPid.get(process.pid)?.session;
  const isYoung = (row: ProcessRow | undefined): boolean =>
    row === undefined || Number(row.start) >= agentStart;
  return others.filter((row) => {
    if (row.zombie || !isYoung(row) || lineage.has(row.pid)) return false;
    // Windows has no sessions, and an orphan there keeps the pid of its dead parent.
    if (row.session === null) return row.mayHideTag === true && !byPid.has(row.parent);
    // An orphan goes to the first process, or to one of our ancestors that has asked for orphans.
    const isOrphan = row.parent !== process.pid && (row.parent <= 1 || lineage.has(row.parent));
    const inNewSession = row.session > 0 && !lineage.has(row.session) && isYoung(byPid.get(row.session));
    if (!isOrphan || !inNewSession || row.session === ownSession) return false;
    if (row.mayHideTag) return true;
    const folder = row.folder?.();
    return folder !== undefined && folders.some((each) => `${folder}${sep}`.startsWith(`${each}${sep}`));
  });
}
