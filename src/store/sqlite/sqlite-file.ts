import { existsSync, unwatchFile, watchFile } from "node:fs";
import { dirname } from "node:path";
import { AcpRetryError, hasCode } from "../../core/errors.js";
import { cannot } from "../failures.js";
import { type Identity, replacedWhileOpen, type StoreContext } from "../identity.js";
import { connect, markIfCopy } from "./connect.js";
import { type Connection, isSameStore, PARTS, type Stamp, type Statement } from "./connection.js";
import { LockWait } from "./lock-wait.js";
import type { FileKind } from "./migrations.js";
import { type Folders, foldersOf, writeBack } from "./write-back.js";

/** Between commits, as during a long and silent turn, this is how soon a lost file is noticed. */
const WATCH_MS = 500;

export interface WriteHints {
  /** The work throws only before it has changed anything, so it needs no savepoint. */
  readonly refusesFirst?: boolean;
}

interface Write extends Required<WriteHints> {
  readonly work: () => unknown;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** Another process has written the store back, and the transaction must be made in the new file. */
const MOVED = Symbol("moved");

/**
 * The open file of an outbox or a ledger. A write resolves only once it is durable and the file is seen to be at
 * its path, because the caller takes that as leave to act.
 */
export class SqliteFile {
  readonly path: string;
  /** Resolves if the store can no longer be trusted. Every later call rejects with that error. */
  readonly refused: Promise<AcpRetryError>;
  private refusal: AcpRetryError | null = null;
  private announceRefusal: (error: AcpRetryError) => void = () => {};
  private readonly folders: Folders;
  private readonly writeLock: LockWait;
  private waiting: Write[] = [];
  private commitListener: (commits: number) => void = () => {};
  private isDue = false;
  private committing: Promise<void> | null = null;
  private writingBack: Promise<void> | null = null;
  private closing: Promise<void> | null = null;
  private readonly others = { commits: 0, dataVersion: null as unknown };

  static async open(path: string, kind: FileKind, context: StoreContext): Promise<SqliteFile> {
    const connection = await connect(path, kind, context);
    try {
      await new LockWait(connection.path, context).whenFree(() => markIfCopy(connection, context));
      return new SqliteFile(connection, context);
    } catch (error) {
      connection.close();
      throw cannot(`open ${connection.path}`, error);
    }
  }

  private constructor(
    private connection: Connection,
    private readonly context: StoreContext,
  ) {
    this.path = connection.path;
    this.folders = foldersOf(this.path);
    this.writeLock = new LockWait(this.path, context);
    this.refused = new Promise((resolve) => {
      this.announceRefusal = resolve;
    });
    for (const part of PARTS)
      watchFile(this.path + part, { persistent: false, interval: WATCH_MS }, this.onChange);
  }

  /** As of this process's last transaction. */
  get identity(): Identity {
    const { id, restoredAt, commits } = this.connection.stamp;
    return { id, restoredAt, commits };
  }

  currentIdentity(): Promise<Identity> {
    return this.read(() => this.identity);
  }

  /** Hears the count of commits after each one of this process, before its writes resolve. */
  onCommit(listener: (commits: number) => void): void {
    this.commitListener = listener;
  }

  /** Inside a read or a write: a number that goes up whenever another connection has committed. */
  get version(): number {
    const dataVersion = this.sql("PRAGMA data_version").pluck().get();
    if (dataVersion !== this.others.dataVersion) this.others.commits++;
    this.others.dataVersion = dataVersion;
    return this.others.commits;
  }

  /** For use inside a read or a write. Do not keep it: a file that is written back gets a new connection. */
  readonly sql = (text: string): Statement => this.connection.sql(text);

  /** Runs `work` on one snapshot. */
  async read<T>(work: () => T): Promise<T> {
    const attempt = (): T | typeof MOVED =>
      this.connection.transaction("DEFERRED", () => (this.checkStamp().moved ? MOVED : work()));
    try {
      for (;;) {
        const result = await new LockWait(this.path, this.context).whenFree(attempt);
        if (result !== MOVED) return result;
        await this.putBack();
      }
    } catch (error) {
      throw await this.explain(error);
    }
  }

