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

export function findInReplay(
  history: readonly Chunk[],
  earlier: readonly EarlierTurn[],
  content: readonly Block[],
): Finding {
  const messages = userMessages(history);
  let cursor: Cursor = { message: 0, offset: 0 };
  let afterFinished = cursor;
  let complete = !history.some((chunk) => chunk.role === "summary");
  for (const turn of earlier) {
    const needles = needlesOf(turn.content ?? []);
    if (needles.length === 0) {
      // Its text is unknown, but it took a message all the same.
      cursor = { message: cursor.message + 1, offset: 0 };
      complete = false;
      continue;
    }
    const end = search(messages, needles, cursor);
    if (end === null && turn.finished) return "unclear";
    if (end === null) continue;
    // The rest of a finished turn's message is context that the agent added, never the next prompt.
    cursor = turn.finished ? { message: end.message + 1, offset: 0 } : end;
    if (turn.finished) afterFinished = end;
  }
  const needles = needlesOf(content);
  if (needles.length === 0) return "unclear";
  if (search(messages, needles, cursor) !== null) return "present";
  return complete && isAtEnd(messages, afterFinished) ? "absent" : "unclear";
}

/** Whether a session with finished turns came back with no trace of them. */
export function isReset(history: readonly Chunk[], earlier: readonly EarlierTurn[]): boolean {
  const finished = earlier.filter((turn) => turn.finished);
  if (finished.length === 0 || history.some((chunk) => chunk.role === "summary")) return false;
  const firstUser = history.findIndex((chunk) => chunk.role === "user");
  if (firstUser >= 0 && history.findLastIndex((chunk) => chunk.role === "agent") > firstUser) return false;
  const replayed = squeeze(history.map((chunk) => chunk.text).join(""));
  return !finished.some((turn) =>
    [...needlesOf(turn.content ?? []), squeeze(turn.answer ?? "")].some(
      (trace) => trace !== "" && replayed.includes(trace),
    ),
  );
}

function squeeze(text: string): string {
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

/** Where the first match from the cursor ends. All blocks must be there, in order. */
function search(messages: readonly Message[], needles: readonly string[], from: Cursor): Cursor | null {
  const joined = searchOne(messages, needles.join(""), from);
  if (needles.length === 1) return joined;
  let apart: Cursor | null = from;
  for (const needle of needles) apart = apart && searchOne(messages, needle, apart);
  return apart ?? joined;
}

function searchOne(messages: readonly Message[], needle: string, from: Cursor): Cursor | null {
  for (let index = from.message; index < messages.length; index++) {
    const { text, edges } = messages[index] as Message;
    let at = text.indexOf(needle, index === from.message ? from.offset : 0);
    for (; at >= 0; at = text.indexOf(needle, at + 1)) {
      const end = at + needle.length;
      if (needle.length >= DISTINCTIVE_LENGTH || (edges.has(at) && edges.has(end))) {
        return { message: index, offset: end };
      }
    }
  }
  return null;
}

function isAtEnd(messages: readonly Message[], { message, offset }: Cursor): boolean {
  if (messages.length === 0) return true;
  return offset > 0 && message === messages.length - 1 && offset === messages[message]?.text.length;
}
