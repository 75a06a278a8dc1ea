import {
  checkRepeat,
  conversationIdOf,
  join,
  newPrompt,
  rejoin,
  type Submission,
} from "../core/admission.js";
import type { Assumption } from "../core/assumptions.js";
import { AcpRetryError } from "../core/errors.js";
import type { Block, Conversation, Decision, Prompt, TimelineEvent } from "../core/model.js";
import type { Standing } from "../core/record.js";
import { phaseOf, type State, statesIn } from "../core/states.js";
import type { Trouble } from "../core/verdicts.js";
import type { AgentRow, Claim, Exchange, Lease, Run, Store } from "./store.js";
import type { ConversationRow, Head, Tables } from "./tables.js";

/** Pruning goes in batches, so that a run in another process never waits long for the write lock. */
const PRUNE_BATCH = 1_000;
const UNDER_WAY = statesIn("in-flight", "held");

/** The store's rules, over tables in a SQLite file or in memory. */
export class LocalStore implements Store {
  constructor(
    private readonly tables: Tables,
    private readonly now: () => number,
  ) {}

  addPrompts(submissions: readonly Submission[]): Promise<string[]> {
    return this.tables.write(() => {
      const { fresh, conversations } = this.admit(submissions);
      for (const [prompt, content] of fresh.values()) {
        this.tables.insertPrompt(prompt, content);
        this.tables.addEvent(prompt.position, { type: "stored", at: prompt.updatedAt });
      }
      for (const conversation of conversations.values()) this.saveWithHead(conversation);
      return [...fresh.keys()];
    });
  }

  /** Checks every submission before any is written. */
  private admit(submissions: readonly Submission[]): {
    fresh: Map<string, [Prompt, readonly Block[]]>;
    conversations: Map<string, Conversation>;
  } {
    const fresh = new Map<string, [Prompt, readonly Block[]]>();
    const conversations = new Map<string, Conversation>();
    const first = this.tables.lastPosition() + 1;
    for (const submission of submissions) {
      const id = conversationIdOf(submission);
      const repeat = fresh.get(submission.key)?.[0] ?? this.tables.prompt(submission.key);
      if (repeat !== null) checkRepeat(submission, repeat);
      const known = conversations.get(id) ?? this.tables.conversation(id)?.conversation ?? null;
      if (repeat === null) {
        conversations.set(id, join(submission, known));
        fresh.set(submission.key, [
          newPrompt(submission, first + fresh.size, this.now()),
          submission.content,
        ]);
      } else if (known !== null && rejoin(submission, known) !== known) {
        conversations.set(id, rejoin(submission, known));
      }
    }
    return { fresh, conversations };
  }

  change(key: string, lease: Lease | null, decide: Decision): Promise<Standing> {
    return this.tables.write(() => {
      const prompt = this.tables.prompt(key);
      if (prompt === null) throw new AcpRetryError("unknown-key", `no prompt has the key ${key}`);
      const row = this.rowOf(prompt);
      if (lease !== null && (row.owner !== lease.run || row.epoch !== lease.epoch)) {
        throw new AcpRetryError("lease-lost", `another run has taken over the conversation of ${key}`);
      }
      const change = decide({ prompt, conversation: row.conversation }, row.head?.key === key);
      const at = this.now();
      const after = change.prompt === prompt ? prompt : { ...change.prompt, updatedAt: at };
      if (after !== prompt) this.tables.updatePrompt(after);
      if (change.text !== undefined) this.tables.setText(prompt.position, change.text);
      for (const happening of change.happenings) this.tables.addEvent(prompt.position, { ...happening, at });
      const touched = after !== prompt || change.conversation !== row.conversation;
      return this.standingOf(after, touched ? this.saveWithHead(change.conversation, row) : row);
    });
  }

  private saveWithHead(conversation: Conversation, known?: ConversationRow): ConversationRow {
    const { id } = conversation;
    const old = known ?? this.tables.conversation(id);
    const next = this.tables.firstIn(id, UNDER_WAY) ?? this.tables.firstIn(id, ["queued"]);
    const head: Head | null = next && {
      key: next.key,
      position: next.position,
      held: phaseOf(next.state) === "held",
      dueAt: next.dueAt,
    };
    // A conversation is parked over one prompt. The next one deserves a try of its own.
    const parkedBy = head !== null && head.key === old?.head?.key ? conversation.parkedBy : null;
    const row = {
      conversation: { ...conversation, parkedBy },
      head,
      owner: old?.owner ?? null,
      epoch: old?.epoch ?? 0,
    };
    this.tables.saveConversation(row);
    return row;
  }

  async prune(before: number): Promise<number> {
    for (let total = 0; ; ) {
      const pruned = await this.tables.write(() => {
        const prompts = this.tables.prunable(before, PRUNE_BATCH);
        for (const prompt of prompts) {
          const trouble = prompt.trouble && {
            cause: prompt.trouble.cause,
            detail: "the details were pruned",
          };
          const attempts = prompt.attempts.map((each) => ({
            ...each,
            preface: each.preface && "",
            spoiled: null,
          }));
          this.tables.updatePrompt({ ...prompt, attempts, trouble, pruned: true });
          this.tables.erase(prompt.position);
        }
        return prompts.length;
      });
      total += pruned;
      if (pruned < PRUNE_BATCH) return total;
    }
  }