  /**
   * Runs `work` once, under the write lock. All the writes of one turn of the event loop go into one transaction,
   * in the order made, and so share one fsync. An `AcpRetryError` from one of them undoes only that one.
   */
  write<T>(work: () => T, { refusesFirst = false }: WriteHints = {}): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.waiting.push({ work, refusesFirst, resolve: resolve as Write["resolve"], reject });
      this.schedule();
    });
  }

  /** Inside a write: undoes only this work if it throws. */
  private savepoint<T>(work: () => T): T {
    this.sql("SAVEPOINT write").run();
    try {
      const result = work();
      this.sql("RELEASE write").run();
      return result;
    } catch (error) {
      if (this.connection.db.inTransaction) this.connection.db.exec("ROLLBACK TO write; RELEASE write");
      throw error;
    }
  }

  /** Commits the writes that are waiting, and leaves the store at its path. */
  close(): Promise<void> {
    this.closing ??= this.finish();
    return this.closing;
  }

  private async finish(): Promise<void> {
    for (const part of PARTS) unwatchFile(this.path + part, this.onChange);
    try {
      for (this.flush(); this.committing !== null; this.flush()) await this.committing;
      if (this.refusal === null) await this.keepInPlace();
    } catch (error) {
      throw cannot(`write back ${this.path}`, error);
    } finally {
      this.connection.close();
    }
  }

  private schedule(): void {
    if (this.isDue) return;
    this.isDue = true;
    setImmediate(() => {
      this.isDue = false;
      this.flush();
    });
  }

  private flush(): void {
    if (this.committing !== null || this.waiting.length === 0) return;
    this.committing = this.commit().then((answers) => {
      this.committing = null;
      if (this.waiting.length > 0) this.schedule();
      for (const answer of answers) answer();
    });
  }

  /** Gives the functions that answer the writes. */
  private async commit(): Promise<(() => void)[]> {
    let writes: Write[] | null = null;
    const attempt = (): (() => void)[] | typeof MOVED => {
      const { connection } = this;
      let stamp: Stamp | null = null;
      const answers = connection.transaction("IMMEDIATE", () => {
        const before = this.checkStamp();
        if (before.moved) return MOVED;
        // Taken only now, so that those made during a wait for the lock join in.
        writes ??= this.waiting.splice(0);
        const changes = this.countChanges();
        const results = writes.map((write) => this.perform(write));
        if (this.countChanges() !== changes) stamp = connection.writeStamp(before);
        return results;
      });
      if (stamp !== null) {
        connection.committed(stamp);
        this.commitListener(connection.stamp.commits);
      }
      return answers;
    };
    try {
      for (;;) {
        const answers = await this.writeLock.whenFree(attempt);
        if (answers === MOVED || this.writingBack !== null || !this.connection.isInPlace())
          await this.putBack();
        if (answers !== MOVED) return answers;
      }
    } catch (error) {
      // A commit that failed may still have reached the disk. Nothing is sent on it either way, and the
      // next run reads back what is there.
      const failed: Write[] = writes ?? this.waiting.splice(0);
      const failure = await this.explain(error);
      return failed.map((write) => () => write.reject(failure));
    }
  }

  private countChanges(): unknown {
    return this.sql("SELECT total_changes()").pluck().get();
  }

  private perform({ work, refusesFirst, resolve, reject }: Write): () => void {
    try {
      const result = refusesFirst ? work() : this.savepoint(work);
      return () => resolve(result);
    } catch (error) {
      // Anything but a refusal of ours, such as a full disk, may have ended the whole transaction.
      if (!(error instanceof AcpRetryError)) throw error;
      return () => reject(error);
    }
  }

  /** Inside a transaction: makes sure that this is still the store that we opened. */
  private checkStamp(): Stamp {
    if (this.refusal !== null) throw this.refusal;
    const { connection } = this;
    const [known, found] = [connection.stamp, connection.readStamp()];
    if (!isSameStore(found, known) || found.format !== known.format || found.commits < known.commits)
      throw this.refuse(replacedWhileOpen(connection.kind.noun, this.path));
    connection.stamp = found;
    return found;
  }

  private refuse(error: AcpRetryError): AcpRetryError {
    this.refusal ??= error;
    this.announceRefusal(error);
    return error;
  }

  private readonly onChange = (): void => {
    // Where the whole project is being removed, we keep out of the way until the store is next written or closed.
    if (this.refusal !== null || !existsSync(dirname(dirname(this.path)))) return;
    // The next write tries again, and reports what fails.
    this.keepInPlace().catch(() => {});
  };

  private async keepInPlace(): Promise<void> {
    if (this.writingBack !== null || !this.connection.isInPlace()) await this.putBack();
  }

  private putBack(): Promise<void> {
    if (this.refusal !== null) return Promise.reject(this.refusal);
    this.writingBack ??= writeBack(this.connection, this.folders, this.context)
      .then(
        (next) => {
          this.connection.close();
          this.connection = next;
          this.others.dataVersion = null;
        },
        (error: unknown) => {
          throw hasCode(error, "store-refused")
            ? this.refuse(error)
            : cannot(`write back ${this.path}`, error);
        },
      )
      .finally(() => {
        this.writingBack = null;
      });
    return this.writingBack;
  }

  private async explain(error: unknown): Promise<AcpRetryError> {
    if (error instanceof AcpRetryError) return error;
    if (!this.connection.db.open) return new AcpRetryError("closed", `${this.path} is closed`);
    // "Malformed" is often the first sign that another file was copied over ours.
    await this.keepInPlace().catch(() => {});
    return this.refusal ?? cannot(`use ${this.path}`, error);
  }
}
