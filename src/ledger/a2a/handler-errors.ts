// The errors of the deduplicating handler. Each says whether the message may go again, and whether that can help.
import {
  A2AError,
  ContentTypeNotSupportedError,
  ExtensionSupportRequiredError,
  InvalidAgentResponseError,
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotFoundError,
  UnsupportedOperationError,
  VersionNotSupportedError,
} from "@a2a-js/sdk/errors";
import { type Claim, claimAsMetadata } from "../../a2a/extension.js";
import { nameOf } from "../../a2a/failures.js";
import { messageOf } from "../../core/errors.js";

const cause = "agent-error";
export const TAKEN: Claim = { verdict: "incorporated", reason: "acknowledged", cause, transient: false };
export const UNKNOWN: Claim = {
  verdict: "possibly-incorporated",
  reason: "no-evidence",
  cause,
  transient: false,
};
const FENCED: Claim = { verdict: "safe-to-resend", reason: "ledger-absent", cause, transient: true };

const REFUSALS = {
  fenced: [UnsupportedOperationError, "This attempt is fenced. Send the message with a higher one", FENCED],
  conflict: [RequestMalformedError, "The messageId is in use for other content", UNKNOWN],
  foreign: [UnsupportedOperationError, "The message is meant for another ledger", UNKNOWN],
  pruned: [UnsupportedOperationError, "The message was taken before, and its record is pruned", TAKEN],
  released: [
    A2AError,
    "An earlier copy was refused. Send the message again",
    { ...UNKNOWN, transient: true },
  ],
  running: [A2AError, "The message was taken before, and has no answer yet", { ...TAKEN, transient: true }],
  unreadable: [A2AError, "The ledger cannot be used just now", { ...UNKNOWN, transient: true }],
} as const;

/** Those that a send can end in. */
const NAMED = [
  ...[
    ContentTypeNotSupportedError,
    ExtensionSupportRequiredError,
    InvalidAgentResponseError,
    TaskNotFoundError,
  ],
  ...[
    PushNotificationNotSupportedError,
    RequestMalformedError,
    UnsupportedOperationError,
    VersionNotSupportedError,
  ],
];

/** An error as the ledger keeps it. */
export interface Failure {
  readonly name: string;
  readonly message: string;
}

export function refusal(kind: keyof typeof REFUSALS): A2AError {
  const [Kind, message, claim] = REFUSALS[kind];
  return new Kind({ message, metadata: claimAsMetadata(claim) });
}

export function failureOf(error: unknown): Failure {
  return { name: nameOf(error) ?? "A2AError", message: messageOf(error) };
}

/** Under its own name, since that is what a transport turns into a code. */
export function errorOf({ name, message }: Failure, claim: Claim, cause?: unknown): A2AError {
  const Kind = NAMED.find((each) => each.name === name) ?? A2AError;
  const own = cause instanceof A2AError ? cause.metadata : {};
  return new Kind({ message, cause, metadata: { ...own, ...claimAsMetadata(claim) } });
}
