// A witnessed agent's commands run under keepers, which outlive it. Recovery waits for them, and stores their results.
import { begin, note, withLastAttempt } from "../core/change.js";
import { resultLine } from "../core/journal.js";
import { KEPT_COMMAND_MS } from "../core/limits.js";
import type { Change } from "../core/model.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import type { Supervisor } from "./supervisor.js";

/**
 * Stops the kept commands of the conversation's last turn, whose prompt may have been cancelled or resolved with one
 * still at work. Gives true if one would not die.
 */
export async function hasKeptSurvivor(
  { conversation: { keepers } }: ClaimedPrompt,
  { target, run }: Supervisor,
): Promise<boolean> {
  if (keepers === undefined) return false;
  const wait = { timeoutMs: 0, signal: run.hurry };
  return (await target.keptResults?.(keepers.processTag, keepers.sessionId, wait))?.survives === true;
}

/** Call once the last attempt's agent has stopped. Gives true if one of its commands may still be at work. */
export async function collectKeptResults(
  claimed: ClaimedPrompt,
  { target, run, keptWaits }: Supervisor,
): Promise<boolean> {
  const { attempts, cancelRequested } = claimed.prompt;
  const { processTag, sessionId, cancelSent, witness } = attempts.at(-1) ?? {};
  if (target.keptResults === undefined || processTag === undefined || sessionId === undefined) return false;
  const open = (await claimed.toolCalls()).filter(
    ({ attempt, witnessed }) => attempt === attempts.length && witnessed === "started",
  );
  const isUnproven = witness?.state === "unproven";
  if (open.length === 0 && !isUnproven) {
    await target.forget?.(processTag, sessionId);
    return false;
  }
  // A cancel or a timeout asked for the command to stop, and the agent's death does not take that back.
  const timeoutMs = cancelRequested || cancelSent ? 0 : KEPT_COMMAND_MS;
  const canceller = new AbortController();
  const wait = { key: claimed.prompt.key, cancel: () => canceller.abort() };
  const signal = AbortSignal.any([run.hurry, canceller.signal]);
  keptWaits.add(wait);
  const { results, running, live } = await target
    .keptResults(processTag, sessionId, { timeoutMs, signal })
    .finally(() => keptWaits.delete(wait));
  const lines = open.flatMap((call) => {
    const result = results.findLast(({ toolCallId }) => toolCallId === call.id);
    return result === undefined ? [] : resultLine(call, result);
  });
  const proved = (change: Change): Change =>
    isUnproven && live ? withLastAttempt(change, { witness: { state: "live" } }) : change;
  await claimed.change((current) =>
    lines.reduce((change, line) => note(change, { type: "action", ...line }), proved(begin(current))),
  );
  if (!running) await target.forget?.(processTag, sessionId);
  return running;
}
