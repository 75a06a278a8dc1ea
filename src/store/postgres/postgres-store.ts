import type { Submission } from "../../core/admission.js";
import type { Block, Decision, Prompt, TimelineEvent } from "../../core/model.js";
import type { PromptView } from "../../core/record.js";
import type { State } from "../../core/states.js";
import { checkLease, decideOn, PRUNE_BATCH, pruned, unknownKey } from "../rules.js";
import type { Claim, Exchange, Lease, Store } from "../store.js";
import { addPrompts, place } from "./intake.js";
import { SLOW_WRITE_MS } from "./limits.js";
import { OUTBOX_SCHEMA } from "./migrations.js";
import { openSchema } from "./open-schema.js";
import { PostgresRuns } from "./postgres-runs.js";
import {
  addEvents,
  conversationFrom,
  STANDINGS,
  type StandingColumns,
  saveAnswer,
  savePrompts,
  saveWithHeads,
  standingColumns,
  standingFrom,
} from "./rows.js";
import { digest, parse, type Sql } from "./sql.js";

/** How many conversations get their arrivals in one transaction. */
const ARRIVAL_BATCH = 200;
const POSITION = "(SELECT position FROM @.prompts WHERE key = $1)";

/** An outbox that many hosts share. Writes in different conversations do not wait for each other. */
export class PostgresStore extends PostgresRuns implements Store {
  private snapshot = "";

  static async open(url: string, now: () => number, warn: (message: string) => void): Promise<Store> {
    return new PostgresStore(await openSchema(url, OUTBOX_SCHEMA, warn), now);
  }

  addPrompts(given: Iterable<Submission>): Promise<string[]> {
    const submissions = [...given];
    const lanes = ["intake", ...submissions.map(({ key }) => `key ${key}`)];
    return this.lanes.run(lanes, () => this.db.write((sql) => addPrompts(sql, submissions, this.now())));
  }

  /** Brings in what callers' transactions have committed. Whoever looks first does it. */
  private async placeArrivals(): Promise<void> {
    for (;;) {
      const rows = await this.db.read<{ conversation: string }>(
        `SELECT conversation FROM @.arrivals ORDER BY number LIMIT ${ARRIVAL_BATCH}`,
      );
      const ids = rows.map(({ conversation }) => conversation);
      if (ids.length > 0) await this.db.write((sql) => place(sql, ids, [], this.now()));
      if (ids.length < ARRIVAL_BATCH) return;
    }
  }

  /** A key that is not found may be among the arrivals. */
  private async orArrived<T>(find: () => Promise<T | undefined>): Promise<T | undefined> {
    return (await find()) ?? this.placeArrivals().then(find);
  }

  change(key: string, lease: Lease | null, decide: Decision): Promise<PromptView> {
    return this.lanes.run(lease === null ? [`key ${key}`] : [`key ${key}`, `leased ${key}`], async () => {
      const asked = performance.now();
      const view = await this.orArrived(() => this.db.write((sql) => this.apply(sql, key, lease, decide)));
      if (view === undefined) throw unknownKey(key);
      // Our caller takes the answer as leave to send or grant. After a freeze or an outage it may be stale.
      if (lease !== null && performance.now() - asked > SLOW_WRITE_MS) {
        checkLease(
          key,
          conversationFrom((await standingColumns(this.db.read, key)) as StandingColumns),
          lease,
        );
      }
      return view;
    });
  }

  private async apply(
    sql: Sql,
    key: string,
    lease: Lease | null,
    decide: Decision,
  ): Promise<PromptView | undefined> {
    const locked = await sql(
      "SELECT FROM @.conversations WHERE id = (SELECT conversation FROM @.prompts WHERE key = $1) FOR UPDATE",
      digest(key),
    );
    if (locked.length === 0) return undefined;
    // A statement of its own: one that waited for the lock would still see the prompt as it was before.
    const columns = (await standingColumns(sql, key)) as StandingColumns;
    const before = parse<Prompt>(columns.prompt);
    const row = conversationFrom(columns);
    const at = this.now();
    const { prompt, conversation, events, text, touched } = decideOn(before, row, lease, decide, at);
    if (prompt !== before) await savePrompts(sql, [prompt]);
    if (text !== undefined) {
      columns.answer = text === null ? null : JSON.stringify(text);
      await saveAnswer(sql, prompt.position, columns.answer);
    }
    await addEvents(
      sql,
      events.map((event) => [prompt.position, { ...event, at }]),
    );
    const [after] = touched ? await saveWithHeads(sql, [conversation], () => row) : [row];
    return standingFrom(columns, prompt, after);
  }

  async prune(before: number): Promise<number> {
    for (let total = 0; ; ) {
      const count = await this.db.write((sql) => pruneSome(sql, before));
      total += count ?? 0;
      if (count === null) return total;
    }
  }

  async read(key: string): Promise<PromptView | null> {
    const columns = await this.orArrived(() => standingColumns(this.db.read, key));
    return columns === undefined ? null : standingFrom(columns);
  }

