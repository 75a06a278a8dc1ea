// What a turn said and did, for people to read. No decision rests on it: those go by the journal.
// It is stored as a list of updates that only grows, so a reader in any process can go on from where it stopped.
import { MAX_OUTPUT } from "./limits.js";
import type { Action, Prompt } from "./model.js";

/** The most characters of one attempt's transcript. */
export const MAX_TRANSCRIPT = 2 * 1024 * 1024;
const MAX_DIFF_TEXT = 32_000;
const MAX_DIFFS = 20;
const MAX_PATH = 1_000;

/** A change to a file. ACP v1 gives both texts, with no old one for a new file. v2 gives a git patch. */
export interface Diff {
  readonly path: string;
  readonly oldText?: string | null;
  readonly newText?: string;
  readonly patch?: string;
}

export interface CallDetails {
  /** As JSON, unless the agent gave plain text. */
  readonly input?: string | undefined;
  /** The end of it. */
  readonly output?: string | undefined;
  readonly exitCode?: number | undefined;
  readonly diffs?: readonly Diff[] | undefined;
}

export type TranscriptItem =
  /** The attempt's answer is now its first `from` characters, and then `text`. An agent can take words back. */
  | { readonly type: "message"; readonly from: number; readonly text: string }
  /** A detail that is left out is as the last update of this call gave it. */
  | ({ readonly type: "tool-call" } & Pick<Action, "id" | "kind" | "title" | "status"> & CallDetails)
  /** The attempt's transcript is full. */
  | { readonly type: "cut" };

/** `at` is in ISO 8601. */
export type TranscriptEntry = TranscriptItem & { readonly attempt: number; readonly at: string };

/** How far an attempt's transcript has got, in characters: in its answer, and in all. */
export interface Transcribed {
  readonly answer: number;
  readonly size: number;
}

export function bounded({ input, output, exitCode, diffs }: CallDetails): CallDetails {
  return {
    ...(input !== undefined && { input: startOf(input, MAX_OUTPUT) }),
    ...(output !== undefined && { output: endOf(output) }),
    ...(exitCode !== undefined && { exitCode }),
    ...(diffs !== undefined && { diffs: boundedDiffs(diffs) }),
  };
}

function boundedDiffs(diffs: readonly Diff[]): Diff[] {
  const kept = diffs.slice(0, MAX_DIFFS).map(({ path, oldText, newText, patch }) => ({
    path: startOf(path, MAX_PATH),
    ...(patch !== undefined && { patch: startOf(patch, MAX_DIFF_TEXT) }),
    ...(newText !== undefined && boundedTexts(oldText ?? null, newText)),
  }));
  const more = diffs.length - kept.length;
  return more > 0 ? [...kept, { path: `… and ${more} more` }] : kept;
}

/** Some agents give the whole file twice. A long one loses the lines that both share, or the change would be cut. */
function boundedTexts(oldText: string | null, newText: string): Pick<Diff, "oldText" | "newText"> {
  if (oldText === null) return { oldText, newText: startOf(newText, MAX_DIFF_TEXT) };
  if (Math.max(oldText.length, newText.length) <= MAX_DIFF_TEXT) return { oldText, newText };
  const start = oldText.slice(0, sharedStart(oldText, newText)).lastIndexOf("\n") + 1;
  const most = Math.min(oldText.length, newText.length) - start;
  let shared = 0;
  while (shared < most && oldText.at(-1 - shared) === newText.at(-1 - shared)) shared++;
  const lineEnd = oldText.indexOf("\n", oldText.length - shared);
  const dropped = lineEnd < 0 ? 0 : oldText.length - lineEnd - 1;
  const changed = (text: string): string => startOf(text.slice(start, text.length - dropped), MAX_DIFF_TEXT);
  return { oldText: changed(oldText), newText: changed(newText) };
}

/** How many characters the two have in common at their start. */
export function sharedStart(before: string, after: string): number {
  if (after.startsWith(before)) return before.length;
  let length = 0;
  while (before[length] === after[length]) length++;
  return length;
}

function startOf(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most)}…` : text;
}

function endOf(text: string): string {
  return text.length > MAX_OUTPUT ? `…${text.slice(-MAX_OUTPUT)}` : text;
}

/** The last words of a completed turn are stored only in its answer, and are read from there. */
export function lastWords(
  { attempts, settledAt, updatedAt }: Prompt,
  answer: string | null,
): TranscriptEntry[] {
  const from = attempts.at(-1)?.transcribed?.answer ?? 0;
  if (answer === null || answer.length <= from) return [];
  const time = settledAt ?? updatedAt;
  const at = new Date(time).toISOString();
  return [{ type: "message", from, text: answer.slice(from), attempt: attempts.length, at }];
}

/** One entry for each message and each tool call, at the place where it began. */
export function folded(updates: readonly TranscriptEntry[]): TranscriptEntry[] {
  const entries: TranscriptEntry[] = [];
  const calls = new Map<string, number>();
  for (const update of updates) {
    if (update.type === "message") {
      addMessage(entries, update);
    } else if (update.type === "cut") {
      entries.push(update);
    } else {
      const name = `${update.attempt}:${update.id}`;
      const place = calls.get(name) ?? entries.length;
      const known = entries[place];
      calls.set(name, place);
      entries[place] = { ...known, ...update, at: known?.at ?? update.at };
    }
  }
  return entries
    .map((entry) => (entry.type === "message" ? trimmed(entry) : entry))
    .filter((entry) => entry.type !== "message" || entry.text !== "");
}

type Message = Extract<TranscriptEntry, { type: "message" }>;

function addMessage(entries: TranscriptEntry[], update: Message): void {
  for (let place = entries.length - 1; entries[place]?.attempt === update.attempt; place--) {
    const entry = entries[place];
    if (entry?.type !== "message") continue;
    entries[place] = { ...entry, text: entry.text.slice(0, Math.max(update.from - entry.from, 0)) };
    if (entry.from < update.from) break;
  }
  const last = entries.at(-1);
  if (last?.type === "message" && last.attempt === update.attempt && last.from <= update.from)
    entries[entries.length - 1] = { ...last, text: last.text + update.text };
  else entries.push(update);
}

/** Without the blank line that the answer has between two messages. */
function trimmed(message: Message): Message {
  const text = message.text.replace(/^\n+/, "");
  return { ...message, from: message.from + message.text.length - text.length, text: text.trimEnd() };
}
