import { sep } from "node:path";
import type { ProcessRow } from "./process-row.js";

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
