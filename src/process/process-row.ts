/** A pid alone names nothing, since pids are reused. With the start time it names one process. */
export interface KnownProcess {
  readonly pid: number;
  /** A number in the table's own unit, which grows with time. Empty if it could not be read. */
  readonly start: string;
}

export interface ProcessRow extends KnownProcess {
  readonly parent: number;
  /** The pid of its session's leader. With `ps` it is the group's; Windows has neither. */
  readonly session: number | null;
  /** The latest time, in epoch ms, at which it can have started. Tables round the start down. */
  readonly startedBy: number;
  readonly zombie: boolean;
  /** Whether `NAME=value` is in the environment that it started with. False if that is hidden from us. */
  hasInEnvironment(entry: string): boolean;
  /** The same for any variable whose name begins so. */
  hasVariable?(prefix: string): boolean;
  /** Its working folder, where the system shows that. */
  folder?(): string | undefined;
  /** The names of the pipes that it has open, where the system shows them. */
  pipes?(): string[];
  /** It could be an agent's command, and the system hides its environment, so the lack of a tag proves nothing. */
  readonly mayHideTag?: boolean;
}

/** What costs more to read than a row, and is read only to tell commands from helpers. */
export interface ProcessDetails {
  readonly words: readonly string[];
  /**
   * `awaited`: it is waiting for a request on a pipe, as a server does. `none`: its input is a file or closed,
   * so nobody can send it one. `open`: neither, or the system does not show it.
   */
  readonly input: "awaited" | "open" | "none";
  /** Equal for processes that share their input. */
  readonly inputId?: string | undefined;
  /** It is computing, or waiting for a child. False where the system does not show it. */
  readonly busy: boolean;
}

export interface Listing {
  readonly rows: readonly ProcessRow[];
  /** The pids that exist, and were left unread as the caller allowed. */
  readonly skipped: readonly number[];
}

/** The system's list of processes. Its methods throw when it cannot be read: that is not "none". */
export interface ProcessTable {
  /** How often a running agent's tree is looked at, given what one look costs. */
  readonly watchMs: number;
  list(maySkip: ReadonlySet<number>): Promise<Listing>;
  /** Synchronous, so that nothing of ours comes between this check and a signal. */
  find(pids: readonly number[]): ProcessRow[];
  /** By pid. One that has ended is left out. */
  describe(pids: readonly number[]): Promise<Map<number, ProcessDetails>>;
  /** The pid that was given out last, where the system shows that. */
  lastPid?(): number;
  /** The names of the pipes on its standard input and outputs, where the system shows them. */
  stdioOf?(pid: number): string[];
}

export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | null)?.code;
}

/** Whether any process has this pid, be it a zombie or another user's. */
export function pidIsTaken(pid: number): boolean {
  // Zero and below would address whole groups.
  if (!Number.isInteger(pid) || pid <= 0) return false;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) !== "ESRCH";
  }
}
