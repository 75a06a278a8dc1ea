import { AcpRetryError } from "./errors.js";

const UNIT_MS = { s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 } as const;

/** A unit is required: "30" taken for seconds where days were meant would prune what was to be kept. */
export function parseDuration(text: string): number {
  const [, amount, unit] = /^(\d+(?:\.\d+)?)([smhdw])$/.exec(text.trim()) ?? [];
  if (amount !== undefined) return Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
  if (text.trim() === "0") return 0;
  throw new AcpRetryError(
    "bad-input",
    `"${text}" is not a duration; use a number and s, m, h, d or w, as in 30d`,
  );
}

export function seconds(ms: number): string {
  return `${Number((ms / 1_000).toFixed(1))} s`;
}

/** For a wait that may be seconds or days. */
export function roughly(ms: number): string {
  if (ms < 2 * UNIT_MS.m) return seconds(ms);
  return ms < 2 * UNIT_MS.h ? `${Math.round(ms / UNIT_MS.m)} min` : `${Math.round(ms / UNIT_MS.h)} h`;
}
