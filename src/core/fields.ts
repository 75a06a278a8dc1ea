export type Fields = Record<string, unknown>;

/** Any value, as an object to read fields from. */
export function fieldsOf(value: unknown): Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Fields) : {};
}
