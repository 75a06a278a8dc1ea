import type { ProcessState, StopOptions } from "../core/process-state.js";

/** One JSON-RPC message, not yet checked beyond its `jsonrpc` field. */
export type Message = Record<string, unknown>;

export interface LinkEnd {
  readonly cause: "agent-exited" | "link-closed" | "too-large" | "start-failed";
  /** A clause for people, such as "the agent exited (SIGKILL)". */
  readonly detail: string;
}

export interface LinkListener {
  /** Also called after `down`, until `stop` resolves: what a dying agent says is evidence. */
  message(message: Message): void;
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
