// Templates such as `Fix {Ticket title}`, which make an entry's own fields out of whatever fields a row has.
import { WrittenNumber } from "./json.js";
import { listOf, quote, refusal } from "./refusal.js";

/** `{NAME}`. Braces around JSON or code, as in `{"a": 1}` or `{ return; }`, are plain text. */
const FIELD = String.raw`\{([^\s{}"](?:[^{}\n]*[^\s{}])?)\}`;
const TOKEN = new RegExp(String.raw`\{\{|\}\}|${FIELD}`, "g");

type Part = { readonly text: string } | { readonly field: string };

export class Template {
  readonly fields: readonly string[];
  private readonly parts: readonly Part[];
  /** The name in `{{name}}`, in a template with no field. Other tools write a field so, and it may be meant as one. */
  private readonly doubled: string | undefined;

  /** `option` is the one that gave the template. */
  constructor(
    readonly option: string,
    source: string,
  ) {
    this.parts = partsOf(source);
    this.fields = this.parts.flatMap((part) => ("field" in part ? part.field : []));
    this.doubled = this.fields.length === 0 ? /\{\{\s*([^{}]+?)\s*\}\}/.exec(source)?.[1] : undefined;
  }

  get isOneField(): boolean {
    return this.parts.length === 1 && this.fields.length === 1;
  }

  /** `blanks` are the fields that the row leaves empty. The template is read once, so no value is expanded again. */
  fill(row: object): { text: string; blanks: string[] } {
    const { option, doubled } = this;
    if (doubled !== undefined && valueAt(row, doubled) !== undefined)
      throw refusal(
        `the option ${option} has {{${doubled}}}, and no field: write {${doubled}}, in single braces`,
      );
    const blanks: string[] = [];
    const pieces = this.parts.map((part) => {
      if ("text" in part) return part.text;
      const value = valueAt(row, part.field);
      if (value === undefined) throw refusal(this.describeUnknown(part.field, pathsIn(row)));
      const text = textOf(value);
      if (text.trim() === "") blanks.push(part.field);
      return text;
    });
    return { text: pieces.join(""), blanks };
  }

  describeUnknown(field: string, known: readonly string[]): string {
    return (
      `the option ${this.option} uses {${field}}, and there is no such field. The fields are ${listOf(known)}. ` +
      `For braces that are meant as text, write {{${field}}}`
    );
  }
}

/** `{{` gives one brace, and so does the `}}` that closes it. Any other `}}` ends nested JSON, and stays whole. */
function partsOf(source: string): Part[] {
  const parts: Part[] = [];
  let [end, doubled] = [0, 0];
  for (const { 0: token, 1: field, index } of source.matchAll(TOKEN)) {
    if (token === "}}" && doubled === 0) continue;
    parts.push(
      { text: source.slice(end, index) },
      field === undefined ? { text: token.charAt(0) } : { field },
    );
    if (field === undefined) doubled += token === "{{" ? 1 : -1;
    end = index + token.length;
  }
  parts.push({ text: source.slice(end) });
  return parts.filter((part) => !("text" in part) || part.text !== "");
}

/** Those of the names that `wanted` can mean. Without an exact match, case and spacing do not count. */
export function namesLike(wanted: string, names: readonly string[]): string[] {
  const exact = names.filter((name) => name === wanted);
  return exact.length > 0 ? exact : names.filter((name) => plain(name) === plain(wanted));
}

function plain(name: string): string {
  return name.normalize("NFC").toLowerCase().replace(/\s+/g, " ").trim();
}

function hasFields(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !(value instanceof WrittenNumber);
}

/** A name with a dot in it comes before a path. A path through null gives null. */
function valueAt(value: unknown, path: string): unknown {
  if (!hasFields(value)) return value === null ? null : undefined;
  const fieldOf = (wanted: string): unknown => {
    if (Object.hasOwn(value, wanted)) return value[wanted];
    const [name, another] = namesLike(wanted, Object.keys(value));
    if (another !== undefined)
      throw refusal(`{${wanted}} can mean ${quote(name ?? "")} or ${quote(another)}`);
    return name === undefined ? undefined : value[name];
  };
  const whole = fieldOf(path);
  const dot = path.indexOf(".");
  return whole !== undefined || dot < 0 ? whole : valueAt(fieldOf(path.slice(0, dot)), path.slice(dot + 1));
}

function pathsIn(row: object): string[] {
  return Object.entries(row).flatMap(([name, value]) => {
    const inner = hasFields(value) && !Array.isArray(value) ? pathsIn(value) : [];
    return inner.length === 0 ? name : inner.map((path) => `${name}.${path}`);
  });
}

function textOf(value: unknown): string {
  if (value === null) return "";
  return hasFields(value) ? JSON.stringify(value) : String(value);
}
