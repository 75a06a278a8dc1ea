/**
 * What is known of an agent and of all that it started.
 * `unknown`: it is out of our sight (another host, a stream), so it may still be at work.
 */
export type ProcessState = "stopped" | "running" | "unknown";

export interface StopOptions {
  /** When the oldest unfinished turn began, in epoch ms. Commands started since then get a grace period. */
  readonly busySince: number | null;
  /** Skips every wait that is left, and goes straight to KILL. */
  readonly hurry: AbortSignal;
  /** On the user's word, an orphan on another host or in another container has stopped by now. */
  readonly stoppedWithRun?: boolean;
  /** These, and all that they have started, are left running and do not count. A record is as in processes.ts. */
  readonly spared?: readonly { processTag: string; processes: { pid: number; start: string }[] }[];
}

/** A command that an agent has started. */
export interface RunningCommand {
  readonly pid: number;
  /** Its command line, cut short, for people to read. */
  readonly command: string;
}
