import { setTimeout as delay } from "node:timers/promises";
import type { Assumption } from "../../core/assumptions.js";
import type { Failure } from "../../core/verdicts.js";
import { checkTarget, evicted, refutedIn, settingsOnJoin, takenBy, withRefuted } from "../rules.js";
import type { AgentRow, Claim, Run } from "../store.js";
import type { Setting } from "../tables.js";
import type { Database } from "./database.js";
import { Lanes } from "./lanes.js";
import { conversationFrom, STANDINGS, type StandingColumns, standingFrom } from "./rows.js";
import { digest, parse, type Sql } from "./sql.js";

/** By the database's clock. Nobody could renew while it was down, so a restart gives every lease a new term. */
const EXPIRED = `greatest(renewed_at, pg_postmaster_start_time()) + lease_ms * interval '1 ms' <= clock_timestamp()`;
const WORKABLE = `FROM @.conversations WHERE head IS NOT NULL
  AND coalesce(owner, $1) = $1 AND coalesce(parked_by, 0) < $1 AND id <> ALL($2)
  AND ($3::text[] IS NULL OR id = ANY($3))`;
const NEXT = `SELECT head ${WORKABLE} AND due_at <= $4 ORDER BY head LIMIT 1`;
/** What is due but locked makes the dispatcher ask again at once. This keeps that from spinning. */
const LOCKED_PAUSE_MS = 25;

/** The half of the store that is about runs: their leases, their target and their agents. */
export class PostgresRuns {
  protected readonly lanes = new Lanes();

  constructor(
    protected readonly db: Database,
    protected readonly now: () => number,
  ) {}

  async claimNext(run: number, busy: readonly string[], only?: readonly string[]): Promise<Claim | null> {
    const values = [run, busy.map((id) => digest(id)), only?.map((id) => digest(id)) ?? null, this.now()];
    const claimOf = (columns: StandingColumns): Claim => ({
      lease: { run, epoch: columns.epoch },
      view: standingFrom(columns),
    });
    // Most claims are for a conversation that the run owns already, and need no commit.
    const [seen] = await this.db.read<StandingColumns>(
      `SELECT ${STANDINGS} WHERE p.position = (${NEXT})`,
      ...values,
    );
    if (seen === undefined) return null;
    if (seen.owner === run) return claimOf(seen);
    const claim = await this.db.write(async (sql) => {
      // The lock makes an eviction wait, or it would miss this conversation and leave it to a run that is gone.
      if ((await sql("SELECT FROM @.runs WHERE id = $1 FOR KEY SHARE", run)).length === 0) throw evicted();
      const [next] = await sql<{ head: number }>(`${NEXT} FOR UPDATE SKIP LOCKED`, ...values);
      if (next === undefined) return null;
      const [columns] = (await sql(`SELECT ${STANDINGS} WHERE p.position = $1`, next.head)) as [
        StandingColumns,
      ];
      const { conversation, owner, epoch } = takenBy(run, conversationFrom(columns));
      await sql(
        "UPDATE @.conversations SET owner = $2, epoch = $3 WHERE id = $1",
        digest(conversation.id),
        owner,
        epoch,
      );
      return claimOf({ ...columns, owner, epoch });
    });
    return claim ?? delay(LOCKED_PAUSE_MS, null);
  }

  async nextDue(run: number, busy: readonly string[], only?: readonly string[]): Promise<number | null> {
    const [row] = await this.db.read<{ due: number | null }>(
      `SELECT min(due_at) AS due ${WORKABLE}`,
      run,
      busy.map((id) => digest(id)),
      only?.map((id) => digest(id)) ?? null,
    );
    return row?.due ?? null;
  }

  async release(run: number, conversationId: string | null): Promise<void> {
    const work = (sql: Sql): Promise<unknown> =>
      conversationId === null
        ? releaseAll(sql, run)
        : sql(
            "UPDATE @.conversations SET owner = NULL WHERE owner = $1 AND id = $2",
            run,
            digest(conversationId),
          );
    // A change that was made under the lease must land before the lease goes.
    await this.lanes.run(
      [`release ${conversationId}`],
      () => this.db.write(work),
      this.lanes.ended("leased "),
    );
  }

