import type { Submission } from "../core/admission.js";
import type { Assumption } from "../core/assumptions.js";
import type { Block, Conversation, Decision, Prompt, TimelineEvent } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import type { State } from "../core/states.js";
import type { Failure } from "../core/verdicts.js";
import {
  Batch,
  checkTarget,
  decideOn,
  evicted,
  PRUNE_BATCH,
  pruned,
  refutedIn,
  type Stored,
  settingsOnJoin,
  takenBy,
  UNDER_WAY,
  unknownKey,
  viewOf,
  withHead,
  withRefuted,
} from "./rules.js";
import type { AgentRow, Claim, Exchange, Lease, Lookahead, Run, Store } from "./store.js";
import type { Head, LocalRow, Tables } from "./tables.js";

/** A store over tables in a SQLite file or in memory. */
export class LocalStore implements Store {
  constructor(
    private readonly tables: Tables,
    private readonly now: () => number,
  ) {}

  readonly lookahead: Lookahead = {
    nextQueued: (id, after) =>
      this.tables.read(() => {
        const prompt = this.tables.firstQueued(id, after + 1);
        return prompt && { prompt, content: this.tables.content(prompt.position) };
      }),
    oldestWaiting: (run, busy) =>
      this.tables.read(
        () => this.tables.nextConversation(run, busy, Number.MAX_SAFE_INTEGER)?.head?.position ?? null,
      ),
  };

  addPrompts(submissions: Iterable<Submission>): Promise<string[]> {
    return this.tables.write(() => {
      const keys: string[] = [];
      let batch = this.newBatch();
      for (const submission of submissions) {
        batch.admit(submission);
        if (batch.fresh.size < this.tables.batchSize) continue;
        this.insert(batch, keys);
        batch = this.newBatch();
      }
      this.insert(batch, keys);
      return keys;
    });
  }

  private newBatch(): Batch {
    const first = this.tables.lastPosition() + 1;
    const stored: Stored = {
      prompt: (key) => this.tables.prompt(key),
      conversation: (id) => this.tables.conversation(id),
      position: (index) => first + index,
    };
    return new Batch(stored, this.now());
  }

  private insert({ fresh, conversations }: Batch, keys: string[]): void {
    for (const [prompt, content] of fresh.values()) {
      this.tables.insertPrompt(prompt, content);
      keys.push(prompt.key);
    }
    for (const [id, conversation] of conversations)
      this.saveWithHead(conversation, this.tables.conversation(id), null);
  }

  change(key: string, lease: Lease | null, decide: Decision, deferred?: boolean): Promise<PromptView> {
    const work = (): PromptView => {
      const prompt = this.tables.prompt(key);
      if (prompt === null) throw unknownKey(key);
      const row = this.rowOf(prompt);
      const at = this.now();
      const { prompt: after, conversation, touched, text, events } = decideOn(prompt, row, lease, decide, at);
      if (after !== prompt) this.tables.updatePrompt(after);
      if (text !== undefined) this.tables.setText(prompt.position, text);
      for (const event of events) this.tables.addEvent(prompt.position, { ...event, at });
      return this.viewOf(after, touched ? this.saveWithHead(conversation, row, after) : row);
    };
    return this.tables.write(work, { refusesFirst: true, deferred });
  }

  private saveWithHead(conversation: Conversation, old: LocalRow | null, changed: Prompt | null): LocalRow {
    const { id } = conversation;
    const staysHead = changed !== null && old?.head?.key === changed.key && UNDER_WAY.includes(changed.state);
    let queuedFrom = old?.queuedFrom ?? 0;
    if (changed?.state === "queued") queuedFrom = Math.min(queuedFrom, changed.position);
    const next = staysHead
      ? changed
      : (this.tables.firstUnderWay(id) ?? this.tables.firstQueued(id, queuedFrom));
    if (next?.state === "queued") queuedFrom = next.position;
    const row = Object.assign(withHead(conversation, old, next), { queuedFrom });
    this.tables.saveConversation(row);
    return row;
  }

  async prune(before: number): Promise<number> {
    for (let total = 0; ; ) {
      const count = await this.tables.write(() => {
        const prompts = this.tables.prunable(before, PRUNE_BATCH);
        for (const prompt of prompts) {
          this.tables.updatePrompt(pruned(prompt));
          this.tables.erase(prompt.position);
        }
        return prompts.length;
      });
      total += count;
      if (count < PRUNE_BATCH) return total;
    }
  }

  private rowOf(prompt: Prompt): LocalRow {
    return this.tables.conversation(prompt.conversationId) as LocalRow;
  }

  private viewOf(prompt: Prompt, row: LocalRow = this.rowOf(prompt)): PromptView {
    return viewOf(
      prompt,
      row,
      () => this.tables.setting("halt"),
      () => this.tables.text(prompt.position),
    );
  }

  private withPrompt<T>(key: string, otherwise: T, work: (prompt: Prompt) => T): Promise<T> {
    return this.tables.read(() => {
      const prompt = this.tables.prompt(key);
      return prompt === null ? otherwise : work(prompt);
    });
  }

  read(key: string): Promise<PromptView | null> {
    return this.withPrompt(key, null, (prompt) => this.viewOf(prompt));
  }

  readAtRest(keys: readonly string[]): Promise<PromptView[]> {
    return this.tables.read(() =>
      this.tables.keysAtRest(keys).map((key) => this.viewOf(this.tables.prompt(key) as Prompt)),
    );
  }

