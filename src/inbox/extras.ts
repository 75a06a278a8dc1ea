// What travels with a prompt and is no part of its fingerprint: its priority, its time to run, and its other fields.
import { types } from "node:util";
import { parseTime } from "../base/iso-time.js";
import type { Extras } from "../core/admission.js";
import { messageOf } from "../core/errors.js";
import type { Meta } from "../core/model.js";
import { MAX_META_BYTES, MAX_PRIORITY } from "./limits.js";
import { kindOf, quote, refusal } from "./refusal.js";

const TRACEPARENT = /^00-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}$/;

/** `fields` are all the others of its entry. An extra that is not given is left out. */
export function parseExtras(priority: unknown, runAt: unknown, fields: readonly [string, unknown][]): Extras {
  const others = fields.filter((field) => !isTraceparent(field));
  // W3C Trace Context says to ignore one that is malformed.
  const traceparent = fields.find(isTraceparent)?.[1];
  const meta = parseMeta(others);
  return {
    ...(!isBlank(priority) && { priority: parsePriority(priority) }),
    ...(typeof traceparent === "string" && TRACEPARENT.test(traceparent) && { traceparent }),
    ...(!isBlank(runAt) && { runAt: parseRunAt(runAt) }),
    ...(meta !== null && { meta }),
  };
}

function isTraceparent([name]: readonly [string, unknown]): boolean {
  return name.trim().toLowerCase() === "traceparent";
}

function isBlank(value: unknown): boolean {
  return value === undefined || value === null || value === "";
}

/** Such as "High" in an export of tickets. */
export function isWordForPriority(value: unknown): boolean {
  return typeof value === "string" && value !== "" && !/^\s*[+-]?\d+\s*$/.test(value);
}

function parsePriority(value: unknown): number {
  const priority = typeof value === "string" && !isWordForPriority(value) ? Number(value) : value;
  if (typeof priority === "number" && Number.isInteger(priority) && Math.abs(priority) <= MAX_PRIORITY)
    return priority;
  throw refusal(
    `"priority" must be a whole number from -${MAX_PRIORITY} to ${MAX_PRIORITY}, not ${show(value)}`,
  );
}

function parseRunAt(value: unknown): number {
  const text = types.isDate(value) ? value.toJSON() : value;
  const at = typeof text === "string" ? parseTime(text) : null;
  if (at !== null) return Math.max(0, at);
  throw refusal(`"runAt" must be a time in ISO 8601, such as 2030-01-31T22:00:00Z, not ${show(value)}`);
}

function show(value: unknown): string {
  return typeof value === "string" ? quote(value) : typeof value === "number" ? String(value) : kindOf(value);
}

/** A copy, as JSON gives it back. The fields of an object named `meta` count as the entry's own. */
function parseMeta(others: readonly [string, unknown][]): Meta | null {
  const fields = others.flatMap(([name, value]): [string, unknown][] => {
    if (name !== "meta") return [[name, value]];
    const isBag = kindOf(value) === "an object" && !("toJSON" in (value as object));
    return isBag ? Object.entries(value as object) : isBlank(value) ? [] : [[name, value]];
  });
  if (fields.length === 0) return null;
  let json: string;
  try {
    json = JSON.stringify(Object.fromEntries(fields), (_, value) =>
      typeof value === "bigint" ? String(value) : value,
    );
  } catch (error) {
    throw refusal(
      `the other fields are kept as "meta", and JSON cannot carry them: ${messageOf(error).split("\n")[0]}`,
    );
  }
  if (Buffer.byteLength(json) > MAX_META_BYTES)
    throw refusal(
      `the other fields are kept as "meta", and are over ${MAX_META_BYTES / 1024} KiB: drop the large ones`,
    );
  return json === "{}" ? null : (JSON.parse(json) as Meta);
}
