/** For each step of starting up. Real agents take up to 20 s on a busy machine. */
export const START_MS = 60_000;
/** An agent that fails this often in a row will not come up by itself. */
export const FAILED_STARTS = 5;
/** Agents give the same error for an unknown session as for a passing fault, so only time can tell. */
export const LOAD_TRIES = 5;
/** How long an agent has to answer a turn after `session/cancel`. */
export const CANCEL_MS = 5_000;
/** How long turns may run on once their worker is closing, or their shared agent is to be stopped. As long as the default silence. */
export const DRAIN_MS = 600_000;
/** A tool may be silent for this many times as long as a model. */
export const TOOL_SILENCE_FACTOR = 6;
/** The most text that a kill of our own process can cost an unfinished turn. */
export const CHECKPOINT_MS = 1_000;
/** Idle sessions that one agent keeps open. Each holds memory there, and often MCP servers. */
export const OPEN_SESSIONS = 64;
/** How soon a run sees what other processes did: a send, a cancel, a resolve, a death. */
export const POLL_MS = 250;
export const HEARTBEAT_MS = 5_000;
/** Only matters for an owner that is frozen or out of sight. A dead one on this host is replaced at once. */
export const LEASE_MS = 30_000;
/** Under `stops-with-run`, a worker that has not renewed its lease for this long kills its own agent. */
export const UNRENEWED_MS = 20_000;
/** Under `stops-with-run`, an agent out of sight counts as stopped this long after its worker was evicted. */
export const EVICTED_MS = 20_000;
/** Rejoins in a row that bring nothing new. A link that dies at the same message each time never will. */
export const REJOIN_TRIES = 5;
/** How long `verify` may take. */
export const VERIFY_MS = 60_000;
/** Records that are read from the store at once. */
export const PAGE_SIZE = 1_000;

/** The longest wait for text that follows the end of a turn, and the wait before a turn is called empty. */
export const LATE_TEXT_MS = 1_000;
/** Each late action gets a wait of its own, until the session has been at them for this many whole waits. */
export const LATE_WAITS = 10;
/** How often we look whether the commands that a turn has left running are over. */
export const COMMAND_POLL_MS = 200;
/** How long recovery waits for a kept command to finish after its agent has died. */
export const KEPT_COMMAND_MS = 600_000;
/** How long an open permission request may hold up a worker that is closing. */
export const CLOSING_ASK_MS = 5_000;
/** How many turns of a worker may wait for a person without a slot. Each keeps a session open in the agent. */
export const TURNS_ASIDE = 32;
/** The most characters of a call's input that a person is shown. */
export const MAX_SHOWN_INPUT = 16_000;
/** The most characters of an action's output that are stored. */
export const MAX_OUTPUT = 8_000;

/** The most characters of an answer that are kept. A turn that says more is cancelled and held. */
export const MAX_TEXT = 32 * 1024 * 1024;
