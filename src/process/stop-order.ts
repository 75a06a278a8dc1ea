import { setTimeout as sleep } from "node:timers/promises";
import type { ProcessState, StopOptions } from "../core/process-state.js";
import type { Census } from "./membership.js";
import type { KnownProcess, ProcessRow } from "./process-row.js";

/** A command cut off halfway is worse than one that finished, so most are given the time to. */
const GRACE_MS = 5000;
/** An idle agent exits well within this once its input ends. */
const INPUT_CLOSED_MS = 1000;
/** Time to save a session and remove a lock file. */
const TERM_MS = 2000;
/** What outlasts KILL for this long is stuck in the kernel, or is another user's. */
const KILL_MS = 5000;
/** Short, because every restart of an agent waits for it. */
const POLL_MS = 15;

/** A quick look may pass over the pids that were strangers at the last one. */
export type Look = "quick" | "full";

export interface Sighting extends Census {
  readonly strays: readonly ProcessRow[];
}

export interface StoppableTree {
  readonly root: KnownProcess | undefined;
  /** Leaves these out of every later look. */
  spare?(records: NonNullable<StopOptions["spared"]>): void;
  /** Null when the process table cannot be read. */
  look(look: Look): Promise<Sighting | null>;
  /** Signals, in the order given, those that still are who they were. Returns their pids. */
  signal(members: readonly ProcessRow[], signal: NodeJS.Signals): number[];
}

/** The top process, when it is our own child: until Node reaps it, it is ours without any table. */
export interface OwnChild {
  hasExited(): boolean;
  closeInput(): void;
  kill(signal: NodeJS.Signals): void;
}

/** Grace for running commands, then the end of input, then TERM, then KILL. */
export function stopTree(
  tree: StoppableTree,
  child: OwnChild | null,
  options: StopOptions,
): Promise<ProcessState> {
  tree.spare?.(options.spared ?? []);
  return new Stop(tree, child, options).run();
}

class Stop {
  readonly #tree: StoppableTree;
  readonly #child: OwnChild | null;
  readonly #options: StopOptions;
  #census: Census | null = null;

  constructor(tree: StoppableTree, child: OwnChild | null, options: StopOptions) {
    this.#tree = tree;
    this.#child = child;
    this.#options = options;
  }

  async run(): Promise<ProcessState> {
    const graceEnds = performance.now() + GRACE_MS;
    // This look comes before anything is ended: a parent's death cuts the tie to its children.
    await this.#look("full");
    // Agents abort their commands when input ends, so the grace period has to come first.
    await this.#waitUntil(() => !this.#commandsRun(), graceEnds);
    if (this.#child !== null) {
      this.#child.closeInput();
      await this.#waitUntil(() => this.#isEmpty(), performance.now() + INPUT_CLOSED_MS);
    }
    if (!this.#options.hurry.aborted) {
      this.#signal("SIGTERM");
      await this.#waitUntil(() => this.#isEmpty(), performance.now() + TERM_MS);
    }
    await this.#killAll();
    await this.#waitUntil(() => !this.#census?.doubtful.length, graceEnds);
    if (!this.#isEmpty()) return this.#census === null ? "unknown" : "running";
    return this.#census?.doubtful.length === 0 ? "stopped" : "unknown";
  }

  /** A stray counts only if it is younger than a turn that is unfinished. */
  async #look(look: Look): Promise<void> {
    const seen = await this.#tree.look(look);
    const since = this.#options.busySince ?? Number.POSITIVE_INFINITY;
    const strays = seen?.strays.filter((row) => row.startedBy >= since) ?? [];
    this.#census = seen && { members: seen.members, doubtful: [...seen.doubtful, ...strays] };
  }

  #commandsRun(): boolean {
    const { busySince } = this.#options;
    if (busySince === null || this.#census === null) return false;
    return [...this.#census.members, ...this.#census.doubtful].some(
      (row) => row.pid !== this.#tree.root?.pid && row.startedBy >= busySince,
    );
  }

  #isEmpty(): boolean {
    return !this.#census?.members.length && (this.#child?.hasExited() ?? true);
  }

  async #waitUntil(isOver: () => boolean, deadline: number): Promise<void> {
    while (!isOver() && !this.#options.hurry.aborted && performance.now() < deadline) {
      await sleep(POLL_MS);
      await this.#look("quick");
    }
  }

  async #killAll(): Promise<void> {
    const deadline = performance.now() + KILL_MS;
    // A listing is no snapshot: it misses a process that forks and exits meanwhile. Hence two empty ones.
    let wasEmpty = this.#isEmpty();
    for (;;) {
      await this.#look(wasEmpty ? "full" : "quick");
      if (wasEmpty && this.#isEmpty()) return;
      wasEmpty = this.#isEmpty();
      if (wasEmpty) continue;
      this.#signal("SIGKILL");
      if (performance.now() >= deadline) return;
      await sleep(POLL_MS);
    }
  }

  #signal(signal: NodeJS.Signals): void {
    // Oldest first: a shell that outlived its command, even briefly, would go on to the next one.
    const signalled = this.#tree.signal(this.#census?.members ?? [], signal);
    if (!signalled.some((pid) => pid === this.#tree.root?.pid)) this.#child?.kill(signal);
  }
}
