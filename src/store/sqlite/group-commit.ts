import { AcpRetryError } from "../../core/errors.js";
import type { WriteHints } from "../tables.js";
import { type Database, describeFailure } from "./open-database.js";

/** How long a write that nothing waits for may wait for company. */
const PATIENCE_MS = 5;

interface Write {
  readonly work: () => unknown;
  readonly refusesFirst: boolean;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** For whoever keeps changes in memory during a transaction. */
export interface Staging {
  begun(): void;
  save(): void;
  forget(): void;
  ended(): void;
}

/** Puts all the writes of one turn of the event loop into one transaction, so they share one fsync. */
export class GroupCommit {
  private waiting: Write[] = [];
  private isDue = false;
  private patience: NodeJS.Timeout | undefined;
  /** Inside a transaction this is a savepoint, so one refused write does not undo its neighbours. */
  private readonly atomically: (work: () => unknown) => unknown;

  constructor(
    private readonly db: Database,
    private readonly staging?: Staging,
  ) {
    this.atomically = db.transaction((work: () => unknown) => work());
  }

  write<T>(work: () => T, { refusesFirst = false, deferred = false }: WriteHints = {}): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.waiting.push({ work, refusesFirst, resolve: resolve as Write["resolve"], reject });
      if (this.isDue) return;
      this.isDue = !deferred;
      if (deferred) this.patience ??= setTimeout(() => this.flush(), PATIENCE_MS);
      else setImmediate(() => this.flush());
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
    this.isDue = false;
    clearTimeout(this.patience);
    this.patience = undefined;
    if (writes.length === 0) return;
    try {
      this.db.exec("BEGIN IMMEDIATE");
      this.staging?.begun();
      const answers = writes.map((write) => this.attempt(write));
      this.staging?.save();
      this.db.exec("COMMIT");
      // Only now: a caller takes the answer as leave to write to the agent.
      for (const answer of answers) answer();
    } catch (error) {
      // A commit that failed may still have reached the disk. Nothing is sent on it either way, and the
      // next run reads back what is there.
      for (const write of writes) write.reject(this.explain(error));
      this.staging?.forget();
      if (this.db.open && this.db.inTransaction) this.db.exec("ROLLBACK");
    } finally {
      this.staging?.ended();
    }
  }

  private attempt({ work, refusesFirst, resolve, reject }: Write): () => void {
    // What the writes before it have staged must not be undone with it.
    if (!refusesFirst) this.staging?.save();
    try {
      const result = refusesFirst ? work() : this.atomically(work);
      return () => resolve(result);
    } catch (error) {
      // Anything but a refusal of ours, such as a full disk, may have ended the whole transaction.
      if (!(error instanceof AcpRetryError)) throw error;
      if (!refusesFirst) this.staging?.forget();
      return () => reject(error);
    }
  }

  private explain(error: unknown): AcpRetryError {
    if (error instanceof AcpRetryError) return error;
    if (!this.db.open) return new AcpRetryError("closed", `${this.db.name} is closed`);
    return new AcpRetryError("store-failed", `cannot use ${this.db.name}: ${describeFailure(error)}`, {
      cause: error,
    });
  }
}
