import type { Clock } from "../base/clock.js";
import { folderOf, type Submission } from "../core/admission.js";
import { isAsking } from "../core/approvals.js";
import type { Block, Decision, Prompt, TimelineEvent } from "../core/model.js";
import { wasAllDenied } from "../core/orders.js";
import { type Cost, withCost } from "../core/spending.js";
import { phaseOf, type State } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";
import { type Browsing, browseRows } from "./browse.js";
import type { Identity } from "./identity.js";
import { type ConversationRow, MemoryTables, type PromptRow } from "./memory-tables.js";
import { firstOf } from "./rows.js";
import { appendFor, CLAIMED_PROMPTS, evicted, settingsOnJoin, unknownKey } from "./rules.js";
import type {
  Added,
  AgentRow,
  Append,
  Claim,
  ClaimRequest,
  Claims,
  News,
  Query,
  Setting,
  Store,
  StoredPrompt,
  Totals,
  TranscriptRow,
  WorkerProcess,
  WorkerRow,
} from "./store.js";

/** An outbox that ends with its process. */
export class MemoryStore implements Store {
  readonly tables = new MemoryTables();
  private readonly workerRows = new Map<
    number,
    Omit<WorkerRow, "expired" | "heartbeat"> & { expiresAt: number }
  >();
  private lastWorker = 0;
  private readonly agentRows = new Map<string, string>();
  private readonly settings = new Map<Setting, string | null>();
  private readonly id: string;

  constructor(private readonly clock: Clock) {
    this.id = clock.uniqueId();
  }

  /** Every write goes through here. One that refuses does so before it has changed anything. */
  async commit<T>(work: () => T): Promise<T> {
    return work();
  }

  add(submissions: Iterable<Submission>): Promise<Added> {
    return this.commit(() => this.tables.add(submissions, this.clock.now()));
  }

  change(key: string, decide: Decision): Promise<StoredPrompt> {
    return this.commit(() => {
      const row = this.tables.rowOf(key);
      if (row === undefined) throw unknownKey(key);
      const head = this.tables.conversationOf(row.prompt).head?.position ?? null;
      const append = appendFor(this.stored(row, {}), head, decide, this.clock.now());
      if (append !== null) this.tables.write(append);
      return this.stored(row, { texts: true });
    });
  }

  prune(before: number): Promise<number> {
    return this.commit(() => this.tables.prune(before));
  }

  claim({ worker, limit, except, among, exceptFolders }: ClaimRequest): Promise<Claims> {
    return this.commit(() => {
      if (!this.workerRows.has(worker)) throw evicted();
      const now = this.clock.now();
      const [barred, wanted] = [new Set(except), among && new Set(among)];
      const candidates = [];
      let nextDue: number | null = null;
      let isScheduled = true;
      for (const row of this.tables.waiting) {
        const { id, pausedBy } = row.conversation;
        const { position, dueAt, updatedAt, priority, runAt } = row.head as Prompt;
        const isOurs = (row.owner ?? worker) === worker && (pausedBy ?? 0) < worker;
        if (!isOurs || barred.has(id) || wanted?.has(id) === false) continue;
        if (exceptFolders?.includes(folderOf(row.conversation, null))) continue;
        const due = Math.max(runAt, updatedAt > now ? 0 : dueAt);
        if (due <= now) {
          candidates.push({ head: position, paused_by: pausedBy ?? 0, priority, row });
        } else {
          nextDue = Math.min(nextDue ?? due, due);
          isScheduled &&= runAt > now;
        }
      }
      candidates.sort((a, b) => a.paused_by - b.paused_by || b.priority - a.priority || a.head - b.head);
      const { chosen, before } = firstOf(candidates, limit);
      return { claims: chosen.map(({ row }) => this.take(worker, row, before)), nextDue, isScheduled };
    });
  }

  private take(worker: number, row: ConversationRow, before: number): Claim {
    if (row.owner !== worker) Object.assign(row, { owner: worker, version: row.version + 1 });
    const head = row.head as Prompt;
    const positions =
      head.state === "queued"
        ? row.open.slice(0, CLAIMED_PROMPTS).filter((each) => each < before || each === head.position)
        : [head.position];
    const prompts = positions.map((each) => ({
      prompt: this.tables.at(each).prompt,
      content: this.tables.contentAt(each),
    }));
    return { conversation: row.conversation, version: row.version, prompts };
  }

  append(worker: number, append: Append): Promise<boolean> {
    return this.commit(() => {
      const row = this.tables.conversations.get(append.conversation.id);
      if (row?.owner !== worker || row.version !== append.version) return false;
      this.tables.write(append);
      return true;
    });
  }

  release(worker: number, conversationId: string): Promise<void> {
    return this.commit(() => {
      const row = this.tables.conversations.get(conversationId);
      if (row?.owner === worker) row.owner = null;
    });
  }

