// Decisions about a prompt that is handed to the outbox.
import { sends } from "./change.js";
import { AcpRetryError } from "./errors.js";
import type { Block, Conversation, Meta, Prompt } from "./model.js";

/** What travels with a prompt, and is no part of its fingerprint. */
export interface Extras {
  readonly priority?: number | undefined;
  readonly runAt?: number | undefined;
  readonly meta?: Meta | undefined;
  readonly traceparent?: string | undefined;
}

export interface Submission extends Extras {
  readonly key: string;
  readonly conversation: string | null;
  readonly fingerprint: string;
  readonly content: readonly Block[];
  /** The absolute folder that the prompt itself names. */
  readonly cwd: string | null;
  /** The `cwd` option, if the caller gave one. */
  readonly defaultCwd: string | null;
  /** Where a conversation that names no folder would run. */
  readonly fallbackCwd: string;
  /** Goes in front of an error, such as "inbox.jsonl, line 2: ". */
  readonly origin: string;
  /** It is a line of an inbox that is run again, so it may replace a waiting prompt that was never sent. */
  readonly corrects?: boolean;
  /** The folder that it names is known not to be there. */
  readonly lacksFolder?: boolean;
  /** It has to be stored, even if one of its names is in use in another Unicode form. */
  readonly anySpelling?: boolean;
}

/** A name that Unicode may be able to write in another way, with the prefix of a conversation's id. */
export interface Spelling {
  readonly of: "key" | "conversation";
  readonly written: string;
  /** Equal for all forms of the name. */
  readonly normal: string;
}

/** The prefixes keep a conversation named "a" apart from a lone prompt with the key "a". */
export function conversationIdOf({ key, conversation }: Pick<Submission, "key" | "conversation">): string {
  return conversation === null ? `k:${key}` : `c:${conversation}`;
}

export function keyConflict(submission: Submission, advice: string = ""): AcpRetryError {
  return new AcpRetryError(
    "key-conflict",
    `${submission.origin}the key ${submission.key} is already used for other content ` +
      `(prompt, conversation or cwd). Give the new prompt a key of its own${advice}.`,
  );
}

/**
 * Throws unless the submission may take the place of a prompt with other content. Only one that was never sent can
 * be replaced. If it still waits, somebody was promised its delivery, and a second `send` under its key is more
 * likely a clash of keys than a correction.
 */
export function checkCorrection(submission: Submission, known: Prompt): void {
  const isOpen = known.state === "queued" || known.state === "rejected";
  if (!isOpen || known.pruned || sends(known.attempts) > 0) throw keyConflict(submission);
  if (known.state === "queued" && submission.corrects !== true)
    throw keyConflict(submission, ", or run it as a line of an inbox to replace the unsent one");
}

/** A line that is run again with the same content may still change the extras of a prompt that was never tried. */
export function changesExtras(
  { corrects, priority = 0, runAt = 0, meta }: Submission,
  known: Prompt,
): boolean {
  if (corrects !== true || known.state !== "queued" || known.attempts.length > 0) return false;
  return (
    priority !== known.priority ||
    runAt !== known.runAt ||
    JSON.stringify(meta ?? null) !== JSON.stringify(known.meta)
  );
}

export function checkFolder({ lacksFolder, origin, cwd }: Submission): void {
  if (lacksFolder) throw new AcpRetryError("bad-input", `${origin}cwd: ${cwd} is not a folder`);
}

const NOT_ASCII = /\P{ASCII}/u;

/** Names are stored and fingerprinted as written. The first form of a name is its only one in an outbox. */
export function spellingsOf({ key, conversation }: Pick<Submission, "key" | "conversation">): Spelling[] {
  const spellings: Spelling[] = [];
  const note = (of: Spelling["of"], written: string): void => {
    spellings.push({ of, written, normal: written.normalize("NFC") });
  };
  if (NOT_ASCII.test(key)) note("key", `k:${key}`);
  if (conversation !== null && NOT_ASCII.test(conversation)) note("conversation", `c:${conversation}`);
  return spellings;
}

export function spelledTwice(submission: Submission, { of }: Spelling): AcpRetryError {
  return new AcpRetryError(
    of === "key" ? "key-conflict" : "bad-input",
    `${submission.origin}the ${of} ${submission[of]} is already used in another Unicode form, which looks the ` +
      'same (as "é" can be one character or two). Write it as it was first written, or choose another.',
  );
}

const NO_ATTEMPTS: Prompt["attempts"] = [];

/** The stores leave out a field that still has the value that it is given here, so these can never change. */
export function newPrompt(
  submission: Pick<Submission, "key" | "conversation" | "fingerprint"> & Extras,
  position: number,
  now: number,
): Prompt {
  return {
    key: submission.key,
    position,
    conversationId: conversationIdOf(submission),
    fingerprint: submission.fingerprint,
    state: "queued",
    attempts: NO_ATTEMPTS,
    forgiven: 0,
    continuing: false,
    unguarded: 0,
    advice: null,
    failure: null,
    stopReason: null,
    denied: 0,
    cancelRequested: false,
    dueAt: 0,
    priority: submission.priority ?? 0,
    runAt: submission.runAt ?? 0,
    meta: submission.meta ?? null,
    traceparent: submission.traceparent ?? null,
    announced: null,
    approvals: null,
    pruned: false,
    cost: null,
    settledBy: null,
    settledAt: null,
    createdAt: now,
    updatedAt: now,
  };
}

/** The conversation that a new prompt joins. A session has one folder, so a conversation has one too. */
export function join(submission: Submission, known: Conversation | null): Conversation {
  const { cwd, defaultCwd } = submission;
  if (known === null) {
    const path = cwd ?? defaultCwd;
    return {
      id: conversationIdOf(submission),
      name: submission.conversation,
      folder: path === null ? null : { path, pinned: cwd !== null },
      session: null,
      sessionKey: null,
      openTurn: null,
      pauseReason: null,
      pausedBy: null,
    };
  }
  if (cwd === null) return known;
  const present = folderOf(known, submission.fallbackCwd);
  if (cwd !== present) throw otherFolder(submission, known.name, present);
  return known.folder?.pinned && known.folder.path === cwd
    ? known
    : { ...known, folder: { path: cwd, pinned: true } };
}

export function otherFolder(
  { origin, key, cwd }: Submission,
  name: string | null,
  present: string,
): AcpRetryError {
  return new AcpRetryError(
    "bad-input",
    `${origin}the conversation ${name} runs in ${present}, so ${key} cannot run in ${cwd}`,
  );
}

/** The conversation of a prompt that is corrected. Until it has a session, its folder can be corrected too. */
export function afterCorrection(submission: Submission, known: Conversation): Conversation {
  if (known.name === null) return { ...join(submission, null), openTurn: known.openTurn };
  const { cwd } = submission;
  const moves = cwd !== null && known.session === null;
  const placed = moves ? { ...known, folder: { path: cwd, pinned: true } } : join(submission, known);
  return { ...rejoin(submission, placed), pausedBy: null };
}

/** Sending a prompt again with another `cwd` option corrects the folder, until a session exists. */
export function rejoin({ defaultCwd }: Submission, known: Conversation): Conversation {
  const settled = known.session !== null || known.folder?.pinned === true;
  if (settled || defaultCwd === null || defaultCwd === known.folder?.path) return known;
  return { ...known, folder: { path: defaultCwd, pinned: false } };
}

export function folderOf<Fallback>(conversation: Conversation, fallback: Fallback): string | Fallback {
  return conversation.session?.cwd ?? conversation.folder?.path ?? fallback;
}
