// What one peer may send us, on any link. docs/limits.md says what happens past each.
export const MAX_LINE_MIB = 64;
/** Twice what the SDK takes, and a bound on what an agent that never ends its line can cost us. */
export const MAX_LINE_BYTES = MAX_LINE_MIB * 1024 * 1024;
/** Room for a syntax tree in a tool's output. `JSON.stringify` overflows the stack at a few thousand. */
export const MAX_NESTING = 512;
/** Far more than any peer has sessions or tools at work. */
export const OPEN_REQUESTS = 4_096;