  async list(query: Query, limit: number): Promise<StoredPrompt[]> {
    const { keys, conversationId, states, only, after = 0 } = query;
    const named = keys && [...new Set(keys)].flatMap((key) => this.tables.rowOf(key) ?? []);
    const found: StoredPrompt[] = [];
    for (const row of named?.sort((a, b) => a.prompt.position - b.prompt.position) ?? this.tables.prompts) {
      const { prompt } = row;
      if (prompt.position <= after || (conversationId ?? prompt.conversationId) !== prompt.conversationId)
        continue;
      if (states?.includes(prompt.state) === false) continue;
      if (query.positions?.includes(prompt.position) === false) continue;
      const { head, conversation } = this.tables.conversationOf(prompt);
      if (only === "asking" && !isAsking(prompt)) continue;
      if (only === "scheduled" && prompt.runAt === 0) continue;
      if (only === "heads" && head?.position !== prompt.position) continue;
      if (only === "not-done" && prompt.state === "completed" && !wasAllDenied(prompt)) continue;
      if (only === "at-rest" && phaseOf(prompt.state) !== "final" && conversation.pausedBy === null) continue;
      if (found.push(this.stored(row, query)) === limit) break;
    }
    return found;
  }

  private stored({ prompt, text }: PromptRow, { texts, contents }: Query): StoredPrompt {
    const { conversation, owner, version, head } = this.tables.conversationOf(prompt);
    const halt = prompt.state === "queued" ? this.settings.get("halt") : null;
    return {
      view: {
        prompt,
        conversation,
        heldKey: head !== null && phaseOf(head.state) === "held" ? head.key : null,
        owner,
        halt: halt ? (JSON.parse(halt) as Failure) : null,
        text: texts ? text : null,
      },
      hasLongText: false,
      content: contents ? this.tables.contentAt(prompt.position) : null,
      version,
      isHead: head?.position === prompt.position,
    };
  }

  async count(): Promise<Partial<Record<State, number>>> {
    const counts: Partial<Record<State, number>> = {};
    for (const { prompt } of this.tables.prompts) counts[prompt.state] = (counts[prompt.state] ?? 0) + 1;
    return counts;
  }

  async totals(now: number): Promise<Totals> {
    let waitingSince: number | null = null;
    let cost: readonly Cost[] = [];
    for (const { prompt } of this.tables.prompts) {
      const since = Math.max(prompt.createdAt, prompt.runAt);
      if (prompt.state === "queued" && prompt.runAt <= now)
        waitingSince = Math.min(waitingSince ?? since, since);
      cost = withCost(cost, prompt.cost);
    }
    return { waitingSince, cost };
  }

  browse(): Browsing {
    return browseRows(() =>
      this.tables.prompts.map((row) => ({ ...this.stored(row, { contents: true }), timeline: row.timeline })),
    );
  }

  async content(position: number): Promise<Block[] | null> {
    return this.tables.contentAt(position);
  }

  async text(position: number): Promise<string | null> {
    return this.tables.at(position).text;
  }

  async timeline(position: number): Promise<TimelineEvent[]> {
    return [...this.tables.at(position).timeline];
  }

  async transcript(position: number, after: number, limit: number): Promise<TranscriptRow[]> {
    const entries = this.tables.at(position).transcript.slice(after, after + limit);
    return entries.map((entry, index) => ({ number: after + index + 1, entry }));
  }

  /** No other process can reach it. */
  watch(_news: News, _hear: () => void): () => void {
    return () => {};
  }

  join(process: WorkerProcess, target: string, retarget: boolean, leaseMs: number): Promise<number> {
    return this.commit(() => {
      const bound = this.settings.get("target") ?? null;
      for (const [name, value] of settingsOnJoin(bound, [...this.workerRows.values()], target, retarget))
        this.settings.set(name, value);
      const id = ++this.lastWorker;
      this.workerRows.set(id, { id, process, target, expiresAt: this.clock.now() + leaseMs });
      return id;
    });
  }

  renew(worker: number, leaseMs: number): Promise<boolean> {
    return this.commit(() => {
      const row = this.workerRows.get(worker);
      if (row !== undefined) row.expiresAt = this.clock.now() + leaseMs;
      return row !== undefined;
    });
  }

  async workers(): Promise<WorkerRow[]> {
    return [...this.workerRows.values()].map(({ expiresAt, ...row }) => {
      return { ...row, heartbeat: String(expiresAt), expired: expiresAt <= this.clock.now() };
    });
  }

  evict(worker: number, heartbeat?: string): Promise<void> {
    return this.commit(() => {
      if (heartbeat !== undefined && heartbeat !== String(this.workerRows.get(worker)?.expiresAt)) return;
      this.workerRows.delete(worker);
      for (const row of this.tables.conversations.values()) if (row.owner === worker) row.owner = null;
    });
  }

  saveAgent(agent: AgentRow): Promise<void> {
    return this.commit(() => void this.agentRows.set(agent.processTag, JSON.stringify(agent)));
  }

  removeAgent(processTag: string): Promise<void> {
    return this.commit(() => void this.agentRows.delete(processTag));
  }

  async agents(): Promise<AgentRow[]> {
    return [...this.agentRows.values()].map((json) => JSON.parse(json) as AgentRow);
  }

  async setting(name: Setting): Promise<string | null> {
    return this.settings.get(name) ?? null;
  }

  updateSetting(name: Setting, update: (value: string | null) => string | null): Promise<void> {
    return this.commit(() => void this.settings.set(name, update(this.settings.get(name) ?? null)));
  }

  async identity(): Promise<Identity> {
    return { id: this.id, restoredAt: null, commits: null };
  }

  async close(): Promise<void> {}
}
