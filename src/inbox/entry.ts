import type { ContentBlock } from "@agentclientprotocol/sdk";
import { parseContent } from "./content.js";
import { type Field, sortFields } from "./fields.js";
import { MAX_CWD_LENGTH, MAX_NAME_LENGTH } from "./limits.js";
import { EXAMPLE, kindOf, quote, refusal } from "./refusal.js";

export interface InboxEntry {
  key: string;
  conversation: string | null;
  cwd: string | null;
  content: ContentBlock[];
}

/** Enough of an entry's other fields to spot the one that should be renamed. */
const FIELDS_SHOWN = 5;

/**
 * Checks one inbox line, or the argument of `send`, and throws `bad-input` with the cause.
 * `warn` hears of each field that is ignored, and only if the entry is otherwise good.
 */
export function parseEntry(value: unknown, warn: (message: string) => void): InboxEntry {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw refusal(`an entry must be an object such as ${EXAMPLE}, not ${kindOf(value)}`);
  }
  const { known, unknown } = sortFields(value);
  for (const field of ["key", "prompt"] as const) {
    if (known.get(field) === undefined) throw refusal(describeMissing(field, unknown));
  }
  const key = parseName("key", known.get("key"));
  if (key === null) throw refusal('"key" is empty: each prompt needs a key of its own');
  const entry: InboxEntry = {
    key,
    conversation: parseName("conversation", known.get("conversation")),
    cwd: parseCwd(known.get("cwd")),
    content: parseContent(known.get("prompt")),
  };
  for (const name of unknown) {
    warn(`the field ${quote(name)} is ignored: only key, conversation, cwd and prompt are read`);
  }
  return entry;
}

function describeMissing(field: Field, unknown: string[]): string {
  const shown = unknown.slice(0, FIELDS_SHOWN).map(quote).join(", ");
  const found = shown === "" ? "" : ` (found ${shown}${unknown.length > FIELDS_SHOWN ? ", ..." : ""})`;
  return `"${field}" is missing${found}: an entry looks like ${EXAMPLE}`;
}

function isNone(value: unknown): boolean {
  return value === undefined || value === null || value === "";
}

function parseName(field: Field, value: unknown): string | null {
  if (isNone(value)) return null;
  const name = spellName(field, value);
  checkText(field, name, MAX_NAME_LENGTH);
  // Trimming could merge two keys, and keeping the space could send one prompt under both.
  if (name !== name.trim()) {
    throw refusal(`"${field}" starts or ends with white space, in ${quote(name)}: remove it`);
  }
  return name;
}

function spellName(field: Field, value: unknown): string {
  if (typeof value === "string") return value;
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return String(value);
  if (Number.isInteger(value)) {
    throw refusal(`"${field}" is ${value}, a number too large to be exact: pass a string or a bigint`);
  }
  throw refusal(
    `"${field}" must be text or an integer, not ${typeof value === "number" ? value : kindOf(value)}`,
  );
}

function parseCwd(value: unknown): string | null {
  if (isNone(value)) return null;
  if (typeof value !== "string") throw refusal(`"cwd" must be a path, as text, not ${kindOf(value)}`);
  checkText("cwd", value, MAX_CWD_LENGTH);
  if (value.trim() === "") throw refusal('"cwd" is only white space: give a path, or leave it out');
  return value;
}

function checkText(field: Field, text: string, maxLength: number): void {
  if (text.length > maxLength) throw refusal(`"${field}" is over ${maxLength} characters long`);
  if (/\p{Cc}/u.test(text)) {
    // "C:\temp" is good JSON, with a tab in it.
    const advice = field === "cwd" ? "write each backslash twice" : "remove it";
    throw refusal(`"${field}" has a control character, in ${quote(text)}: ${advice}`);
  }
  // The store keeps UTF-8, in which all lone surrogates become the same character.
  if (/\p{Cs}/u.test(text)) {
    throw refusal(`"${field}" has half of a character (a lone surrogate), in ${quote(text)}`);
  }
}
