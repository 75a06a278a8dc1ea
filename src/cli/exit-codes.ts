import type { AcpRetryError } from "../core/errors.js";
import { wasAllDenied } from "../core/orders.js";
import { type PromptView, recordOf } from "../core/record.js";
import { phaseOf } from "../core/states.js";

export const EXIT = {
  ok: 0,
  failed: 1,
  usage: 2,
  sessionLost: 4,
  denied: 5,
  held: 6,
  interrupted: 130,
} as const;

/** Where several apply, the first of these wins. */
const PRIORITY: readonly number[] = [
  EXIT.interrupted,
  EXIT.usage,
  EXIT.held,
  EXIT.sessionLost,
  EXIT.failed,
  EXIT.denied,
];

export function worstOf(codes: ReadonlySet<number>): number {
  return PRIORITY.find((code) => codes.has(code)) ?? EXIT.ok;
}

export function exitCodeOf(view: PromptView): number {
  const { state } = view.prompt;
  if (wasAllDenied(view.prompt)) return EXIT.denied;
  if (state === "completed" || state === "cancelled") return EXIT.ok;
  const { blockedBy, cause } = recordOf(view);
  if (phaseOf(state) === "held" || blockedBy !== null) return EXIT.held;
  // Such a prompt waits because `--verify-first` could not tell whether it is done.
  if (state === "queued" && cause === "action-unconfirmed") return EXIT.held;
  return cause === "session-lost" ? EXIT.sessionLost : EXIT.failed;
}

export function exitCodeOfError({ code }: AcpRetryError): number {
  return code === "store-failed" || code === "lease-lost" || code === "closed" ? EXIT.failed : EXIT.usage;
}
