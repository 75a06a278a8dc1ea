// Waits for another process's lock. SQLite's own wait would block the event loop, and say nothing.
import { readFileSync, statSync } from "node:fs";
import { sleep } from "../../base/clock.js";
import { seconds } from "../../core/duration.js";
import { AcpRetryError } from "../../core/errors.js";
import { codeOf } from "../failures.js";
import type { StoreContext } from "../identity.js";

/** Both count from the last sign of work, so a process that is storing a large inbox is waited for. */
const TELL_AFTER_MS = 3_000;
const GIVE_UP_AFTER_MS = 30_000;
const LONGEST_PAUSE_MS = 32;
/** A pause that took longer than this was our own freeze. */
const LONGEST_COUNTED_MS = 1_000;
/** In WAL mode, the write lock is a POSIX lock on this byte of the -shm file. */
const WRITE_LOCK_BYTE = 120;

/** Its callers share one deadline: after one has given up, the next does not wait all over again. */
export class LockWait {
  private waitedMs = 0;
  private hasTold = false;
  private lastWrite: number | undefined;

  constructor(
    private readonly path: string,
    private readonly context: StoreContext,
  ) {}

  /** Runs `attempt` at once, and again for as long as it finds the file locked. It must leave nothing open. */
  async whenFree<T>(attempt: () => T): Promise<T> {
    const { clock } = this.context;
    for (let pause = 1; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      try {
        const result = attempt();
        this.startOver();
        return result;
      } catch (error) {
        if (!codeOf(error).startsWith("SQLITE_BUSY")) throw error;
      }
      this.checkDeadline();
      const before = clock.monotonic();
      await sleep(clock, pause);
      this.waitedMs += Math.min(Math.max(clock.monotonic() - before, pause), LONGEST_COUNTED_MS);
    }
  }

  private startOver(): void {
    this.waitedMs = 0;
    this.hasTold = false;
  }

  private checkDeadline(): void {
    const lastWrite = statSync(`${this.path}-wal`, { throwIfNoEntry: false })?.mtimeMs;
    if (lastWrite !== this.lastWrite) this.startOver();
    this.lastWrite = lastWrite;
    const limit = seconds(GIVE_UP_AFTER_MS);
    if (this.waitedMs >= GIVE_UP_AFTER_MS) {
      const pid = holderOf(this.path);
      const next =
        pid === null
          ? "Find it with lsof, and resume or end it"
          : `Resume it (kill -CONT ${pid}) or end it (kill -KILL ${pid})`;
      throw new AcpRetryError(
        "store-failed",
        `cannot use ${this.path}: ${nameOf(pid)} has held its write lock for ${limit} without writing, ` +
          `and may be frozen. ${next}, and try again. Nothing is lost by either.`,
      );
    }
    if (this.waitedMs >= TELL_AFTER_MS && !this.hasTold) {
      this.hasTold = true;
      const holder = nameOf(holderOf(this.path));
      this.context.warn(`${holder} holds the write lock of ${this.path}. Waiting for up to ${limit}.`);
    }
  }
}

function nameOf(pid: number | null): string {
  return pid === null ? "another process" : `process ${pid}`;
}

/** Only Linux lists locks, and only those of processes in our pid namespace. */
function holderOf(path: string): number | null {
  try {
    const { ino } = statSync(`${path}-shm`, { bigint: true });
    const locks = readFileSync("/proc/locks", "utf8").matchAll(
      /^\d+: POSIX +\w+ +WRITE +([1-9]\d*) +\w+:\w+:(\d+) +(\d+) +(\d+)$/gm,
    );
    for (const [, pid, inode, from, to] of locks) {
      const covers = Number(from) <= WRITE_LOCK_BYTE && WRITE_LOCK_BYTE <= Number(to);
      if (covers && inode === String(ino)) return Number(pid);
    }
    return null;
  } catch {
    return null;
  }
}
