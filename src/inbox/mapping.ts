// How a row of any inbox becomes an entry: each of its own fields comes from a template, or from the field of
// that name.
import { FIELDS, type Field, fieldNamed, type InboxEntry, parseEntry } from "./entry.js";
import { refusal } from "./refusal.js";
import { namesLike, Template } from "./template.js";

const BULK_LENGTH = 4_096;

export type Templates = Partial<Record<Field, string | undefined>>;

export class Mapping {
  readonly templates: ReadonlyMap<Field, Template>;

  constructor(given: Templates) {
    this.templates = new Map(
      FIELDS.flatMap((field) => {
        const source = given[field];
        return source === undefined ? [] : [[field, new Template(field, source)] as const];
      }),
    );
  }

  /** The fields that make a row's key and its prompt. */
  get essentials(): string[] {
    return (["key", "prompt"] as const).flatMap((field) => this.templates.get(field)?.fields ?? field);
  }

  entryOf(row: object, warn: (message: string) => void): InboxEntry {
    const filled: Templates = {};
    for (const [field, template] of this.templates) filled[field] = fill(field, template, row);
    return parseEntry(this.withoutBulk(row), warn, filled);
  }

  /** A long field that the prompt is made from, such as a diff, is not kept a second time in `meta`. */
  private withoutBulk(row: object): object {
    const used = this.templates.get("prompt")?.fields.flatMap((path) => [path, path.split(".")[0] ?? ""]);
    if (used === undefined) return row;
    const isBulk = ([name, value]: [string, unknown]): boolean =>
      namesLike(name, used).length > 0 &&
      fieldNamed(name) === undefined &&
      JSON.stringify(value).length > BULK_LENGTH;
    return Object.fromEntries(Object.entries(row).filter((field) => !isBulk(field)));
  }
}

function fill(field: Field, template: Template, row: object): string {
  const { text, blanks } = template.fill(row);
  if (blanks.length === 0) return text;
  // `repos/{repo}` without its value would name another folder, and `c-{customer}` would join strangers' prompts.
  // A prompt can do without some of its values, but a row that has none of them is a footer or a slip.
  const isWhole = field === "prompt" ? blanks.length < template.fields.length : template.isOneField;
  if (isWhole && field !== "key") return text;
  throw refusal(`the option ${field} uses {${blanks[0]}}, which is empty here: fill it in, or drop the row`);
}
