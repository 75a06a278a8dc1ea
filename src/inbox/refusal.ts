import { AcpRetryError } from "../core/errors.js";

/** Enough to find a value by, without flooding a terminal. */
const QUOTE_LENGTH = 60;
const NAMES_SHOWN = 50;

export const EXAMPLE = '{"key": "ticket-1", "prompt": "..."}';

export function refusal(message: string): AcpRetryError {
  return new AcpRetryError("bad-input", message);
}

/** The user's own text, shortened, and escaped so that a message stays on one line. */
export function quote(text: string): string {
  return JSON.stringify(text.length > QUOTE_LENGTH ? `${text.slice(0, QUOTE_LENGTH)}...` : text);
}

export function listOf(names: readonly string[]): string {
  return names.slice(0, NAMES_SHOWN).map(quote).join(", ") + (names.length > NAMES_SHOWN ? ", ..." : "");
}

/** Names what was found in place of the value that was due. */
export function kindOf(value: unknown): string {
  if (value === null || value === undefined || typeof value === "boolean") return String(value);
  if (typeof value === "string") return "text";
  if (Array.isArray(value)) return "an array";
  return typeof value === "object" ? "an object" : `a ${typeof value}`;
}
