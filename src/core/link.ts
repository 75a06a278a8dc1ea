import type { ProcessState, RunningCommand, StopOptions } from "./process-state.js";

/** One JSON-RPC message, not yet checked beyond its `jsonrpc` field. */
export type Message = Record<string, unknown>;

export interface LinkEnd {
  readonly cause: "agent-exited" | "link-closed" | "too-large" | "start-failed";
  /** A clause for people, such as "the agent exited (SIGKILL)". */
  readonly detail: string;
}

export interface LinkListener {
  /**
   * Also called after `down`, until `stop` resolves: what a dying agent says is evidence. `text` is the frame as it
   * was read, where a link has that, so that a relay need not serialise it again.
   */
  message(message: Message, text?: string): void;
  /** Output that is no frame, such as a banner. */
  noise(text: string): void;
  /** Called at most once, after the messages that had already arrived. Never called from inside `send`. */
  down(end: LinkEnd): void;
}

/** A two-way line of messages to one agent. */
export interface Link {
  /** False once the link is down or `stop` has closed its input. */
  readonly open: boolean;
  /** True once we have closed the agent's input or signalled it. What it reports from then on proves nothing. */
  readonly inputClosed: boolean;
  /** False only if no byte was handed to the transport. That is the whole proof behind `not-sent`. */
  send(message: Message): boolean;
  /** The agent's last lines of stderr. */
  stderrTail(): string[];
  /** Ends the agent and all that it started. A second call joins the first. It never rejects. */
  stop(options: StopOptions): Promise<ProcessState>;
}

/** What a turn has left running in the background. Neither method rejects. */
export interface BackgroundCommands {
  /**
   * The commands that the agent started at or after `since` (epoch ms, taken before the prompt was written) and
   * that still run, without their children and without the agent's own helpers. None where we see no processes.
   */
  commandsSince(since: number): Promise<RunningCommand[]>;
  /** Ends these commands and their children, with TERM and then KILL. The agent goes on. */
  stopCommands(commands: readonly RunningCommand[]): Promise<ProcessState>;
}

/** Lets a relay go no faster than its slower side. */
export interface FlowControl {
  /** Stops reading from the agent. Messages already read still arrive, and so does the rest once the link ends. */
  pause(): void;
  resume(): void;
  /** Null if there is room for more writes. Otherwise it resolves once there is, or once the link has ended. */
  drained(): Promise<void> | null;
}

/** A link that ends at the agent itself: a process that we started, or a stream. */
export interface AgentLink extends Link, BackgroundCommands, FlowControl {}
