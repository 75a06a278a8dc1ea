// Tells whether this process is one of an agent's, so that a model which reads "acp-retry approve KEY" and runs it
// approves nothing. It is no sandbox: an agent that can write to the outbox can do anything.
import type { ProcessRecord } from "../core/processes.js";
import { isOwnHost } from "./host.js";
import { Membership } from "./membership.js";
import type { ProcessRow } from "./process-row.js";
import { systemTable } from "./process-table.js";
import { tagVariable } from "./process-tree.js";

const ANY_TAG = tagVariable({ processTag: "" });

/** Any tag counts, and not only those in `records`, since an agent behind `serve` is in no outbox. */
export async function isAgents(records: readonly ProcessRecord[]): Promise<boolean> {
  const isTag = (name: string): boolean => name.startsWith(ANY_TAG);
  if (Object.keys(process.env).some(isTag)) return true;
  const { rows } = await systemTable().list(new Set());
  if (lineageIn(rows).some((row) => row.hasVariable?.(ANY_TAG))) return true;
  return records.some((record) => {
    if (!isOwnHost(record.host)) return false;
    const membership = new Membership(record.processes, () => false);
    const { members } = membership.takeCensus(rows, new Set(), performance.now());
    return members.some(({ pid }) => pid === process.pid);
  });
}

/** This process and its ancestors. */
function lineageIn(rows: readonly ProcessRow[]): ProcessRow[] {
  const byPid = new Map(rows.map((row) => [row.pid, row]));
  const lineage = new Set<ProcessRow>();
  for (let row = byPid.get(process.pid); row && !lineage.has(row); row = byPid.get(row.parent))
    lineage.add(row);
  return [...lineage];
}
