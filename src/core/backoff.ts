/** The first retry waits up to this long. */
const BASE_MS = 250;
/** An agent that answered with an error is up but in trouble, often a rate limit: give it more room. */
const AGENT_ERROR_BASE_MS = 1_000;
const CEILING_MS = 30_000;
/** Every wait ends: a `retryAfterMs` of years is a bug in the agent, not a request. */
const RETRY_AFTER_CEILING_MS = 24 * 60 * 60 * 1_000;

export interface BackoffInput {
  /** How many tries have failed so far, from 1. */
  readonly failures: number;
  /** From 0 up to 1. */
  readonly random: number;
  readonly afterAgentError?: boolean;
  readonly retryAfterMs?: number | undefined;
}

/** Exponential backoff with full jitter, and never less than the agent asked for. */
export function backoffMs({ failures, random, afterAgentError, retryAfterMs }: BackoffInput): number {
  const base = afterAgentError ? AGENT_ERROR_BASE_MS : BASE_MS;
  const jittered = random * Math.min(CEILING_MS, base * 2 ** (failures - 1));
  return Math.ceil(Math.max(jittered, Math.min(retryAfterMs ?? 0, RETRY_AFTER_CEILING_MS)));
}
