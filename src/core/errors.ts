/** Stable codes for callers to branch on. Messages are for people, and may change. */
export type ErrorCode =
  | "bad-input"
  | "key-conflict"
  | "unknown-key"
  | "wrong-state"
  | "wrong-target"
  | "store-refused"
  | "store-failed"
  | "lease-lost"
  | "closed";

/** The one class of error that the library throws on purpose. */
export class AcpRetryError extends Error {
  override readonly name = "AcpRetryError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is AcpRetryError {
  return error instanceof AcpRetryError && error.code === code;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
