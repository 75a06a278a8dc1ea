import { type Entry, type Loss, UNSEEN_KEY } from "../../core/ledger.js";
import type { StoreContext } from "../identity.js";
import { interrupted, PAGE_CHARACTERS, PRUNE_BATCH, pruned, writeFor } from "../ledger-rules.js";
import type { EntryId, KeyedSession, LedgerStore, LogPart, Owner } from "../ledger-store.js";
import { LEDGER } from "./migrations.js";
import { SqliteFile } from "./sqlite-file.js";

interface EntryRow extends EntryId {
  readonly body: string;
}

const ENTRY_COLUMNS = "caller, session_id AS sessionId, key, body";

export class SqliteLedger implements LedgerStore {
  readonly id: string;
  readonly refused: LedgerStore["refused"];
  private readonly sql: SqliteFile["sql"];

  static async open(path: string, context: StoreContext): Promise<LedgerStore> {
    return new SqliteLedger(await SqliteFile.open(path, LEDGER, context), context.clock);
  }

  private constructor(
    private readonly file: SqliteFile,
    private readonly clock: StoreContext["clock"],
  ) {
    this.id = file.identity.id;
    this.refused = file.refused;
    this.sql = file.sql;
  }

  change(
    id: EntryId,
    decide: (entry: Entry, rivals: readonly Entry[]) => Entry,
    part?: LogPart,
  ): Promise<Entry> {
    return this.file.write(() => {
      const before = this.entry(id);
      const rivals = this.sql(
        `SELECT body FROM entries INDEXED BY entries_running
         WHERE caller = ? AND session_id = ? AND key != ? AND owner IS NOT NULL`,
      )
        .pluck()
        .all(id.caller, id.sessionId, id.key) as string[];
      const after = decide(before, rivals.map(parse<Entry>));
      if (part !== undefined) this.addLines(part);
      if (after !== before) this.save(id, before, after);
      return after;
    });
  }

  read(id: EntryId): Promise<Entry> {
    return this.file.read(() => this.entry(id));
  }

  hasTurns(caller: string, sessionId: string): Promise<boolean> {
    const query = `SELECT 1 FROM entries WHERE caller = ? AND session_id = ?
      AND (owner IS NOT NULL OR ended_at IS NOT NULL OR state = 'pruned')`;
    return this.file.read(() => this.sql(query).get(caller, sessionId) !== undefined);
  }

  private entry({ caller, sessionId, key }: EntryId): Entry {
    const body = this.sql("SELECT body FROM entries WHERE caller = ? AND session_id = ? AND key = ?")
      .pluck()
      .get(caller, sessionId, key);
    return body === undefined ? UNSEEN_KEY : parse<Entry>(body as string);
  }

  private save({ caller, sessionId, key }: EntryId, before: Entry, entry: Entry): void {
    const { owner, endedAt, dropAnswers, dropLines } = writeFor(before, entry, this.clock.now());
    this.sql("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)").run(
      ...[caller, sessionId, key, entry.state, owner, endedAt, JSON.stringify(entry)],
    );
    if (dropAnswers !== null) this.sql("DELETE FROM answers WHERE log = ?").run(dropAnswers);
    if (dropLines !== null) this.sql("DELETE FROM lines WHERE log = ?").run(dropLines);
  }

  append(part: LogPart): Promise<void> {
    return this.file.write(() => this.addLines(part));
  }

  private addLines({ log, from, lines }: LogPart): void {
    // Replaced, since a commit whose result was unknown is made again.
    const insert = this.sql("INSERT OR REPLACE INTO lines VALUES (?, ?, ?)");
    for (const [index, line] of lines.entries()) insert.run(log, from + index, line);
  }

  lines(log: string, from: number): Promise<string[]> {
    return this.file.read(() => {
      const page: string[] = [];
      let size = 0;
      const query = this.sql("SELECT line FROM lines WHERE log = ? AND number >= ? ORDER BY number").pluck();
      for (const line of query.iterate(log, from) as Iterable<string>) {
        page.push(line);
        size += line.length;
        if (size >= PAGE_CHARACTERS) break;
      }
      return page;
    });
  }

  answer(log: string, line: number, answer: unknown): Promise<void> {
    return this.file.write(() => {
      this.sql("INSERT OR IGNORE INTO answers VALUES (?, ?, ?)").run(log, line, JSON.stringify(answer));
    });
  }

  answers(log: string): Promise<Map<number, unknown>> {
    return this.file.read(() => {
      const rows = this.sql("SELECT number, answer FROM answers WHERE log = ?").raw().all(log);
      return new Map((rows as [number, string][]).map(([line, answer]) => [line, parse(answer)]));
    });
  }

  session(caller: string, key: string): Promise<KeyedSession | null> {
    return this.file.read(() => this.keyedSession(caller, key));
  }

  private keyedSession(caller: string, key: string): KeyedSession | null {
    const body = this.sql("SELECT body FROM sessions WHERE caller = ? AND key = ?").pluck().get(caller, key);
    return body === undefined ? null : parse<KeyedSession>(body as string);
  }

  bindSession(caller: string, key: string, session: KeyedSession, replace: boolean): Promise<KeyedSession> {
    return this.file.write(() => {
      const known = replace ? null : this.keyedSession(caller, key);
      if (known !== null) return known;
      this.sql("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)").run(caller, key, JSON.stringify(session));
      return session;
    });
  }

  saveOwner(owner: Owner): Promise<void> {
    return this.file.write(() => {
      this.sql("INSERT OR REPLACE INTO turn_owners VALUES (?, ?)").run(owner.id, JSON.stringify(owner));
    });
  }

  owners(): Promise<Owner[]> {
    return this.file.read(() =>
      (this.sql("SELECT body FROM turn_owners").pluck().all() as string[]).map(parse<Owner>),
    );
  }

  dropOwner(id: string, loss: Loss): Promise<void> {
    return this.file.write(() => {
      for (const row of this.sql(
        `SELECT ${ENTRY_COLUMNS} FROM entries INDEXED BY entries_running WHERE owner = ?`,
      ).all(id) as EntryRow[]) {
        const entry = parse<Entry>(row.body);
        this.save(row, entry, interrupted(entry, loss));
      }
      this.sql("DELETE FROM turn_owners WHERE id = ?").run(id);
    });
  }

  async prune(before: number): Promise<void> {
    for (let count = PRUNE_BATCH; count === PRUNE_BATCH; ) {
      count = await this.file.write(() => {
        const query = this.sql(`SELECT ${ENTRY_COLUMNS} FROM entries WHERE ended_at <= ? LIMIT ?`);
        const rows = query.all(before, PRUNE_BATCH) as EntryRow[];
        for (const row of rows) {
          const entry = parse<Entry>(row.body);
          this.save(row, entry, pruned(entry));
        }
        return rows.length;
      });
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

function parse<T>(json: string): T {
  return JSON.parse(json) as T;
}
