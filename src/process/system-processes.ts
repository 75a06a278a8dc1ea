import type { Processes } from "../core/processes.js";
import { spawnLink } from "./child.js";
import { ownProcess, processStateOf } from "./host.js";
import { newProcessRecord, stopOrphan } from "./process-tree.js";

export const systemProcesses: Processes = {
  newRecord: newProcessRecord,
  spawn: spawnLink,
  stopOrphan,
  own: ownProcess,
  stateOf: processStateOf,
};
