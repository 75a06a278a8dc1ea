// The product's stores on the simulated disk. SQLite runs their real SQL, in a database that is in memory.
import Database from "better-sqlite3";
import { ledgerDisk, outboxDisk } from "./disk.mjs";
import {
  LEDGER,
  MemoryStore,
  OUTBOX,
  PromptTables,
  promptFrom,
  SqliteLedger,
  SqliteStore,
} from "./product.mjs";

/** As often as a SQLite store looks for the commits of others. */
const NEWS_MS = 250;

/** To make a database and prepare its statements takes longer than a schedule, so each is used again. */
class ReusedDatabase {
  #db = new Database(":memory:");
  #statements = new Map();

  constructor({ migrations }) {
    this.#db.exec("CREATE TABLE acp_retry (stamp TEXT NOT NULL) STRICT");
    for (const step of migrations) typeof step === "string" ? this.#db.exec(step) : step(this.#db);
    this.#db.exec("SAVEPOINT blank");
    this.atomically = this.#db.transaction((work) => work());
  }

  sql = (text) => {
    if (!this.#statements.has(text)) this.#statements.set(text, this.#db.prepare(text));
    return this.#statements.get(text);
  };

  /** Empties it, and gives as much of a `SqliteFile` as the stores use. */
  asNewFile(world, disk) {
    this.sql("ROLLBACK TO blank").run();
    const identity = { id: world.uniqueName("store"), restoredAt: null, commits: null };
    return {
      identity,
      sql: this.sql,
      refused: new Promise(() => {}),
      get version() {
        return disk.commitsOfOthers();
      },
      currentIdentity: async () => identity,
      read: async (work) => work(),
      write: (work, { refusesFirst } = {}) => disk.write(refusesFirst ? work : () => this.atomically(work)),
      onCommit() {},
      async close() {},
    };
  }
}

const databases = { outbox: new ReusedDatabase(OUTBOX), ledger: new ReusedDatabase(LEDGER) };

/** The memory store as if it were a file: its writes go to the disk, and all processes share it. */
class SharedMemoryStore extends MemoryStore {
  #watchers = new Set();

  constructor(world, disk) {
    super(world.clock);
    Object.assign(this, { world, disk });
  }

  commit(work) {
    return this.disk.write(work);
  }

  watch(_news, hear) {
    const watcher = { process: this.world.current, hear, isDue: false };
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  tellOthers() {
    const { world } = this;
    for (const watcher of this.#watchers) {
      if (watcher.process === world.current || watcher.isDue) continue;
      watcher.isDue = true;
      world.after(watcher.process, world.below(NEWS_MS), () => {
        watcher.isDue = false;
        if (this.#watchers.has(watcher)) watcher.hear();
      });
    }
  }
}

/** Each gives a function that opens the outbox in the current process. `onWrite` gets every `{ prompt, text }`. */
export const STORES = {
  memory(world, onWrite) {
    const disk = outboxDisk(world, () => {
      onWrite(store.tables.prompts);
      store.tellOthers();
    });
    const store = new (world.bug.store?.(SharedMemoryStore) ?? SharedMemoryStore)(world, disk);
    return () => store;
  },

  sqlite(world, onWrite) {
    const { sql } = databases.outbox;
    const tables = new PromptTables(sql);
    const parsed = new Map();
    const rowOf = (body) => {
      if (!parsed.has(body)) {
        const prompt = promptFrom(body);
        parsed.set(body, { prompt, text: tables.text(prompt.position) });
      }
      return parsed.get(body);
    };
    const disk = outboxDisk(world, () =>
      onWrite(sql("SELECT body FROM prompts ORDER BY position").pluck().all().map(rowOf)),
    );
    const file = databases.outbox.asNewFile(world, disk);
    return () => new SqliteStore(file, { clock: world.clock, warn: world.warn });
  },
};

/** An empty ledger with a new id. It takes the place of the one before it. */
export function newLedgerStore(world) {
  const file = databases.ledger.asNewFile(world, ledgerDisk(world));
  return new (world.bug.ledger?.(SqliteLedger) ?? SqliteLedger)(file, world.clock);
}
