import { AcpRetryError, messageOf } from "../../core/errors.js";
import type { Database } from "./open-database.js";

interface Write {
  readonly work: () => unknown;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** Puts all the writes of one turn of the event loop into one transaction, so they share one fsync. */
export class GroupCommit {
  private waiting: Write[] = [];
  /** Inside a transaction this is a savepoint, so one refused write does not undo its neighbours. */
  private readonly atomically: (work: () => unknown) => unknown;

  constructor(private readonly db: Database) {
    this.atomically = db.transaction((work: () => unknown) => work());
  }

  write<T>(work: () => T): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      if (this.waiting.length === 0) setImmediate(() => this.flush());
      this.waiting.push({ work, resolve: resolve as Write["resolve"], reject });
    });
  }

  async read<T>(work: () => T): Promise<T> {
    try {
      return this.atomically(work) as T;
    } catch (error) {
      throw this.explain(error);
    }
  }

  flush(): void {
    const writes = this.waiting;
    this.waiting = [];
    if (writes.length === 0) return;
    try {
      this.db.exec("BEGIN IMMEDIATE");
      const answers = writes.map((write) => this.attempt(write));
      this.db.exec("COMMIT");
      // Only now: a caller takes the answer as leave to write to the agent.
      for (const answer of answers) answer();
    } catch (error) {
      // A commit that failed may still have reached the disk. Nothing is sent on it either way, and the
      // next run reads back what is there.
      for (const write of writes) write.reject(this.explain(error));
      if (this.db.open && this.db.inTransaction) this.db.exec("ROLLBACK");
    }
  }

  private attempt({ work, resolve, reject }: Write): () => void {
    try {
      const result = this.atomically(work);
      return () => resolve(result);
    } catch (error) {
      // Anything but a refusal of ours, such as a full disk, may have ended the whole transaction.
      if (!(error instanceof AcpRetryError)) throw error;
      return () => reject(error);
    }
  }

  private explain(error: unknown): AcpRetryError {
    if (error instanceof AcpRetryError) return error;
    if (!this.db.open) return new AcpRetryError("closed", `${this.db.name} is closed`);
    return new AcpRetryError("store-failed", `cannot use ${this.db.name}: ${messageOf(error)}`, {
      cause: error,
    });
  }
}
