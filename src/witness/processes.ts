// The witness as a decorator of the port to processes, so that whatever starts an agent can have it.
import { PROFILES } from "../agents/known.js";
import type { Processes } from "../core/processes.js";
import { forget, keptResults, sparingKeepers } from "./kept-results.js";
import { type Spawn, WitnessedLink } from "./link.js";

/** It witnesses each agent whose command names a profile, and spares the keepers of an orphan. */
export function witnessing(
  processes: Processes,
  { sparesOrphans }: { sparesOrphans: boolean } = { sparesOrphans: true },
): Processes {
  return {
    ...processes,
    keptResults,
    forget,
    async stopOrphan(record, options) {
      const spares = sparesOrphans && options.busySince !== null;
      const state = await processes.stopOrphan(
        record,
        spares ? sparingKeepers(record.processTag, options) : options,
      );
      if (state !== "stopped" || spares) return state;
      // A kept command that has dropped the agent's tag is known only to the spool.
      return (await forget(record.processTag)) ? "stopped" : "running";
    },
    spawn(agent, record, listener, onRecord) {
      const spawn: Spawn = (command, inner) => processes.spawn(command, record, inner, onRecord);
      if (agent.witness === undefined) return spawn(agent, listener);
      return new WitnessedLink(PROFILES[agent.witness], agent, record.processTag, listener, spawn);
    },
  };
}
