// The one path by which a failed turn gets its verdict, whether the agent died, we did, or it was held before.
import { hold } from "../core/attempts.js";
import { lastEvidence, withConversation } from "../core/change.js";
import { type Finding, findInReplay } from "../core/replay.js";
import { phaseOf } from "../core/states.js";
import type { Trouble } from "../core/verdicts.js";
import type { Job } from "./job.js";
import { earlierTurns, reopen } from "./reopen.js";
import type { Supervisor } from "./supervisor.js";

interface Look {
  readonly finding: Finding | null;
  /** Undefined if the look could not tell whether the session is still there. */
  readonly obstacle?: Trouble | null;
}

export async function recover(job: Job, supervisor: Supervisor): Promise<void> {
  const { openTurn } = job.conversation;
  // First, since a verdict means nothing while the old agent can still act, and its history still grow.
  const fate =
    openTurn === null ? "gone" : supervisor.hosts(openTurn) ? "alive" : await supervisor.end(openTurn);
  const worthALook = fate !== "alive" && lastEvidence(job.prompt) === "no-evidence";
  const { finding, obstacle }: Look = worthALook ? await look(job, supervisor) : { finding: null };
  await job.change((subject) => {
    let change = hold(subject, finding);
    if (fate === "gone") change = withConversation(change, { openTurn: null });
    if (obstacle !== undefined) change = withConversation(change, { obstacle });
    // The user may have resolved it while we looked.
    const held = phaseOf(change.prompt.state) === "held";
    return held ? withConversation(change, { parkedBy: job.lease.run }) : change;
  });
  if (obstacle) job.context.warn(`${job.label}: ${obstacle.detail}`);
}

async function look(job: Job, supervisor: Supervisor): Promise<Look> {
  const { session } = job.conversation;
  if (session === null) return { finding: null };
  const reopened = await reopen(job, supervisor, session, true);
  if (reopened.type === "run-ended") return { finding: null };
  // With no finished turn there was nothing to lose, and a new session will do.
  if (reopened.type === "lost")
    return { finding: null, obstacle: session.finished ? reopened.trouble : null };
  if (reopened.history === null) return { finding: null };
  const content = (await job.context.store.content(job.prompt.key)) ?? [];
  return {
    finding: findInReplay(reopened.history, await earlierTurns(job, session), content),
    obstacle: null,
  };
}
