// Goes once its callers use wiring.ts and policy.ts.
import type { Clock } from "../base/clock.js";
import type { ClaimFilter } from "../delivery/claim-filter.js";
import type { Outbox } from "../delivery/outbox.js";
import type { OutboxOptions } from "./options.js";
import { wireOutbox } from "./wiring.js";

export { policyOf } from "./policy.js";

export function openEngine(options: OutboxOptions, clock?: Clock, filter?: ClaimFilter): Promise<Outbox> {
  return wireOutbox(options, { clock, filter });
}
