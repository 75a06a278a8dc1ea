export { verdictOf } from "./acp/verdict-of.js";
export type { InboxOptions } from "./api/inbox-file.js";
export { type Outbox, openOutbox, type PromptInput } from "./api/open-outbox.js";
export type { RetryOptions } from "./api/open-proxy.js";
export type { OutboxOptions } from "./api/options.js";
export type { Preview } from "./api/preview.js";
export { withRetry } from "./api/with-retry.js";
export type { PromptRecord } from "./core/record.js";
export { type LedgerOptions, withLedger } from "./ledger/with-ledger.js";
