import { distance } from "fastest-levenshtein";
import { quote, refusal } from "./refusal.js";

const FIELDS = ["key", "conversation", "cwd", "prompt"] as const;
export type Field = (typeof FIELDS)[number];

/** No typo is this long, so longer names are spared the comparison. */
const LONGEST_NEAR_MISS = 32;

export function fieldNamed(name: string): Field | undefined {
  const plain = name.trim().toLowerCase();
  return FIELDS.find((field) => field === plain);
}

/** Sorts an entry's fields into the known ones and the names of the rest. */
export function sortFields(entry: object): { known: Map<Field, unknown>; unknown: string[] } {
  const known = new Map<Field, unknown>();
  const unknown: string[] = [];
  for (const [name, value] of Object.entries(entry)) {
    const field = fieldNamed(name);
    if (field === undefined) {
      const meant = nearMiss(name);
      if (meant !== undefined) throw refusal(`unknown field ${quote(name)}: did you mean "${meant}"?`);
      unknown.push(name);
    } else if (known.has(field)) {
      throw refusal(`the field "${field}" appears twice, the second time as ${quote(name)}: keep one`);
    } else {
      known.set(field, value);
    }
  }
  return { known, unknown };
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
    case "prompt":
      return distance(letters, field) === 1;
    case "conversation": {
      // The widest net: this field is optional, so ignoring a slip would lose the order without a sign.
      const stem = letters.replace(/(id|key|name)$/, "");
      return stem === "conv" || stem === "convo" || distance(stem, field) <= 2;
    }
  }
}
