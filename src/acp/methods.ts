// The methods that a relay must know by name.
export const PERMISSION = "session/request_permission";
export const CANCEL_REQUEST = "$/cancel_request";
export const REOPENS_SESSION: readonly unknown[] = ["session/load", "session/resume"];
export const OPENS_SESSION: readonly unknown[] = ["session/new", "session/fork", ...REOPENS_SESSION];
export const ENDS_SESSION: readonly unknown[] = ["session/close", "session/delete", "session/archive"];
/** The requests that have a client act. That work is the turn's until it is answered, even if it is withdrawn. */
export const ACTING_SERVICES: readonly unknown[] = ["fs/write_text_file", "terminal/create"];
