// Getting a conversation's session back in a new agent.

import { sleep } from "../base/clock.js";
import { AgentFault, type Replay } from "../core/agent-client.js";
import { backoffMs } from "../core/backoff.js";
import { contentOf } from "../core/follow-up.js";
import { LOAD_TRIES } from "../core/limits.js";
import type { Session } from "../core/model.js";
import { type EarlierTurn, isReset } from "../core/replay.js";
import { type Failure, isSafe } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import type { Supervisor } from "./supervisor.js";

export type Reopened =
  | { readonly type: "open"; readonly agent: Agent; readonly replay: Replay | null }
  | { readonly type: "lost"; readonly failure: Failure }
  | { readonly type: "run-ended" };

/** Full jitter can draw five waits of nearly nothing, and a passing fault needs some time to pass. */
const LEAST_LOAD_WAIT_MS = 100;
/** How many of a session's last answers a late replay is compared with. */
const KNOWN_ANSWERS = 20;

/** The attempts that may be in the session's history, oldest first, less the one that is being judged. */
export async function earlierTurns(claimed: ClaimedPrompt, session: Session): Promise<EarlierTurn[]> {
  const exchanges = await claimed.log.exchanges();
  const own = exchanges.find(({ view }) => view.prompt.key === claimed.prompt.key)?.content ?? null;
  return exchanges
    .flatMap(({ view: { prompt, text }, content }) => {
      const judged = prompt.key === claimed.prompt.key && prompt.state !== "queued";
      // A pruned twin has no text left, but it is the one prompt that must not be taken for this one.
      const known = content ?? (prompt.fingerprint === claimed.prompt.fingerprint ? own : null);
      return (judged ? prompt.attempts.slice(0, -1) : prompt.attempts)
        .filter((attempt) => attempt.sessionId === session.id && !isSafe(attempt.evidence))
        .map((attempt) => ({ ...attempt, content: known && contentOf(attempt, known), answer: text }));
    })
    .sort((a, b) => a.startedAt - b.startedAt);
}

/** Loads or resumes the session, in as many agents as it takes. `reconcile` asks for its history. */
export async function reopen(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  session: Session,
  reconcile: boolean,
): Promise<Reopened> {
  const { clock } = claimed.context;
  // Resuming cannot show that a session found empty before is still empty.
  const wanted = reconcile || session.wasLost === true;
  for (let failures = 0; ; ) {
    const agent = await supervisor.ready(claimed.conversation.id);
    if (agent === null) return { type: "run-ended" };
    if (agent.sessions.get(claimed.conversation.id)?.id === session.id)
      return { type: "open", agent, replay: null };
    // A ledger may have the session open, whatever its agent can do.
    if (!agent.client.canReopen && agent.client.ledger === null)
      return lost(session, "the agent cannot load sessions");
    try {
      const earlier = await earlierTurns(claimed, session);
      const expected = session.finished || earlier.some(({ answer }) => answer !== null);
      const answers = earlier
        .flatMap(({ finished, answer }) => (finished && answer) || [])
        .slice(-KNOWN_ANSWERS);
      const need = { wanted, expected, answers };
      const replay = await agent.client.reopenSession(session.id, session.cwd, need);
      if (replay !== null && isReset(replay.chunks, earlier)) {
        return lost(session, "it came back without its history");
      }
      agent.sessions.set(claimed.conversation.id, { id: session.id, restored: false });
      return { type: "open", agent, replay };
    } catch (error) {
      if (!(error instanceof AgentFault)) throw error;
      // A server still has the session in an agent that drains. That can take long, and the session is not lost.
      if (error.failure.retryAfterMs !== undefined) {
        await sleep(clock, error.failure.retryAfterMs, supervisor.run.ending);
        continue;
      }
      if (error.failure.cause === "auth-required") supervisor.loginRefused(error.failure, agent);
      else if (!agent.dismissed) failures++;
      // A load that timed out may still be replaying, into what would be the next prompt's answer.
      if (error.failure.cause === "timeout") void agent.retire();
      // It may take only so many sessions, and a new process has room again.
      // It may have the session half open, and so must be gone before another agent loads that.
      if (!agent.usable) await agent.retire();
      if (failures === LOAD_TRIES - 2 && agent.prompted && agent.hasRoomAfterRestart) void agent.retire();
      if (failures === LOAD_TRIES || error.permanent) return lost(session, error.failure.detail);
      const wait = backoffMs({ failures: Math.max(failures, 1), random: clock.random() });
      await sleep(clock, LEAST_LOAD_WAIT_MS + wait, supervisor.run.ending);
    }
  }
}

function lost(session: Session, why: string): Reopened {
  return {
    type: "lost",
    failure: { cause: "session-lost", detail: `session ${session.id} is lost: ${why}` },
  };
}
