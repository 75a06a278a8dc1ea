// A worker's appends, releases and claims. Those that gather while one transaction is under way share the next.
import { phaseOf } from "../../core/states.js";
import type { Append, ClaimRequest } from "../store.js";
import { claim } from "./claims.js";
import type { Database } from "./database.js";
import type { NewsLine } from "./news.js";
import { saveAppends } from "./rows.js";
import { digest, type Sql } from "./sql.js";

/** With no `append`, it releases the conversation. */
interface LeasedWrite {
  readonly worker: number;
  readonly id: string;
  readonly append?: Append;
}

type Claimed = Awaited<ReturnType<typeof claim>>;

interface Group {
  readonly writes: LeasedWrite[];
  readonly claims: ClaimRequest[];
  readonly done: Promise<{ written: (boolean | "locked")[]; claimed: Claimed[] }>;
}

export class WorkerWrites {
  private gathering: Group | null = null;
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly db: Database,
    private readonly news: NewsLine,
    private readonly now: () => number,
  ) {}

  async write(worker: number, conversationId: string, append?: Append): Promise<boolean> {
    const write = { worker, id: digest(conversationId), append };
    const { writes, done } = this.group();
    const index = writes.push(write) - 1;
    let result = (await done).written[index];
    // It waits for its lock alone, so that the other conversations go on.
    if (result === "locked") [result] = await this.db.write((sql) => this.apply(sql, [write], ""));
    if (result === true && append !== undefined && comesToRest(append)) this.news.tellResultsSoon();
    return result === true;
  }

  async claim(request: ClaimRequest): Promise<Claimed> {
    const { claims, done } = this.group();
    const index = claims.push(request) - 1;
    return (await done).claimed[index] ?? null;
  }

  /** Resolves when all that has been handed in has had its turn. */
  ended(): Promise<unknown> {
    return this.last;
  }

  private group(): Group {
    if (this.gathering !== null) return this.gathering;
    const writes: LeasedWrite[] = [];
    const claims: ClaimRequest[] = [];
    const done = this.last
      .then(() => new Promise((resolve) => setImmediate(resolve)))
      .then(() => {
        this.gathering = null;
        return this.db.write(async (sql) => {
          const written = writes.length === 0 ? [] : await this.apply(sql, writes, "SKIP LOCKED");
          const claimed: Claimed[] = [];
          for (const request of claims) claimed.push(await claim(sql, request, this.now()));
          return { written, claimed };
        });
      });
    this.last = done.catch(() => {});
    this.gathering = { writes, claims, done };
    return this.gathering;
  }

  private async apply(
    sql: Sql,
    writes: readonly LeasedWrite[],
    ifLocked: "SKIP LOCKED" | "",
  ): Promise<(boolean | "locked")[]> {
    const rows = await sql<{ id: string; owner: number | null; version: number; head: number | null }>(
      `SELECT id, owner, version, head FROM @.conversations WHERE id = ANY($1) FOR UPDATE ${ifLocked}`,
      writes.map(({ id }) => id),
    );
    const locked = new Map(rows.map((row) => [row.id, row]));
    const appends: Append[] = [];
    const released: string[] = [];
    let freesWork = false;
    const results = writes.map(({ worker, id, append }) => {
      const row = locked.get(id);
      if (row === undefined) return "locked";
      // A second write for one conversation goes by itself, and so sees the first.
      locked.delete(id);
      if (row.owner !== worker || (append !== undefined && append.version !== row.version)) return false;
      if (append !== undefined) appends.push(append);
      else released.push(id);
      freesWork ||= append === undefined && row.head !== null;
      return true;
    });
    await saveAppends(sql, appends);
    if (released.length > 0)
      await sql("UPDATE @.conversations SET owner = NULL WHERE id = ANY($1)", released);
    if (freesWork) await this.news.tell(sql, "work");
    return results;
  }
}

function comesToRest({ conversation, prompts }: Append): boolean {
  return conversation.pausedBy !== null || prompts.some(({ prompt }) => phaseOf(prompt.state) === "final");
}