  private async standings(where: string, ...values: unknown[]): Promise<PromptView[]> {
    const rows = await this.db.read<StandingColumns>(`SELECT ${STANDINGS} WHERE ${where}`, ...values);
    return rows.map((columns) => standingFrom(columns));
  }

  async readAtRest(keys: readonly string[]): Promise<PromptView[]> {
    if (keys.length === 0) return [];
    return this.standings(
      "p.key = ANY($1) AND (p.rank IS NULL OR c.parked_by IS NOT NULL) ORDER BY p.position",
      keys.map((key) => digest(key)),
    );
  }

  async cancelsAmong(keys: readonly string[]): Promise<string[]> {
    if (keys.length === 0) return [];
    // The pattern only keeps the answer small. A cast to json would fail on a NUL.
    const rows = await this.db.read<{ body: string }>(
      `SELECT body FROM @.prompts WHERE key = ANY($1) AND body LIKE '%"cancelRequested":true%'`,
      keys.map((key) => digest(key)),
    );
    return rows
      .map(({ body }) => parse<Prompt>(body))
      .flatMap(({ key, cancelRequested }) => (cancelRequested ? [key] : []));
  }

  async list(states: readonly State[] | null, after: number, limit: number): Promise<PromptView[]> {
    await this.placeArrivals();
    return this.standings(
      "($1::text[] IS NULL OR p.state = ANY($1)) AND p.position > $2 ORDER BY p.position LIMIT $3",
      states,
      after,
      limit,
    );
  }

  async count(): Promise<Partial<Record<State, number>>> {
    await this.placeArrivals();
    const rows = await this.db.read<{ state: State; count: number }>(
      "SELECT state, count(*) FROM @.prompts GROUP BY state",
    );
    return Object.fromEntries(rows.map(({ state, count }) => [state, count]));
  }

  async content(key: string): Promise<Block[] | null> {
    const [row] = await this.db.read<{ blocks: string }>(
      `SELECT blocks FROM @.contents WHERE position = ${POSITION}`,
      digest(key),
    );
    return row === undefined ? null : parse(row.blocks);
  }

  async timeline(key: string): Promise<TimelineEvent[]> {
    // A decision on the journal must see every line that this process has handed in.
    await this.lanes.run([`key ${key}`], async () => {});
    const rows = await this.db.read<{ event: string }>(
      `SELECT event FROM @.timeline WHERE position = ${POSITION} ORDER BY number`,
      digest(key),
    );
    return rows.map(({ event }) => parse(event));
  }

  async head(conversationId: string): Promise<PromptView | null> {
    await this.placeArrivals();
    return (await this.standings("c.id = $1 AND p.position = c.head", digest(conversationId)))[0] ?? null;
  }

  async exchanges(conversationId: string): Promise<Exchange[]> {
    const rows = await this.db.read<StandingColumns & { blocks: string | null }>(
      `SELECT (SELECT blocks FROM @.contents WHERE position = p.position), ${STANDINGS}
       WHERE p.conversation = $1 ORDER BY p.position`,
      digest(conversationId),
    );
    return rows
      .map((row) => ({ view: standingFrom(row), content: parse<Block[] | null>(row.blocks ?? "null") }))
      .filter(({ view }) => view.prompt.attempts.length > 0);
  }

  /**
   * Any commit on the server changes its snapshot, so this errs only toward true. A counter would be a row that
   * every writer waits for, and NOTIFY takes a lock of the whole server at each commit.
   */
  async changedElsewhere(): Promise<boolean> {
    const before = this.snapshot;
    const [row] = await this.db.read<{ snapshot: string }>("SELECT pg_current_snapshot()::text AS snapshot");
    this.snapshot = row?.snapshot ?? "";
    return this.snapshot !== before;
  }

  override async claimNext(
    run: number,
    busy: readonly string[],
    only?: readonly string[],
  ): Promise<Claim | null> {
    await this.placeArrivals();
    return super.claimNext(run, busy, only);
  }

  async close(): Promise<void> {
    await this.lanes.ended();
    await this.db.close();
  }
}

/** Gives how many it pruned, or null if there was none to look at. */
async function pruneSome(sql: Sql, before: number): Promise<number | null> {
  const prunable = "FROM @.prompts WHERE rank IS NULL AND NOT pruned AND updated_at <= $1";
  const locked = await sql<{ id: string }>(
    `SELECT id FROM @.conversations WHERE id IN (SELECT conversation ${prunable} LIMIT ${PRUNE_BATCH}) ORDER BY id FOR UPDATE`,
    before,
  );
  if (locked.length === 0) return null;
  // Looked up again under the locks, since a rejected prompt may have been queued again.
  const rows = await sql<{ body: string }>(
    `SELECT body ${prunable} AND conversation = ANY($2) LIMIT ${PRUNE_BATCH}`,
    before,
    locked.map(({ id }) => id),
  );
  const prompts = rows.map(({ body }) => pruned(parse(body)));
  await savePrompts(sql, prompts);
  for (const table of ["contents", "answers", "timeline"]) {
    await sql(
      `DELETE FROM @.${table} WHERE position = ANY($1)`,
      prompts.map(({ position }) => position),
    );
  }
  return prompts.length;
}
