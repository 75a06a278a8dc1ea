// The port to the operating system's processes. src/process has the real one, and a simulation has its own.
import type { KeptResults, KeptWait } from "./actions.js";
import type { AgentLink, LinkListener } from "./link.js";
import type { ProcessState, StopOptions } from "./process-state.js";

/** The agents that src/agents has a profile for. */
export const AGENT_NAMES = ["claude", "codex", "opencode", "gemini"] as const;
export type AgentName = "claude" | "codex" | "opencode" | "gemini";

export interface AgentCommand {
  command: string;
  args: readonly string[];
  /** Added to our own environment. `undefined` takes a variable away. */
  env: Readonly<Record<string, string | undefined>>;
  /** The profile by which its actions are witnessed, if they are. */
  witness?: AgentName | undefined;
}

/** One process. Pids are reused, so it takes the host and the start time to name one. */
export interface ProcessId {
  host: string;
  pid: number;
  start: string;
}

/** All that a later run needs to find an agent again, and whatever it started. It is stored as JSON. */
export interface ProcessRecord {
  /** A random name, which the agent and its children carry in their environment. */
  processTag: string;
  host: string;
  /** The top process comes first. */
  processes: { pid: number; start: string }[];
  /** The real paths of the folders that it has been given to work in, the latest last. */
  folders?: string[];
  /** The names of its pipes, where the system shows them. Whoever holds one was started by it. */
  pipes?: string[];
}

export interface Processes {
  /** For an agent that is yet to start. Store it first: then a later run finds the agent even if we die at once. */
  newRecord(): ProcessRecord;
  /** Starts an agent. `onRecord` gets the record whenever it has grown, the first time before this returns. */
  spawn(
    agent: AgentCommand,
    record: ProcessRecord,
    listener: LinkListener,
    onRecord: (record: ProcessRecord) => void,
  ): AgentLink;
  /** Stops an agent that an earlier run left behind. It never rejects. */
  stopOrphan(record: ProcessRecord, options: StopOptions): Promise<ProcessState>;
  /** Waits for the commands that a session's last turn has left with keepers, and gives that turn's results. */
  keptResults?(processTag: string, sessionId: string, wait: KeptWait): Promise<KeptResults>;
  /** Those results are no longer needed. */
  forget?(processTag: string, sessionId: string): Promise<unknown>;
  own(): ProcessId;
  stateOf(other: ProcessId): Promise<ProcessState>;
}
