// Runs as a process of its own beside `acp-retry proxy`, and stops the proxy's agents when its stdin ends. An
// editor may end the proxy with SIGKILL, and a proxy has no outbox in which a later run would find them.
import { createInterface } from "node:readline";
import type { ProcessRecord } from "../core/processes.js";
import { stopOrphan } from "../process/process-tree.js";

const records = new Map<string, ProcessRecord>();
for await (const line of createInterface({ input: process.stdin })) {
  try {
    const processRecord = JSON.parse(line) as ProcessRecord;
    records.set(processRecord.processTag, processRecord);
  } catch {
    // The proxy was killed in the middle of the line. The one before it still names the agent.
  }
}
const hurry = new AbortController().signal;
const stopAndTidy = async (record: ProcessRecord): Promise<void> => {
  if ((await stopOrphan(record, { busySince: null, hurry })) !== "stopped") return;
  // Loaded only now, since most reapers are never needed and each one starts beside an agent.
  await (await import("../witness/kept-results.js")).forget(record.processTag);
};
await Promise.all([...records.values()].map(stopAndTidy));
