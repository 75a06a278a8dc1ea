export { verdictOf } from "./acp/verdict-of.js";
export { type Outbox, openOutbox, type PromptInput } from "./api/open-outbox.js";
export type { OutboxOptions } from "./api/options.js";
export type { PromptRecord } from "./core/record.js";
export { type LedgerOptions, withLedger } from "./ledger/with-ledger.js";
export type { RetryOptions } from "./proxy/open-proxy.js";
export { withRetry } from "./proxy/with-retry.js";
