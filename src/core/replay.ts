// Looks for a prompt in a session's replay. Agents re-chunk, add context and drop ids, so the match is by
// position and content, and every doubt gives "unclear".
import type { Block } from "./model.js";

/** One piece of replayed history. `summary` stands for turns that the agent has compacted away. */
export interface Chunk {
  readonly role: "user" | "agent" | "summary";
  readonly text: string;
  readonly messageId: string | null;
}

/** An earlier attempt that went to the same session. */
export interface EarlierTurn {
  /** Null once it is pruned. */
  readonly content: readonly Block[] | null;
  readonly finished: boolean;
  readonly answer: string | null;
}

export type Finding = "present" | "absent" | "unclear";

/** A shorter text, like "yes", occurs by chance, so it must be a whole line or chunk of its own. */
const DISTINCTIVE_LENGTH = 24;

/** A user's message without its white space, and the offsets at which its lines and chunks meet. */
interface Message {
  text: string;
  readonly edges: Set<number>;
}

interface Cursor {
  readonly message: number;
  readonly offset: number;
}

const START: Cursor = { message: 0, offset: 0 };

/**
 * The two findings are sought apart, since each must lean the other way: earlier turns take as much of the
 * history as they can before a prompt is called present, and as little as they can before it is called absent.
 */
export function findInReplay(
  history: readonly Chunk[],
  earlier: readonly EarlierTurn[],
  content: readonly Block[],
): Finding {
  const needles = needlesOf(content);
  if (needles.length === 0) return "unclear";
  const messages = userMessages(history);
  if (!earlier.every(hasText)) return isInTail(history, messages, earlier, needles) ? "present" : "unclear";
  if (followsEarlier(messages, earlier, needles)) return "present";
  const compacted = history.some((chunk) => chunk.role === "summary");
  const isWhole = !compacted && !mayLackFirst(messages, earlier, needles);
  return isWhole && endsWithFinished(messages, earlier) ? "absent" : "unclear";
}

/**
 * A session that lost its first turn unnoticed, and then took a prompt with the same words, looks like one that
 * kept the first and lacks the second. The answers cannot tell the two apart, since they may be the same too.
 */
function mayLackFirst(
  messages: readonly Message[],
  earlier: readonly EarlierTurn[],
  needles: readonly string[],
): boolean {
  const first = earlier.findIndex((turn) => turn.finished);
  return first >= 0 && followsEarlier(messages, earlier.slice(first + 1), needles);
}

function followsEarlier(
  messages: readonly Message[],
  earlier: readonly EarlierTurn[],
  needles: readonly string[],
): boolean {
  let cursor = START;
  for (const turn of earlier) {
    const own = needlesOf(turn.content ?? []);
    const end = search(messages, own, cursor) ?? searchApart(messages, own, cursor, false);
    if (end === null && turn.finished) return false;
    // The rest of a finished turn's message is context that the agent added, never the next prompt.
    if (end !== null) cursor = turn.finished ? { message: end.message + 1, offset: 0 } : end;
  }
  return search(messages, needles, cursor) !== null;
}

/** A turn of unknown text could be any message that was answered, so only an unanswered last one counts. */
function isInTail(
  history: readonly Chunk[],
  messages: readonly Message[],
  earlier: readonly EarlierTurn[],
  needles: readonly string[],
): boolean {
  const unfinished = earlier.slice(earlier.findLastIndex((turn) => turn.finished) + 1);
  const hasTail =
    history.at(-1)?.role === "user" && messages.length > earlier.filter((t) => t.finished).length;
  return hasTail && unfinished.every(hasText) && followsEarlier(messages.slice(-1), unfinished, needles);
}

/** Whether every finished turn is there, and no word of the user's comes after the last. */
function endsWithFinished(messages: readonly Message[], earlier: readonly EarlierTurn[]): boolean {
  const needles = earlier.flatMap((turn) => (turn.finished ? needlesOf(turn.content ?? []) : []));
  if (needles.length === 0) return messages.length === 0;
  const end = searchApart(messages, needles, START, false);
  return end?.message === messages.length - 1 && end.offset === messages.at(-1)?.text.length;
}

/** Whether a session with finished turns came back with no trace of them. */
export function isReset(history: readonly Chunk[], earlier: readonly EarlierTurn[]): boolean {
  const finished = earlier.filter((turn) => turn.finished);
  if (finished.length === 0 || history.some((chunk) => chunk.role === "summary")) return false;
  const firstUser = history.findIndex((chunk) => chunk.role === "user");
  if (firstUser >= 0 && history.findLastIndex((chunk) => chunk.role === "agent") > firstUser) return false;
  const all = userMessages(history.map(({ text }) => ({ role: "user", text, messageId: null })));
  return !finished.some((turn) =>
    [...needlesOf(turn.content ?? []), squeeze(turn.answer ?? "")].some(
      (trace) => trace !== "" && search(all, [trace], START) !== null,
    ),
  );
}

function hasText(turn: EarlierTurn): boolean {
  return needlesOf(turn.content ?? []).length > 0;
}

export function squeeze(text: string): string {
  return text.replace(/\s+/g, "");
}

function needlesOf(content: readonly Block[]): string[] {
  return content.map((block) => (block.type === "text" ? squeeze(block.text ?? "") : "")).filter(Boolean);
}

function userMessages(history: readonly Chunk[]): Message[] {
  const messages: Message[] = [];
  let previous: Chunk | undefined;
  for (const chunk of history) {
    if (chunk.role === "user") {
      const goesOn = previous?.role === "user" && previous.messageId === chunk.messageId;
      if (!goesOn) messages.push({ text: "", edges: new Set([0]) });
      const message = messages.at(-1) as Message;
      for (const line of chunk.text.split("\n")) {
        message.text += squeeze(line);
        message.edges.add(message.text.length);
      }
    }
    previous = chunk;
  }
  return messages;
}

/** Where the first match from the cursor ends. All blocks must be there, in order, joined or apart. */
function search(messages: readonly Message[], needles: readonly string[], from: Cursor): Cursor | null {
  const joined = searchOne(messages, needles.join(""), from, true);
  const apart = needles.length === 1 ? null : searchApart(messages, needles, from, true);
  if (joined === null || apart === null) return joined ?? apart;
  return apart.message < joined.message ? apart : joined;
}

function searchApart(
  messages: readonly Message[],
  needles: readonly string[],
  from: Cursor,
  strict: boolean,
): Cursor | null {
  let cursor: Cursor | null = from;
  for (const needle of needles) cursor = cursor && searchOne(messages, needle, cursor, strict);
  return cursor;
}

function searchOne(
  messages: readonly Message[],
  needle: string,
  from: Cursor,
  strict: boolean,
): Cursor | null {
  const anywhere = !strict || needle.length >= DISTINCTIVE_LENGTH;
  for (let index = from.message; index < messages.length; index++) {
    const { text, edges } = messages[index] as Message;
    let at = text.indexOf(needle, index === from.message ? from.offset : 0);
    for (; at >= 0; at = text.indexOf(needle, at + 1)) {
      const end = at + needle.length;
      if (anywhere || (edges.has(at) && edges.has(end))) return { message: index, offset: end };
    }
  }
  return null;
}