  cancelsAmong(keys: readonly string[]): Promise<string[]> {
    return this.tables.read(() => keys.filter((key) => this.tables.prompt(key)?.cancelRequested));
  }

  list(states: readonly State[] | null, after: number, limit: number): Promise<PromptView[]> {
    return this.tables.read(() => this.tables.prompts(states, after, limit).map((p) => this.viewOf(p)));
  }

  count(): Promise<Partial<Record<State, number>>> {
    return this.tables.read(() => this.tables.count());
  }

  content(key: string): Promise<Block[] | null> {
    return this.withPrompt(key, null, (prompt) => this.tables.content(prompt.position));
  }

  timeline(key: string): Promise<TimelineEvent[]> {
    return this.withPrompt(key, [], (prompt) => this.tables.timeline(prompt.position));
  }

  head(conversationId: string): Promise<PromptView | null> {
    return this.tables.read(() => {
      const head = this.tables.conversation(conversationId)?.head;
      return head ? this.viewOf(this.tables.prompt(head.key) as Prompt) : null;
    });
  }

  exchanges(conversationId: string): Promise<Exchange[]> {
    return this.tables.read(() =>
      this.tables
        .promptsIn(conversationId)
        .filter((prompt) => prompt.attempts.length > 0)
        .map((prompt) => ({
          view: this.viewOf(prompt),
          content: this.tables.content(prompt.position),
        })),
    );
  }

  changedElsewhere(): Promise<boolean> {
    return this.tables.read(() => this.tables.changedElsewhere());
  }

  async claimNext(run: number, busy: readonly string[], only?: readonly string[]): Promise<Claim | null> {
    const next = (): LocalRow | null => this.tables.nextConversation(run, busy, this.now(), only);
    const claimOf = (row: LocalRow): Claim => ({
      lease: { run, epoch: row.epoch },
      view: this.viewOf(this.tables.prompt((row.head as Head).key) as Prompt, row),
    });
    // Most claims are for a conversation that the run owns already, and need no commit.
    const seen = await this.tables.read(() => {
      const row = next();
      return row === null ? null : row.owner === run ? claimOf(row) : "unowned";
    });
    if (seen !== "unowned") return seen;
    return this.tables.write(() => {
      if (!this.tables.runs().some(({ id }) => id === run)) throw evicted();
      const row = next();
      if (row === null) return null;
      const taken = takenBy(run, row);
      this.tables.saveConversation(taken);
      return claimOf(taken);
    });
  }

  nextDue(run: number, busy: readonly string[], only?: readonly string[]): Promise<number | null> {
    return this.tables.read(() => this.tables.nextDue(run, busy, only));
  }

  release(run: number, conversationId: string | null): Promise<void> {
    return this.tables.write(() => {
      if (conversationId === null) return this.tables.releaseAll(run);
      const row = this.tables.conversation(conversationId);
      if (row?.owner === run) this.tables.saveConversation({ ...row, owner: null });
    });
  }

  joinRun(process: Run["process"], target: string, retarget: boolean, leaseMs: number): Promise<number> {
    return this.tables.write(() => {
      const settings = settingsOnJoin(this.tables.setting("target"), this.tables.runs(), target, retarget);
      for (const [name, value] of settings) this.tables.setSetting(name, value);
      return this.tables.insertRun({ process, target, expiresAt: this.now() + leaseMs });
    });
  }

  renewRun(run: number, leaseMs: number): Promise<boolean> {
    return this.tables.write(() => this.tables.renewRun(run, this.now() + leaseMs));
  }

  runs(): Promise<Run[]> {
    return this.tables.read(() =>
      this.tables.runs().map(({ expiresAt, ...run }) => ({ ...run, expired: expiresAt <= this.now() })),
    );
  }

  evictRun(run: number, onlyIfExpired: boolean): Promise<void> {
    return this.tables.write(() => {
      const row = this.tables.runs().find(({ id }) => id === run);
      if (row === undefined || (onlyIfExpired && row.expiresAt > this.now())) return;
      this.tables.releaseAll(run);
      this.tables.removeRun(run);
    });
  }

  bindTarget(target: string): Promise<void> {
    return this.tables.write(() => {
      checkTarget(this.tables.setting("target"), target);
      if (this.tables.setting("target") === null) this.tables.setSetting("target", target);
    });
  }

  setHalt(halt: Failure | null): Promise<void> {
    return this.tables.write(() => this.tables.setSetting("halt", halt && JSON.stringify(halt)));
  }

  refuted(): Promise<Assumption[]> {
    return this.tables.read(() => refutedIn(this.tables.setting("refuted")));
  }

  refute(assumption: Assumption): Promise<void> {
    return this.tables.write(() => {
      this.tables.setSetting("refuted", withRefuted(this.tables.setting("refuted"), assumption));
    });
  }

  saveAgent(agent: AgentRow): Promise<void> {
    return this.tables.write(() => this.tables.saveAgent(agent));
  }

  removeAgent(processTag: string): Promise<void> {
    return this.tables.write(() => this.tables.removeAgent(processTag));
  }

  agents(): Promise<AgentRow[]> {
    return this.tables.read(() => this.tables.agents());
  }

  close(): Promise<void> {
    return this.tables.close();
  }
}
