export type {
  FileHandlers,
  PermissionHandler,
  PermissionPolicy,
  TerminalHandlers,
} from "./acp/client-options.js";
export {
  type ActionCall,
  type ActionClient,
  type ActionOutcome,
  type ActionOutput,
  runAction,
} from "./acp/run-action.js";
export { verdictOf } from "./acp/verdict-of.js";
export type { InboxOptions } from "./api/inbox-file.js";
export { type AnswerOptions, type Outbox, openOutbox, type PromptInput } from "./api/open-outbox.js";
export type { RetryOptions } from "./api/open-proxy.js";
export type { OutboxOptions } from "./api/options.js";
export type { Verify, VerifyAnswer } from "./api/policy.js";
export type { Preview } from "./api/preview.js";
export type { Filter, Group, ListOptions } from "./api/selection.js";
export { withRetry } from "./api/with-retry.js";
export type { WaitingApproval } from "./core/approvals.js";
export { AcpRetryError, type ErrorCode } from "./core/errors.js";
export type { Meta, Resolution } from "./core/model.js";
export type { AgentName } from "./core/processes.js";
export type { Account, PromptRecord } from "./core/record.js";
export type { Cost, Usage } from "./core/spending.js";
export type { State } from "./core/states.js";
export type { Diff, TranscriptEntry } from "./core/transcript.js";
export type { Cause, Reason, Verdict } from "./core/verdicts.js";
export type { PauseRecord, Stats } from "./delivery/stats.js";
export type { Update, WatchOptions } from "./delivery/updates.js";
export { type LedgerOptions, withLedger } from "./ledger/with-ledger.js";
