// A conversation in the memory of the worker that owns it. Decisions are made here, and appended to the store.
import type { Clock } from "../base/clock.js";
import { AcpRetryError } from "../core/errors.js";
import type { Block, Conversation, Decision, Prompt, TimelineEvent } from "../core/model.js";
import type { PromptView } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import type { TranscriptEntry } from "../core/transcript.js";
import { contentOfKey, storedPrompts, storedTranscript, timelineOfKey, wholeView } from "../store/reads.js";
import { evicted, stamped, timed } from "../store/rules.js";
import type { Claim, PromptWrite, Store } from "../store/store.js";
import type { ConversationLog, Exchange } from "./context.js";

/** How long a change that blocks nothing may wait to share a commit. */
const DEFER_MS = 5;
/** A write that took longer than this may have outlasted the lease. */
export const SLOW_WRITE_MS = 1_000;
const ENDS_IN_HALF_A_CHARACTER = /[\ud800-\udbff]/;

export interface LeaseHolder {
  readonly id: number;
  readonly store: Store;
  readonly clock: Clock;
  /** Hears of each change once it is durable. */
  changed(before: PromptView, after: PromptView): void;
  fail(error: unknown): void;
}

/** A prompt that has been taken up, as it is after all decisions so far. */
interface Entry {
  prompt: Prompt;
  text: string | null;
  savedText: string | null;
  isHead: boolean;
  /** The user has corrected it since it was claimed, so what we know of it is void. */
  isReplaced: boolean;
  readonly asClaimed: Prompt;
  readonly content: readonly Block[] | null;
}

interface Outcome {
  readonly before: PromptView;
  readonly after: PromptView;
  readonly events: readonly TimelineEvent[];
  readonly transcript: readonly TranscriptEntry[] | undefined;
}

/** A change that is not yet durable. */
interface Unsaved {
  readonly entry: Entry;
  readonly decide: Decision;
  outcome: Outcome;
  readonly resolve: (view: PromptView) => void;
  readonly reject: (error: unknown) => void;
}

export class Lease implements ConversationLog {
  readonly worker: number;
  private conversation: Conversation;
  private version: number;
  /** The claimed prompts that have not been taken up yet. */
  private waiting: Claim["prompts"][number][];
  /** The prompt that is being worked on, and the one before it, whose end may not be durable yet. */
  private entries: Entry[] = [];
  private unsaved: Unsaved[] = [];
  private saving: Promise<void> | null = null;
  private isDue = false;
  private callOffTimer: (() => void) | null = null;
  private failure: { readonly error: unknown } | null = null;

  constructor(
    private readonly holder: LeaseHolder,
    claim: Claim,
    /** Called when the completion of the last claimed prompt has been handed to the store, and is not yet durable. */
    private readonly onFinishing?: () => void,
  ) {
    this.worker = holder.id;
    this.conversation = claim.conversation;
    this.version = claim.version;
    this.waiting = [...claim.prompts];
  }

  /** Takes up the next of the claimed prompts. Each after the first may go only once the last is completed. */
  async next(): Promise<PromptView | null> {
    const last = this.entries.at(-1);
    const claimed =
      last === undefined || last.prompt.state === "completed" ? this.waiting.shift() : undefined;
    if (claimed === undefined) return null;
    const { prompt, content } = claimed;
    const entry: Entry = {
      prompt,
      asClaimed: prompt,
      content,
      text: null,
      savedText: null,
      isHead: true,
      isReplaced: false,
    };
    this.entries = last === undefined ? [entry] : [last, entry];
    if (prompt.attempts.length > 0)
      entry.text = entry.savedText = await this.holder.store.text(prompt.position);
    return this.viewOf(entry);
  }

