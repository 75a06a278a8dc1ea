import { AcpRetryError, messageOf } from "../core/errors.js";

/** A quota or a limit on file size shows only as an I/O error. */
const ADVICE: readonly (readonly [RegExp, string])[] = [
  [/^(SQLITE_FULL|SQLITE_IOERR|ENOSPC|EDQUOT)/, "the disk may be full: make room, and try again"],
  [
    /^(SQLITE_READONLY|SQLITE_CANTOPEN|EACCES|EROFS)/,
    "the file, its side files and its folder must be writable",
  ],
];

export function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | null)?.code ?? "");
}

/** What we could not do, SQLite's or the system's own words, and what to look at. */
export function cannot(action: string, error: unknown): AcpRetryError {
  if (error instanceof AcpRetryError) return error;
  const advice = ADVICE.find(([codes]) => codes.test(codeOf(error)))?.[1];
  const reason = advice === undefined ? messageOf(error) : `${messageOf(error)} (${advice})`;
  return new AcpRetryError("store-failed", `cannot ${action}: ${reason}`, { cause: error });
}
