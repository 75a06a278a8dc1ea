// Asking a ledger, or an agent with tasks, about an attempt, and picking up the turn where it has one.

import { sleep } from "../base/clock.js";
import { AgentFault } from "../core/agent-client.js";
import { type TurnStatus, takeStatus } from "../core/attempts.js";
import { backoffMs } from "../core/backoff.js";
import { withConversation } from "../core/change.js";
import { POLL_MS, REJOIN_TRIES } from "../core/limits.js";
import type { TurnRef } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import { phaseOf } from "../core/states.js";
import { refOf } from "../core/tasks.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { runTurn } from "./run-turn.js";
import type { Supervisor } from "./supervisor.js";
import { TurnDriver } from "./turn-driver.js";

interface Status {
  readonly agent: Agent;
  readonly state: TurnStatus;
}

/**
 * Gives up without a word when the ledger cannot be reached or cannot tell, and the prompt is then held.
 * `shown` is how many of the turn's updates the caller has had.
 */
export async function rejoin(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  oldAgent: ProcessState,
  shown: number,
): Promise<void> {
  const { clock } = claimed.context;
  const { startedAt } = claimed.attempt;
  const attempts = claimed.prompt.attempts.length;
  const content = (await claimed.content()) ?? [];
  let rejoining = oldAgent;
  for (let seen = shown, fruitless = 0; fruitless < REJOIN_TRIES; ) {
    if (fruitless > 0)
      await sleep(clock, backoffMs({ failures: fruitless, random: clock.random() }), supervisor.run.ending);
    const ref = refOf(claimed.prompt);
    if (ref?.attempt !== attempts) return;
    const status = await ask(claimed, supervisor, ref);
    if (status === null) return;
    const { agent, state } = status;
    // A task is listed only once its agent has published it, so one that was sent just now gets some time.
    if (state === "unlisted" && phaseOf(claimed.prompt.state) === "in-flight" && ++fruitless < REJOIN_TRIES)
      continue;
    // A task's updates are not replayed, so each one that a try gets is new.
    if (ref.task !== undefined) seen = 0;
    const toolCalls = await claimed.toolCalls();
    const turn = new TurnDriver(claimed, agent, { since: startedAt, fail: supervisor.run.fail, shown: seen });
    turn.transcriber?.recall((await claimed.log.transcript?.(claimed.prompt.key)) ?? []);
    const policy = claimed.retryPolicy;
    const joins = await agent.admit(turn, async () => {
      await claimed.change((current) => {
        const change = takeStatus(current, state, policy);
        // It runs, so it is not in the agent that we stopped. That was only the way to it.
        const openTurn = { agent: null, since: startedAt, ref };
        return state === "running" ? withConversation(change, { openTurn }) : change;
      });
      const isThere = state !== "foreign" && state !== "unlisted" && state !== "absent";
      return isThere && !claimed.attempt.answered && phaseOf(claimed.prompt.state) === "in-flight";
    });
    if (!joins) return;
    if (state === "running") rejoining = "unknown";
    const ending = await runTurn(claimed, supervisor, { agent, turn, content, toolCalls, rejoining });
    const isOurDeadline = agent.dismissed || ref.task !== undefined;
    if (ending.type !== "cut" || (ending.failure.cause === "timeout" && isOurDeadline)) return;
    fruitless = turn.updates > seen ? 0 : fruitless + 1;
    seen = Math.max(seen, turn.updates);
  }
}

/** Waits for a turn that the user has resolved and that may still run. Gives false if it runs on past the wait. */
export async function ledgerHasEnded(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  ref: TurnRef,
): Promise<boolean> {
  const { clock, policy } = claimed.context;
  const deadline = clock.monotonic() + policy.idleMs;
  for (let wasRunning = false; ; wasRunning = true) {
    const status = await ask(claimed, supervisor, ref);
    // With no answer the last word stands, be it the ledger's or the user's.
    if (status === null) return !wasRunning;
    if (status.state !== "running") return true;
    if (clock.monotonic() >= deadline) return false;
    await sleep(clock, POLL_MS, supervisor.run.ending);
  }
}

async function ask(claimed: ClaimedPrompt, supervisor: Supervisor, ref: TurnRef): Promise<Status | null> {
  const { clock } = claimed.context;
  for (let failures = 1; failures <= REJOIN_TRIES; failures++) {
    const agent = await supervisor.ready();
    if (agent === null) return null;
    try {
      return { agent, state: await agent.client.status(ref) };
    } catch (error) {
      if (!(error instanceof AgentFault)) throw error;
      if (error.failure.cause === "timeout") void agent.retire();
      const { retryAfterMs } = error.failure;
      await sleep(
        clock,
        backoffMs({ failures, random: clock.random(), retryAfterMs }),
        supervisor.run.ending,
      );
    }
  }
  return null;
}