  async change(key: string, decide: Decision, deferred?: boolean): Promise<PromptView> {
    if (this.failure !== null) throw this.failure.error;
    const entry = this.entryOf(key);
    if (entry === undefined) throw new AcpRetryError("wrong-state", `${key} is no longer being worked on`);
    if (entry.isReplaced) return this.viewOf(entry);
    const outcome = this.apply(entry, decide);
    // Nothing acts on a completion but the next attempt, which is appended behind it and waits for both. So the
    // two share one commit. Users hear of the completion through `changed`, and so only once it is durable.
    const goesAhead = outcome.after.prompt.state === "completed" && this.waiting.length > 0;
    const saved = new Promise<PromptView>((resolve, reject) => {
      this.unsaved.push({ entry, decide, outcome, resolve, reject });
    });
    if (deferred || goesAhead)
      this.callOffTimer ??= this.holder.clock.after(DEFER_MS, () => void this.save());
    else void this.save();
    if (!goesAhead) return saved;
    saved.catch(this.holder.fail);
    return outcome.after;
  }

  private entryOf(key: string): Entry | undefined {
    return this.entries.find(({ prompt }) => prompt.key === key);
  }

  private apply(entry: Entry, decide: Decision): Outcome {
    const before = this.viewOf(entry);
    const { prompt, conversation, events, text, transcript } = decide(before, entry.isHead);
    const at = this.holder.clock.now();
    entry.prompt = stamped(entry.prompt, prompt, at);
    if (text !== undefined) entry.text = text;
    // A pause is about one prompt. The next one deserves a try of its own.
    const isOver = phaseOf(prompt.state) === "final" && conversation.pausedBy !== null;
    this.conversation = isOver ? { ...conversation, pausedBy: null } : conversation;
    return {
      before,
      after: this.viewOf(entry),
      events: events.map((event) => timed(event, at)),
      transcript,
    };
  }

  private viewOf({ prompt, text }: Entry): PromptView {
    const heldKey = phaseOf(prompt.state) === "held" ? prompt.key : null;
    return { prompt, conversation: this.conversation, heldKey, owner: this.worker, halt: null, text };
  }

  /** Resolves once every change so far is durable or has been refused. */
  save(): Promise<void> {
    this.isDue = this.unsaved.length > 0;
    if (this.isDue) this.saving ??= this.saveWhileDue();
    return this.saving ?? Promise.resolve();
  }

  private async saveWhileDue(): Promise<void> {
    try {
      while (this.isDue) await this.append();
    } catch (error) {
      // What is in memory is now ahead of the store, so no later decision may rest on it.
      this.failure = { error };
      for (const { reject } of this.unsaved.splice(0)) reject(error);
    } finally {
      this.saving = null;
    }
  }

  private async append(): Promise<void> {
    const { store, clock } = this.holder;
    this.isDue = false;
    this.callOffTimer?.();
    this.callOffTimer = null;
    const count = this.unsaved.length;
    if (count === 0) return;
    const writes = writesOf(this.unsaved);
    const { conversation, version } = this;
    const current = this.entries.at(-1) as Entry;
    const pausedAt = current.isHead ? current.prompt.position : null;
    const asked = clock.monotonic();
    const appended = store.append(this.worker, {
      conversation,
      version,
      prompts: [...writes.values()],
      pausedAt,
    });
    if (this.waiting.length === 0 && current.prompt.state === "completed") this.onFinishing?.();
    if (!(await appended)) {
      await this.decideAgain();
      this.isDue = true;
      return;
    }
    this.version++;
    // Our caller takes the answer as leave to send or grant. After a freeze or an outage it may be stale.
    if (clock.monotonic() - asked > SLOW_WRITE_MS) {
      const [stored] = await store.list({ conversationId: conversation.id }, 1);
      if (stored?.view.owner !== this.worker) throw evicted();
    }
    for (const { entry, outcome, resolve } of this.unsaved.splice(0, count)) {
      entry.savedText = outcome.after.text;
      this.holder.changed(outcome.before, outcome.after);
      resolve(outcome.after);
    }
  }

