// Getting a conversation's session back in a new agent.
import { backoffMs } from "../core/backoff.js";
import { contentOf } from "../core/follow-up.js";
import type { Session } from "../core/model.js";
import { type EarlierTurn, isReset } from "../core/replay.js";
import { isSafe, type Trouble } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import { pause } from "./clock.js";
import { AgentFault, type Replay } from "./dialect.js";
import type { Job } from "./job.js";
import { LOAD_TRIES } from "./limits.js";
import type { Supervisor } from "./supervisor.js";

export type Reopened =
  | { readonly type: "open"; readonly agent: Agent; readonly replay: Replay | null }
  | { readonly type: "lost"; readonly trouble: Trouble }
  | { readonly type: "run-ended" };

/** Full jitter can draw five waits of nearly nothing, and a passing fault needs some time to pass. */
const LEAST_LOAD_WAIT_MS = 100;

/** The attempts that may be in the session's history, oldest first, less the one that is being judged. */
export async function earlierTurns(job: Job, session: Session): Promise<EarlierTurn[]> {
  const exchanges = await job.context.store.exchanges(job.conversation.id);
  const own = exchanges.find(({ standing }) => standing.prompt.key === job.prompt.key)?.content ?? null;
  return exchanges
    .flatMap(({ standing: { prompt, text }, content }) => {
      const judged = prompt.key === job.prompt.key && prompt.state !== "queued";
      // A pruned twin has no text left, but it is the one prompt that must not be taken for this one.
      const known = content ?? (prompt.fingerprint === job.prompt.fingerprint ? own : null);
      return (judged ? prompt.attempts.slice(0, -1) : prompt.attempts)
        .filter((attempt) => attempt.sessionId === session.id && !isSafe(attempt.evidence))
        .map((attempt) => ({ ...attempt, content: known && contentOf(attempt, known), answer: text }));
    })
    .sort((a, b) => a.startedAt - b.startedAt);
}

/** Loads or resumes the session, in as many agents as it takes. `reconcile` asks for its history. */
export async function reopen(
  job: Job,
  supervisor: Supervisor,
  session: Session,
  reconcile: boolean,
): Promise<Reopened> {
  const { clock } = job.context;
  // Resuming cannot show that a session found empty before is still empty.
  const wanted = reconcile || job.conversation.obstacle?.cause === "session-lost";
  for (let failures = 0; ; ) {
    const agent = await supervisor.ready();
    if (agent === null) return { type: "run-ended" };
    if (agent.sessions.get(job.conversation.id)?.id === session.id)
      return { type: "open", agent, replay: null };
    // A ledger may have the session open, whatever its agent can do.
    if (!agent.connection.canReopen && agent.connection.ledger === null)
      return lost(session, "the agent cannot load sessions");
    try {
      const earlier = await earlierTurns(job, session);
      const need = { wanted, expected: session.finished || earlier.some(({ answer }) => answer !== null) };
      const replay = await agent.connection.reopenSession(session.id, session.cwd, need);
      if (replay !== null && isReset(replay.chunks, earlier)) {
        return lost(session, "it came back without its history");
      }
      agent.sessions.set(job.conversation.id, { id: session.id, restored: false });
      return { type: "open", agent, replay };
    } catch (error) {
      if (!(error instanceof AgentFault)) throw error;
      if (error.trouble.cause === "auth-required") supervisor.loginRefused(error.trouble, agent);
      else if (!agent.dismissed) failures++;
      // A load that timed out may still be replaying, into what would be the next prompt's answer.
      if (error.trouble.cause === "timeout") void agent.retire();
      if (failures === LOAD_TRIES || error.permanent) return lost(session, error.trouble.detail);
      const wait = backoffMs({ failures: Math.max(failures, 1), random: clock.random() });
      await pause(clock, LEAST_LOAD_WAIT_MS + wait, supervisor.run.ending);
    }
  }
}

function lost(session: Session, why: string): Reopened {
  return {
    type: "lost",
    trouble: { cause: "session-lost", detail: `session ${session.id} is lost: ${why}` },
  };
}
