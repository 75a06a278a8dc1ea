// Decisions about a prompt that is handed to the outbox.
import { AcpRetryError } from "./errors.js";
import type { Block, Conversation, Prompt } from "./model.js";

export interface Submission {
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
}

/** The prefixes keep a conversation named "a" apart from a lone prompt with the key "a". */
export function conversationIdOf({ key, conversation }: Pick<Submission, "key" | "conversation">): string {
  return conversation === null ? `k:${key}` : `c:${conversation}`;
}

export function checkRepeat(submission: Submission, known: Pick<Prompt, "fingerprint">): void {
  if (known.fingerprint === submission.fingerprint) return;
  throw new AcpRetryError(
    "key-conflict",
    `${submission.origin}the key ${submission.key} is already used for other content ` +
      "(prompt, conversation or cwd). Give the new prompt a key of its own.",
  );
}

export function newPrompt(submission: Submission, position: number, now: number): Prompt {
  return {
    key: submission.key,
    position,
    conversationId: conversationIdOf(submission),
    fingerprint: submission.fingerprint,
    state: "queued",
    attempts: [],
    forgiven: 0,
    continuing: false,
    unguarded: 0,
    advice: null,
    failure: null,
    stopReason: null,
    denied: 0,
    cancelRequested: false,
    dueAt: 0,
    pruned: false,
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
  if (cwd === present) return { ...known, folder: { path: cwd, pinned: true } };
  throw new AcpRetryError(
    "bad-input",
    `${submission.origin}the conversation ${known.name} runs in ${present}, so ${submission.key} cannot run in ${cwd}`,
  );
}

/** Sending a prompt again with another `cwd` option corrects the folder, until a session exists. */
export function rejoin({ defaultCwd }: Submission, known: Conversation): Conversation {
  const settled = known.session !== null || known.folder?.pinned === true;
  if (settled || defaultCwd === null || defaultCwd === known.folder?.path) return known;
  return { ...known, folder: { path: defaultCwd, pinned: false } };
}

export function folderOf(conversation: Conversation, fallback: string): string {
  return conversation.session?.cwd ?? conversation.folder?.path ?? fallback;
}