  /** Somebody else has written: a user's order, or another worker that has taken over. */
  private async decideAgain(): Promise<void> {
    const { store } = this.holder;
    this.waiting = [];
    const entries = [...new Set([...this.entries, ...this.unsaved.map(({ entry }) => entry)])];
    const keys = entries.map(({ prompt }) => prompt.key);
    const found = await store.list({ keys, conversationId: this.conversation.id, texts: true }, keys.length);
    const views = await Promise.all(found.map((stored) => wholeView(store, stored)));
    // A correction may have moved the prompt to another conversation.
    const any = found[0] ?? (await store.list({ conversationId: this.conversation.id }, 1))[0];
    if (any !== undefined && any.view.owner !== this.worker) throw evicted();
    for (const entry of entries) {
      const at = views.findIndex(({ prompt }) => prompt.key === entry.prompt.key);
      const view = views[at];
      // A correction that only puts a prompt off keeps its fingerprint.
      entry.isReplaced ||=
        view?.prompt.fingerprint !== entry.prompt.fingerprint || view.prompt.runAt !== entry.prompt.runAt;
      entry.isHead = found[at]?.isHead === true;
      if (entry.isReplaced) entry.prompt = entry.asClaimed;
      else if (view !== undefined)
        Object.assign(entry, { prompt: view.prompt, text: view.text, savedText: view.text });
    }
    if (any !== undefined) [this.conversation, this.version] = [any.view.conversation, any.version];
    this.unsaved = this.unsaved.filter((change) => this.redo(change));
  }

  /** False if the change has nothing left to save. */
  private redo(change: Unsaved): boolean {
    const { entry, decide, resolve, reject } = change;
    if (entry.isReplaced) {
      resolve(this.viewOf(entry));
      return false;
    }
    try {
      change.outcome = this.apply(entry, decide);
      return true;
    } catch (error) {
      reject(error);
      return false;
    }
  }

  async content(key: string): Promise<readonly Block[] | null> {
    return this.entryOf(key)?.content ?? contentOfKey(this.holder.store, key);
  }

  async timeline(key: string): Promise<TimelineEvent[]> {
    await this.save();
    return timelineOfKey(this.holder.store, key);
  }

  async transcript(key: string): Promise<TranscriptEntry[]> {
    await this.save();
    return storedTranscript(this.holder.store, (this.entryOf(key) as Entry).prompt.position);
  }

  async exchanges(): Promise<Exchange[]> {
    const { store } = this.holder;
    await this.save();
    const exchanges: Exchange[] = [];
    const query = { conversationId: this.conversation.id, texts: true, contents: true };
    for await (const stored of storedPrompts(store, query)) {
      const { attempts, position } = stored.view.prompt;
      if (attempts.length === 0) continue;
      exchanges.push({
        view: await wholeView(store, stored),
        content: stored.content ?? (await store.content(position)),
      });
    }
    return exchanges;
  }
}

/** One write for each prompt, with all its events. */
function writesOf(changes: readonly Unsaved[]): Map<Entry, PromptWrite> {
  const writes = new Map<Entry, PromptWrite>();
  for (const { entry, outcome } of changes) {
    const earlier = writes.get(entry);
    const events = earlier?.events.concat(outcome.events) ?? outcome.events;
    const transcript = earlier?.transcript?.concat(outcome.transcript ?? []) ?? outcome.transcript;
    writes.set(entry, { prompt: entry.prompt, events, transcript, text: textWrite(entry) });
  }
  return writes;
}

function textWrite({ text, savedText: saved }: Entry): PromptWrite["text"] {
  if (text === saved) return undefined;
  if (saved === null) return { more: text as string };
  // A store cannot keep half a character, so it could not join the halves.
  const grows = text?.startsWith(saved) && !ENDS_IN_HALF_A_CHARACTER.test(saved.slice(-1));
  return grows ? { more: (text as string).slice(saved.length) } : { whole: text };
}
