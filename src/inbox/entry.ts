// What an entry is: its own fields, the rules for each, and the slips in their names that we catch.
import type { ContentBlock } from "@agentclientprotocol/sdk";
import { distance } from "fastest-levenshtein";
import * as z from "zod";
import type { Extras } from "../core/admission.js";
import { parseContent } from "./content.js";
import { isWordForPriority, parseExtras } from "./extras.js";
import { MAX_CWD_LENGTH, MAX_NAME_LENGTH } from "./limits.js";
import { EXAMPLE, kindOf, quote, refusal } from "./refusal.js";

export interface InboxEntry extends Extras {
  key: string;
  conversation: string | null;
  cwd: string | null;
  content: ContentBlock[];
}

export const FIELDS = ["key", "conversation", "cwd", "prompt", "priority", "runAt"] as const;
export type Field = (typeof FIELDS)[number];

/** Enough of an entry's other fields to spot the one that should be renamed. */
const FIELDS_SHOWN = 5;
/** No typo is this long, so longer names are spared the comparison. */
const LONGEST_NEAR_MISS = 32;

/** The message of a rule that quotes the text at fault. */
function quoting(problem: string, advice?: string): { error: (issue: { input?: unknown }) => string } {
  return { error: ({ input }) => `${problem}, in ${quote(String(input))}${advice ? `: ${advice}` : ""}` };
}

function oneLine(text: z.ZodString, maxLength: number, controlAdvice: string): z.ZodString {
  return (
    text
      .refine((value) => value.length <= maxLength, {
        error: `is over ${maxLength} characters long`,
        abort: true,
      })
      .refine((value) => !/\p{Cc}/u.test(value), quoting("has a control character", controlAdvice))
      // The store keeps UTF-8, in which all lone surrogates become the same character.
      .refine((value) => !/\p{Cs}/u.test(value), quoting("has half of a character (a lone surrogate)"))
  );
}

function describeNonName({ input }: { input?: unknown }): string {
  if (Number.isInteger(input))
    return `is ${input}, a number too large to be exact: pass a string or a bigint`;
  return `must be text or an integer, not ${typeof input === "number" ? input : kindOf(input)}`;
}

const name = oneLine(z.string({ error: describeNonName }), MAX_NAME_LENGTH, "remove it")
  // Trimming could merge two keys, and keeping the space could send one prompt under both.
  .refine((value) => value === value.trim(), quoting("starts or ends with white space", "remove it"));

const path = z.string({ error: ({ input }) => `must be a path, as text, not ${kindOf(input)}` });

/** Each message follows the name of its field. Empty text stands for none. */
const names = z.object({
  key: name.refine((value) => value !== "", "is empty: each prompt needs a key of its own"),
  conversation: name,
  // "C:\temp" is good JSON, with a tab in it.
  cwd: oneLine(path, MAX_CWD_LENGTH, "write each backslash twice").refine(
    (value) => value === "" || value.trim() !== "",
    "is only white space: give a path, or leave it out",
  ),
});

/**
 * Checks one inbox line, or the argument of `send`, and throws `bad-input` with the cause.
 * Other fields become `meta`. `warn` hears only of an entry that is good.
 * `filled` are fields that templates have made. They take the place of those of the same name.
 */
export function parseEntry(
  value: unknown,
  warn: (message: string) => void,
  filled: Partial<Record<Field, unknown>> = {},
): InboxEntry {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw refusal(`an entry must be an object such as ${EXAMPLE}, not ${kindOf(value)}`);
  }
  const { known, others } = sortFields(value, filled);
  for (const field of ["key", "prompt"] as const) {
    if (known[field] === undefined)
      throw refusal(
        describeMissing(
          field,
          others.map(([name]) => name),
        ),
      );
  }
  const { data, error } = names.safeParse({
    key: spellInteger(known.key ?? ""),
    conversation: spellInteger(known.conversation ?? ""),
    cwd: known.cwd ?? "",
  });
  if (error !== undefined) throw refusal(`"${String(error.issues[0]?.path[0])}" ${error.issues[0]?.message}`);
  const content = parseContent(known.prompt);
  if (!("priority" in filled) && isWordForPriority(known.priority)) {
    warn(
      '"priority" holds text that is no whole number, so it is kept in "meta" and does not change the order',
    );
    others.push(["priority", known.priority]);
    known.priority = undefined;
  }
  const extras = parseExtras(known.priority, known.runAt, others);
  return {
    key: data.key,
    conversation: data.conversation || null,
    cwd: data.cwd || null,
    content,
    ...extras,
  };
}

function spellInteger(value: unknown): unknown {
  return typeof value === "bigint" || Number.isSafeInteger(value) ? String(value) : value;
}

function describeMissing(field: Field, unknown: string[]): string {
  const shown = unknown.slice(0, FIELDS_SHOWN).map(quote).join(", ");
  const found = shown === "" ? "" : ` (found ${shown}${unknown.length > FIELDS_SHOWN ? ", ..." : ""})`;
  return `"${field}" is missing${found}: an entry looks like ${EXAMPLE}`;
}

export function fieldNamed(name: string): Field | undefined {
  const plain = name.trim().toLowerCase();
  return /^run[ _-]?at$/.test(plain) ? "runAt" : FIELDS.find((field) => field === plain);
}

/** Sorts an entry's fields into the known ones and the rest. */
function sortFields(
  entry: object,
  filled: Partial<Record<Field, unknown>>,
): { known: Partial<Record<Field, unknown>>; others: [string, unknown][] } {
  const known = { ...filled };
  const others: [string, unknown][] = [];
  for (const [name, value] of Object.entries(entry)) {
    const field = fieldNamed(name);
    if (field === undefined || field in filled) {
      const meant = isForeign(filled) ? undefined : nearMiss(name);
      if (meant !== undefined && !(meant in filled))
        throw refusal(`unknown field ${quote(name)}: did you mean "${meant}"?`);
      others.push([name, value]);
    } else if (field in known) {
      throw refusal(`the field "${field}" appears twice, the second time as ${quote(name)}: keep one`);
    } else {
      known[field] = value;
    }
  }
  return { known, others };
}

/** A file whose keys or prompts come from templates was not written for us, so its names are no slips for ours. */
function isForeign(filled: Partial<Record<Field, unknown>>): boolean {
  return "key" in filled || "prompt" in filled;
}

function nearMiss(name: string): Field | undefined {
  if (name.length > LONGEST_NEAR_MISS) return undefined;
  const letters = name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  return FIELDS.find((field) => isReordered(letters, field) || isMistyped(letters, field));
}

function isReordered(letters: string, field: Field): boolean {
  return letters.length === field.length && [...letters].sort().join("") === [...field].sort().join("");
}

function isMistyped(letters: string, field: Field): boolean {
  switch (field) {
    case "key":
    case "cwd":
      // A letter added or dropped is a slip. One changed in three makes another word, such as "cmd".
      return letters.length !== field.length && distance(letters, field) === 1;
    case "priority":
    case "runAt":
      return false;
    case "prompt":
      return distance(letters, field) === 1;
    case "conversation": {
      // The widest net: this field is optional, so ignoring a slip would lose the order without a sign.
      const stem = letters.replace(/(id|key|name)$/, "");
      return stem === "conv" || stem === "convo" || distance(stem, field) <= 2;
    }
  }
}
