// Turns the options that say how to deliver into the policy that the outbox and the proxy both follow.
import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { Warn } from "../base/callbacks.js";
import { type Clock, within } from "../base/clock.js";
import type { Patterns } from "../core/approvals.js";
import { parseDuration, seconds } from "../core/duration.js";
import { AcpRetryError, messageOf } from "../core/errors.js";
import { VERIFY_MS } from "../core/limits.js";
import type { Verification } from "../core/model.js";
import { parseRate } from "../core/rate.js";
import type { Account } from "../core/record.js";
import type { Policy } from "../delivery/context.js";
import {
  DEFAULT_ASK_TIMEOUT,
  DEFAULT_BACKGROUND_SECONDS,
  DEFAULT_IDLE_SECONDS,
  DEFAULT_MAX_ATTEMPTS,
  DEFAULT_MAX_PAUSE,
} from "./defaults.js";
import type { OutboxOptions } from "./options.js";

/** The words after `partial` tell the follow-up what is done and what is left. */
export type VerifyAnswer = Verification | `partial: ${string}`;

/** Asks your own system whether a held prompt's work is done. `signal` aborts when its time is up. */
export type Verify = (
  record: Omit<Account, "prompt"> & { readonly prompt: readonly ContentBlock[] },
  context: { readonly signal: AbortSignal },
) => VerifyAnswer | Promise<VerifyAnswer>;

export function policyOf(options: OutboxOptions, cwd: string, warn: Warn, clock: Clock): Policy {
  const { rate, maxPause = DEFAULT_MAX_PAUSE, timeout, verify } = options;
  return {
    cwd,
    concurrency: options.concurrency ?? 1,
    perCwd: options.perCwd,
    verifyFirst: options.verifyFirst,
    maxAttempts: options.maxAttempts ?? DEFAULT_MAX_ATTEMPTS,
    maxPauseMs: msOf(maxPause),
    sendGapMs: rate === undefined ? null : parseRate(rate),
    retarget: options.retarget ?? false,
    turnMs: timeout === undefined ? null : timeout * 1_000,
    idleMs: (options.idleTimeout ?? DEFAULT_IDLE_SECONDS) * 1_000,
    backgroundMs: (options.backgroundTimeout ?? DEFAULT_BACKGROUND_SECONDS) * 1_000,
    patterns: patternsOf(options),
    askMs: askMsOf(options),
    onSessionLost: options.onSessionLost ?? "hold",
    onInterrupted: options.onInterrupted ?? "auto",
    assume: options.assume ?? [],
    verify: verify === undefined ? null : verifierOf(verify, clock, warn),
  };
}

function msOf(duration: number | string): number {
  return typeof duration === "number" ? duration * 1_000 : parseDuration(duration);
}

/** A command is matched with one space between its words, however the pattern was typed. */
function patternsOf({ ask = [], deny = [] }: OutboxOptions): Patterns | null {
  const tidy = (pattern: string): string => pattern.trim().replace(/\s+/g, " ");
  return ask.length + deny.length === 0 ? null : { ask: ask.map(tidy), deny: deny.map(tidy) };
}

/** A witnessed agent's hook waits this long for an answer, and then refuses the call by itself. */
const LONGEST_ASK = "7d";

function askMsOf({ askTimeout = DEFAULT_ASK_TIMEOUT }: OutboxOptions): number {
  const ms = msOf(askTimeout);
  if (ms > 0 && ms <= parseDuration(LONGEST_ASK)) return ms;
  throw new AcpRetryError("bad-input", `the option askTimeout must be above 0, and at most ${LONGEST_ASK}`);
}

const ANSWERS: readonly unknown[] = ["done", "not-done", "unknown"];
const PARTIAL = /^partial(?:[:\s]+(.*))?$/s;
const LONGEST_NOTE = 4_000;

/** Whatever goes wrong in the user's function is `unknown`, which settles nothing. */
function verifierOf(verify: Verify, clock: Clock, warn: Warn): NonNullable<Policy["verify"]> {
  return async (account, hurry) => {
    const ender = new AbortController();
    try {
      const asked = (async () => ({
        answer: await verify(account as Parameters<Verify>[0], { signal: ender.signal }),
      }))();
      const said = await within(clock, VERIFY_MS, asked, hurry);
      if (said === undefined)
        throw new Error(hurry.aborted ? "it was stopped" : `it took over ${seconds(VERIFY_MS)}`);
      if (ANSWERS.includes(said.answer)) return { answer: said.answer as Verification };
      const partial = typeof said.answer === "string" ? PARTIAL.exec(said.answer) : null;
      if (partial !== null)
        return { answer: "partial", ...(partial[1] && { note: partial[1].slice(0, LONGEST_NOTE) }) };
      throw new Error(
        `it said ${JSON.stringify(said.answer)?.slice(0, 200)}, not done, not-done, partial or unknown`,
      );
    } catch (error) {
      warn(`${account.key}: verify failed, which counts as unknown: ${messageOf(error)}`);
      return { answer: "unknown" };
    } finally {
      ender.abort();
    }
  };
}