  joinRun(process: Run["process"], target: string, retarget: boolean, leaseMs: number): Promise<number> {
    // The lock on the target also makes runs join one at a time, so a later one has a higher id.
    return this.withSetting("target", async (sql, bound) => {
      for (const [name, value] of settingsOnJoin(bound, await runsIn(sql), target, retarget))
        await set(sql, name, value);
      const text =
        "INSERT INTO @.runs (body, renewed_at, lease_ms) VALUES ($1, clock_timestamp(), $2) RETURNING id";
      const [{ id }] = (await sql(text, JSON.stringify({ process, target }), leaseMs)) as [{ id: number }];
      return id;
    });
  }

  async renewRun(run: number, leaseMs: number): Promise<boolean> {
    const text = "UPDATE @.runs SET renewed_at = clock_timestamp(), lease_ms = $2 WHERE id = $1 RETURNING id";
    return (await this.db.repeatable("heartbeat", text, run, leaseMs)).length === 1;
  }

  runs(): Promise<Run[]> {
    return runsIn(this.db.read);
  }

  evictRun(run: number, onlyIfExpired: boolean): Promise<void> {
    return this.inLane(`run ${run}`, async (sql) => {
      const gone = await sql(
        `DELETE FROM @.runs WHERE id = $1 AND (NOT $2 OR ${EXPIRED}) RETURNING id`,
        run,
        onlyIfExpired,
      );
      if (gone.length === 1) await releaseAll(sql, run);
    });
  }

  bindTarget(target: string): Promise<void> {
    return this.withSetting("target", async (sql, bound) => {
      checkTarget(bound, target);
      if (bound === null) await set(sql, "target", target);
    });
  }

  setHalt(halt: Failure | null): Promise<void> {
    return this.inLane("settings", (sql) => set(sql, "halt", halt && JSON.stringify(halt)));
  }

  async refuted(): Promise<Assumption[]> {
    // One that is on its way to the database has been seen to be broken all the same.
    await this.lanes.ended("settings");
    const [row] = await this.db.read<{ value: string | null }>(
      "SELECT value FROM @.settings WHERE name = 'refuted'",
    );
    return refutedIn(row?.value ?? null);
  }

  refute(assumption: Assumption): Promise<void> {
    return this.withSetting("refuted", (sql, value) => set(sql, "refuted", withRefuted(value, assumption)));
  }

  saveAgent(agent: AgentRow): Promise<void> {
    return this.inLane(`agent ${agent.processTag}`, async (sql) => {
      await sql(
        "INSERT INTO @.agents VALUES ($1, $2) ON CONFLICT (mark) DO UPDATE SET body = $2",
        agent.processTag,
        JSON.stringify(agent),
      );
    });
  }

  removeAgent(processTag: string): Promise<void> {
    return this.inLane(`agent ${processTag}`, async (sql) => {
      await sql("DELETE FROM @.agents WHERE mark = $1", processTag);
    });
  }

  async agents(): Promise<AgentRow[]> {
    return (await this.db.read<{ body: string }>("SELECT body FROM @.agents")).map(({ body }) => parse(body));
  }

  private inLane<T>(name: string, work: (sql: Sql) => Promise<T>): Promise<T> {
    return this.lanes.run([name], () => this.db.write(work));
  }

  private withSetting<T>(name: Setting, work: (sql: Sql, value: string | null) => Promise<T>): Promise<T> {
    return this.inLane("settings", async (sql) => {
      const [row] = await sql<{ value: string | null }>(
        "SELECT value FROM @.settings WHERE name = $1 FOR UPDATE",
        name,
      );
      return work(sql, row?.value ?? null);
    });
  }
}

async function set(sql: Sql, name: Setting, value: string | null): Promise<void> {
  await sql("UPDATE @.settings SET value = $2 WHERE name = $1", name, value);
}

async function runsIn(sql: Sql): Promise<Run[]> {
  const rows = await sql<{ id: number; body: string; expired: boolean }>(
    `SELECT id, body, ${EXPIRED} AS expired FROM @.runs ORDER BY id`,
  );
  return rows.map(({ id, body, expired }) => ({
    id,
    ...parse<Pick<Run, "process" | "target">>(body),
    expired,
  }));
}

/** Locks in the order that a batch of prompts does, so that neither waits for the other in a ring. */
function releaseAll(sql: Sql, run: number): Promise<unknown> {
  return sql(
    `UPDATE @.conversations SET owner = NULL
     WHERE id IN (SELECT id FROM @.conversations WHERE owner = $1 ORDER BY id FOR UPDATE)`,
    run,
  );
}
