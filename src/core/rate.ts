// A limit on sends. They are spread evenly, so no span of one period holds more than the limit, wherever it begins.
import { AcpRetryError } from "./errors.js";
import { CLOCK_SKEW_MS } from "./pause.js";

const RATE = /^([1-9]\d*) *\/ *(\d+(?:\.\d+)?)? *(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)$/i;
const UNIT_MS = { s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 } as const;

/** Gives the least time between two sends. */
export function parseRate(text: string): number {
  const [, count, length = "1", unit] = RATE.exec(text.trim()) ?? [];
  if (unit !== undefined && Number(length) > 0)
    return (Number(length) * UNIT_MS[unit.charAt(0).toLowerCase() as keyof typeof UNIT_MS]) / Number(count);
  throw new AcpRetryError(
    "bad-input",
    `"${text}" is not a rate; use a count, a slash and a period in s, m, h or d, as in 50/m or 10/30s`,
  );
}

/** How long the next send must wait. A last send far in the future shows that the clock has gone back. */
export function waitToSend(lastSentAt: number | null, gapMs: number, now: number): number {
  if (lastSentAt === null || lastSentAt > now + CLOCK_SKEW_MS) return 0;
  return Math.max(0, Math.ceil(lastSentAt + gapMs - now));
}
