import {
  afterCorrection,
  changesExtras,
  checkCorrection,
  checkFolder,
  conversationIdOf,
  join,
  keyConflict,
  newPrompt,
  otherFolder,
  rejoin,
  type Spelling,
  type Submission,
  spelledTwice,
  spellingsOf,
} from "../core/admission.js";
import type { Block, Conversation, Prompt } from "../core/model.js";
import type { Added } from "./store.js";

/** What a batch needs to know of the store. */
export interface Stored {
  prompt(key: string): Prompt | null;
  conversation(id: string): Conversation | null;
  /** Whether the name is stored in another Unicode form. */
  hasOtherSpelling(spelling: Spelling): boolean;
  nextPosition(): number;
}

export interface BatchWrites {
  /** By key. One that `replaces` a prompt has its position, and none of its content, text or timeline. */
  readonly prompts: Map<string, { prompt: Prompt; content: readonly Block[]; replaces: boolean }>;
  /**
   * By id. `from`: the lowest position that it has gained or lost. `isChanged`: what its worker has in memory is
   * no longer true, so its version must go up. That it has more prompts is no such change.
   */
  readonly conversations: Map<string, { conversation: Conversation; from: number; isChanged: boolean }>;
  /** By normal form. */
  readonly spellings: Map<string, string>;
}

const NO_POSITION = Number.MAX_SAFE_INTEGER;

/** Works out what one call's submissions come to. It throws at the first that is refused. */
export class Batch {
  readonly added: Added = { fresh: [], corrected: [] };
  writes: BatchWrites = noWrites();
  /** A key that comes twice in one batch is a mistake, and no correction. */
  private readonly seen = new Set<string>();
  /** By conversation, the last submission that named a folder. */
  private readonly namers = new Map<string, Pick<Submission, "key" | "cwd" | "origin">>();
  private readonly moved = new Set<string>();

  constructor(
    private readonly stored: Stored,
    private readonly now: number,
  ) {}

  /** Hands over the writes so far. The store must show them before the next submission is admitted. */
  takeWrites(): BatchWrites {
    const { writes } = this;
    this.writes = noWrites();
    return writes;
  }

  admit(submission: Submission): void {
    const { key } = submission;
    const known = this.writes.prompts.get(key)?.prompt ?? this.stored.prompt(key);
    if (known === null) this.addNew(submission);
    else if (known.fingerprint !== submission.fingerprint || changesExtras(submission, known))
      this.correct(submission, known);
    else this.repeat(submission);
    this.seen.add(key);
    this.checkSameFolder(submission);
  }

  private addNew(submission: Submission): void {
    const known = this.conversation(conversationIdOf(submission));
    checkFolder(submission);
    this.checkSpellings(submission, true, known === null);
    this.put(submission, join(submission, known), known, null);
    this.added.fresh.push(submission.key);
  }

  private repeat(submission: Submission): void {
    const known = this.conversation(conversationIdOf(submission));
    const conversation = known && rejoin(submission, known);
    if (conversation !== null && conversation !== known) this.touch(conversation, NO_POSITION, true);
  }

  private correct(submission: Submission, old: Prompt): void {
    const left = this.conversation(old.conversationId);
    if (this.seen.has(submission.key) || left === null) throw keyConflict(submission);
    checkCorrection(submission, old);
    checkFolder(submission);
    const id = conversationIdOf(submission);
    const known = this.conversation(id);
    this.checkSpellings(submission, false, known === null);
    const conversation = id === left.id ? afterCorrection(submission, left) : join(submission, known);
    if (id === left.id && conversation.folder?.path !== left.folder?.path) this.moved.add(id);
    this.touch(left, old.position, true);
    this.put(submission, conversation, null, old.position);
    this.added.corrected.push(submission.key);
  }

  private checkSpellings(submission: Submission, ofKey: boolean, ofConversation: boolean): void {
    if (submission.anySpelling) return;
    const { spellings } = this.writes;
    for (const spelling of spellingsOf(submission)) {
      if (!(spelling.of === "key" ? ofKey : ofConversation)) continue;
      const isOther = (spellings.get(spelling.normal) ?? spelling.written) !== spelling.written;
      if (isOther || this.stored.hasOtherSpelling(spelling)) throw spelledTwice(submission, spelling);
      spellings.set(spelling.normal, spelling.written);
    }
  }

  /** A correction that moves a conversation must not take along a line that still names the old folder. */
  private checkSameFolder(submission: Submission): void {
    const { key, cwd, origin, conversation: name } = submission;
    if (cwd === null || name === null) return;
    const id = conversationIdOf(submission);
    const before = this.namers.get(id);
    this.namers.set(id, { key, cwd, origin });
    if (before === undefined || before.cwd === cwd || !this.moved.has(id)) return;
    throw otherFolder(submission, name, before.cwd as string);
  }

  private conversation(id: string): Conversation | null {
    return this.writes.conversations.get(id)?.conversation ?? this.stored.conversation(id);
  }

  private put(
    submission: Submission,
    conversation: Conversation,
    before: Conversation | null,
    replaced: number | null,
  ): void {
    const prompt = newPrompt(submission, replaced ?? this.stored.nextPosition(), this.now);
    this.writes.prompts.set(prompt.key, { prompt, content: submission.content, replaces: replaced !== null });
    this.touch(conversation, prompt.position, conversation !== before);
  }

  private touch(conversation: Conversation, position: number, isChanged: boolean): void {
    const known = this.writes.conversations.get(conversation.id);
    this.writes.conversations.set(conversation.id, {
      conversation,
      from: Math.min(position, known?.from ?? NO_POSITION),
      isChanged: isChanged || known?.isChanged === true,
    });
  }
}

function noWrites(): BatchWrites {
  return { prompts: new Map(), conversations: new Map(), spellings: new Map() };
}
