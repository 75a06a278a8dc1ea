export const MIB = 1024 * 1024;

/** The SDK closes the connection on a line over 32 MiB. The last MiB is for the request around the prompt. */
export const MAX_PROMPT_BYTES = 31 * MIB;

/** Room for the largest prompt from a writer that escapes all but ASCII, which can triple its size. */
export const MAX_LINE_BYTES = 128 * MIB;

/** Far more than a content block needs, and far less than overflows a recursive JSON reader. */
export const MAX_DEPTH = 64;

/** Keys and conversations are indexed, printed and typed. A longer one is a prompt in the wrong field. */
export const MAX_NAME_LENGTH = 1024;

/** `PATH_MAX` on Linux. */
export const MAX_CWD_LENGTH = 4096;

/** A prompt's other fields are written with each change of its state, and read with each page of records. */
export const MAX_META_BYTES = 256 * 1024;

/** It has to fit an `integer` in Postgres. */
export const MAX_PRIORITY = 1_000_000_000;
