// A turn's answer, put together from its chunks. A blank line goes between two messages and around a tool call.

export type TextEdit =
  /** With no `messageId` it goes on with the last message. */
  | { readonly type: "append"; readonly text: string; readonly messageId?: string | undefined }
  /** v2 can give one message anew. */
  | { readonly type: "replace"; readonly text: string; readonly messageId: string | undefined }
  /** The model has started again, so what it said since its last tool call is void. */
  | { readonly type: "reset" }
  | { readonly type: "whole"; readonly text: string };

interface Part {
  readonly messageId: string | undefined;
  readonly text: string;
  /** What came next. A tool call ends a part. A result ends it unless the same message goes on. */
  readonly followedBy: "call" | "result" | null;
}

export interface AnswerText {
  /** The oldest parts, joined. They can no longer be edited, so that an edit costs the same in a turn of any length. */
  readonly settled: string;
  readonly parts: readonly Part[];
  /** Without the blank lines. */
  readonly length: number;
}

const EDITABLE_PARTS = 64;

export const NO_TEXT: AnswerText = { settled: "", parts: [], length: 0 };

export function textOf({ settled, parts }: AnswerText): string {
  return parts.reduce((text, part) => joined(text, part.text), settled);
}

/** The last message, unless a tool call came after it. */
export function lastMessage({ parts }: AnswerText): string {
  const last = parts.findLast(({ text }) => text.trim() !== "");
  return last === undefined || last.followedBy === "call" ? "" : last.text;
}

export function edited(answer: AnswerText, edit: TextEdit): AnswerText {
  const { settled, parts } = answer;
  switch (edit.type) {
    case "append":
      return appended(answer, edit.text, edit.messageId);
    case "replace": {
      const isOf = ({ messageId }: Part): boolean => messageId === edit.messageId;
      const first = parts.findIndex(isOf);
      if (first < 0) return appended(answer, edit.text, edit.messageId);
      const anew = parts.with(first, { ...(parts[first] as Part), text: edit.text });
      return withParts(
        settled,
        anew.filter((part, index) => index === first || !isOf(part)),
      );
    }
    case "reset":
      return withParts(
        settled,
        parts.filter(({ followedBy }) => followedBy !== null),
      );
    case "whole":
      return appended(NO_TEXT, edit.text, undefined);
  }
}

export function afterTool(answer: AnswerText, what: "call" | "result"): AnswerText {
  const parts = answer.parts.map((part) =>
    part.followedBy === "call" ? part : { ...part, followedBy: what },
  );
  return { ...answer, parts };
}

function appended(
  { settled, parts, length }: AnswerText,
  text: string,
  messageId: string | undefined,
): AnswerText {
  const index =
    messageId === undefined ? parts.length - 1 : parts.findLastIndex((part) => part.messageId === messageId);
  const part = parts[index];
  const grown = length + text.length;
  if (part?.followedBy === null || (part?.followedBy === "result" && messageId !== undefined)) {
    const longer = { messageId: part.messageId, text: part.text + text, followedBy: null };
    return { settled, parts: parts.with(index, longer), length: grown };
  }
  const all = [...parts, { messageId, text, followedBy: null }];
  if (all.length <= EDITABLE_PARTS) return { settled, parts: all, length: grown };
  const older = textOf({ settled: "", parts: all.splice(0, EDITABLE_PARTS / 2), length: 0 });
  return { settled: joined(settled, older), parts: all, length: grown };
}

function withParts(settled: string, parts: readonly Part[]): AnswerText {
  return { settled, parts, length: parts.reduce((sum, { text }) => sum + text.length, settled.length) };
}

/** Line ends that the agent wrote count towards the blank line. */
function joined(before: string, after: string): string {
  if (before === "" || after === "") return before + after;
  const written =
    (/\n*$/.exec(before.slice(-2))?.[0].length ?? 0) + (/^\n{0,2}/.exec(after)?.[0].length ?? 0);
  return before + "\n".repeat(Math.max(2 - written, 0)) + after;
}