  private rowOf(prompt: Prompt): ConversationRow {
    return this.tables.conversation(prompt.conversationId) as ConversationRow;
  }

  private standingOf(prompt: Prompt, row: ConversationRow = this.rowOf(prompt)): Standing {
    const halt = prompt.state === "queued" ? this.tables.setting("halt") : null;
    return {
      prompt,
      conversation: row.conversation,
      heldKey: row.head?.held ? row.head.key : null,
      owner: row.owner,
      halt: halt === null ? null : (JSON.parse(halt) as Trouble),
      text: prompt.attempts.length === 0 ? null : this.tables.text(prompt.position),
    };
  }

  private withPrompt<T>(key: string, otherwise: T, work: (prompt: Prompt) => T): Promise<T> {
    return this.tables.read(() => {
      const prompt = this.tables.prompt(key);
      return prompt === null ? otherwise : work(prompt);
    });
  }

  read(key: string): Promise<Standing | null> {
    return this.withPrompt(key, null, (prompt) => this.standingOf(prompt));
  }

  readAtRest(keys: readonly string[]): Promise<Standing[]> {
    return this.tables.read(() =>
      this.tables.keysAtRest(keys).map((key) => this.standingOf(this.tables.prompt(key) as Prompt)),
    );
  }

  list(states: readonly State[] | null, after: number, limit: number): Promise<Standing[]> {
    return this.tables.read(() => this.tables.prompts(states, after, limit).map((p) => this.standingOf(p)));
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

  exchanges(conversationId: string): Promise<Exchange[]> {
    return this.tables.read(() =>
      this.tables
        .promptsIn(conversationId)
        .filter((prompt) => prompt.attempts.length > 0)
        .map((prompt) => ({
          standing: this.standingOf(prompt),
          content: this.tables.content(prompt.position),
        })),
    );
  }

  changedElsewhere(): Promise<boolean> {
    return this.tables.read(() => this.tables.changedElsewhere());
  }

  async claimNext(run: number, busy: readonly string[]): Promise<Claim | null> {
    const next = (): ConversationRow | null => this.tables.nextConversation(run, busy, this.now());
    const claimOf = (row: ConversationRow): Claim => ({
      lease: { run, epoch: row.epoch },
      standing: this.standingOf(this.tables.prompt((row.head as Head).key) as Prompt, row),
    });
    // Most claims are for a conversation that the run owns already, and need no commit.
    const seen = await this.tables.read(() => {
      const row = next();
      return row === null ? null : row.owner === run ? claimOf(row) : "unowned";
    });
    if (seen !== "unowned") return seen;
    return this.tables.write(() => {
      if (!this.tables.runs().some(({ id }) => id === run)) {
        throw new AcpRetryError("lease-lost", "another run has taken over from this one");
      }
      const row = next();
      if (row === null) return null;
      const taken = row.owner === run ? row : { ...row, owner: run, epoch: row.epoch + 1 };
      this.tables.saveConversation(taken);
      return claimOf(taken);
    });
  }

  nextDue(run: number, busy: readonly string[]): Promise<number | null> {
    return this.tables.read(() => this.tables.nextDue(run, busy));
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
      const rival = this.tables.runs().find((run) => run.target !== target);
      if (!retarget) this.checkTarget(target);
      if (rival !== undefined) {
        throw new AcpRetryError(
          "wrong-target",
          `process ${rival.process.pid} is delivering this outbox to another agent: ${rival.target}`,
        );
      }
      if (retarget && (this.tables.setting("target") ?? target) !== target) {
        this.tables.setSetting("target", target);
        this.tables.setSetting("refuted", null);
      }
      this.tables.setSetting("halt", null);
      return this.tables.insertRun({ process, target, expiresAt: this.now() + leaseMs });
    });
  }

  private checkTarget(target: string): void {
    const bound = this.tables.setting("target");
    if (bound === null || bound === target) return;
    throw new AcpRetryError(
      "wrong-target",
      `this outbox belongs to another agent.\n  Its agent: ${bound}\n  Given now: ${target}\n` +
        "Use another --db, or add --retarget to send its open prompts to the new agent.",
    );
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
      this.checkTarget(target);
      if (this.tables.setting("target") === null) this.tables.setSetting("target", target);
    });
  }

  setHalt(halt: Trouble | null): Promise<void> {
    return this.tables.write(() => this.tables.setSetting("halt", halt && JSON.stringify(halt)));
  }

  refuted(): Promise<Assumption[]> {
    return this.tables.read(() => this.refutedNow());
  }

  refute(assumption: Assumption): Promise<void> {
    return this.tables.write(() => {
      this.tables.setSetting("refuted", JSON.stringify([...new Set([...this.refutedNow(), assumption])]));
    });
  }

  private refutedNow(): Assumption[] {
    return JSON.parse(this.tables.setting("refuted") ?? "[]") as Assumption[];
  }

  saveAgent(agent: AgentRow): Promise<void> {
    return this.tables.write(() => this.tables.saveAgent(agent));
  }

  removeAgent(mark: string): Promise<void> {
    return this.tables.write(() => this.tables.removeAgent(mark));
  }

  agents(): Promise<AgentRow[]> {
    return this.tables.read(() => this.tables.agents());
  }

  close(): Promise<void> {
    return this.tables.close();
  }
}
