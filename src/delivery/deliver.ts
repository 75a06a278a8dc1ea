// Takes one queued prompt to the agent.

import { folderOf } from "../core/admission.js";
import { AgentFault } from "../core/agent-client.js";
import { isAsking } from "../core/approvals.js";
import { beginAttempt, refuse } from "../core/attempts.js";
import { begin, withConversation } from "../core/change.js";
import { roughly, seconds } from "../core/duration.js";
import { prefaceFor } from "../core/follow-up.js";
import { toolCallsIn } from "../core/journal.js";
import type { Block, OpenTurn, Session } from "../core/model.js";
import { phaseOf } from "../core/states.js";
import { updated } from "../core/updated.js";
import type { Failure } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { collectKeptResults, hasKeptSurvivor } from "./kept-results.js";
import { findHome, pauseConversation, prepare } from "./open-session.js";
import { recover } from "./recover.js";
import { ledgerHasEnded } from "./rejoin.js";
import { runTurn } from "./run-turn.js";
import type { Supervisor } from "./supervisor.js";
import { inSpan } from "./telemetry.js";
import { TurnDriver } from "./turn-driver.js";

const STILL_RUNNING: Failure = {
  cause: "timeout",
  detail: "the last turn is still running, and would not stop",
};

/** Returns early whenever the prompt cannot go just now. It is then still queued, and is claimed again. */
export async function deliver(claimed: ClaimedPrompt, supervisor: Supervisor): Promise<void> {
  const { policy } = claimed.context;
  const late = supervisor.agents.flatMap((agent) => agent.lateTurnsOf(claimed.conversation.id));
  // Not until there are none, or a session that asks again and again would keep its next prompt back for good.
  for (const { quiet } of late) await quiet;
  if (supervisor.draining.some(({ sessions }) => sessions.has(claimed.conversation.id))) return;
  let stillRunning: OpenTurn | undefined;
  for (const old of [claimed.conversation.stillRunning, claimed.conversation.openTurn]) {
    if (!old) continue;
    if ((await supervisor.end(old)) === "running") return pauseConversation(claimed, STILL_RUNNING);
    // Where the old agent is out of sight and has no ledger, the user's resolve is their word that it is over.
    if (old.ref !== undefined && !(await ledgerHasEnded(claimed, supervisor, old.ref))) stillRunning = old;
  }
  // The user may have ordered it to go on before recovery had looked at the commands that outlived its agent.
  if ((await collectKeptResults(claimed, supervisor)) || (await hasKeptSurvivor(claimed, supervisor)))
    return pauseConversation(claimed, STILL_RUNNING);

  const content = await claimed.content();
  const first = await supervisor.ready();
  if (first === null || content === null) return;
  const cwd = folderOf(claimed.conversation, policy.cwd);
  const objection = first.client.objection(content, cwd) ?? lostWitness(claimed, first);
  if (objection !== null)
    return claimed.change((current) => {
      const change = refuse(current, { cause: "agent-error", detail: objection });
      // A follow-up that cannot go is held again, and to recover it again would only queue it again.
      const isHeld = phaseOf(change.prompt.state) === "held";
      return isHeld ? withConversation(change, { pausedBy: claimed.log.worker }) : change;
    });

  const home = await findHome(claimed, supervisor);
  if (home === null) return;
  // A ledger refuses a prompt that comes too soon, but only in the session of the turn that runs. An A2A server never does.
  if (stillRunning && (home.session === null || stillRunning.ref?.task !== undefined))
    return pauseConversation(claimed, STILL_RUNNING);
  const round = supervisor.failures;
  try {
    const session = await prepare(claimed, home, cwd);
    await send(claimed, supervisor, { agent: home.agent, session, content, stillRunning });
  } catch (error) {
    if (!(error instanceof AgentFault)) throw error;
    supervisor.setUpFailed(error, home.agent, claimed.conversation.id, round);
  }
}

/** `auto` queued this follow-up because the agent was witnessed, and a later run may have switched that off. */
function lostWitness({ prompt, context }: ClaimedPrompt, { client }: Agent): string | null {
  const isAutomatic =
    prompt.continuing &&
    prompt.attempts.length > prompt.forgiven &&
    context.policy.onInterrupted !== "continue";
  const isLost = prompt.attempts.at(-1)?.witness !== undefined && client.witness === undefined;
  return isAutomatic && isLost ? "its follow-up would not be witnessed, and could repeat an action" : null;
}

interface Sending {
  readonly agent: Agent;
  readonly session: Session;
  readonly content: readonly Block[];
  readonly stillRunning: OpenTurn | undefined;
}

async function send(claimed: ClaimedPrompt, supervisor: Supervisor, sending: Sending): Promise<void> {
  const { pacing } = claimed.context;
  const isSuspect = pacing !== undefined && claimed.prompt.attempts.some(({ crashed }) => crashed);
  const freeSeat = await sending.agent.seats.take(isSuspect);
  try {
    await attempt(claimed, supervisor, sending, freeSeat);
  } finally {
    freeSeat();
  }
}

async function attempt(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  { agent, session, content, stillRunning }: Sending,
  onQuiet: () => void,
): Promise<void> {
  const { clock, pacing } = claimed.context;
  // The set-up may have been long. While the prompt is still queued, a crash in this wait leaves nothing in doubt.
  for (const { quiet } of agent.lateTurnsOf(claimed.conversation.id)) await quiet;
  const attempts = claimed.prompt.attempts.length;
  const timeline = claimed.prompt.continuing ? await claimed.log.timeline(claimed.prompt.key) : [];
  const task = await agent.client.linksAfter?.(session.task);
  const isWanted = (): boolean => agent.usable && !supervisor.run.ending.aborted;
  if ((await pacing?.admit(claimed.conversation.id, isWanted)) === false) return;
  // The agent may have been retired since it was last looked at. From here on it waits for this turn.
  if (!isWanted()) return;
  const { processTag, protocol, ledger, witness } = agent.client;
  const turn = new TurnDriver(claimed, agent, { since: clock.now(), fail: supervisor.run.fail });
  const plan = {
    session: updated(session, { host: supervisor.host }),
    agent: processTag,
    since: turn.since,
    protocol,
    ledger,
    preface: claimed.prompt.continuing ? prefaceFor(claimed.prompt, timeline) : null,
    task,
    witness,
    stillRunning,
    freshKey: clock.uniqueId(),
  };
  // Commit, then write. The other way round, a crash in between would leave a sent prompt `queued`. An earlier
  // prompt may have been resent while this one's session was being set up, and then this one is not next.
  const begun = await agent.admit(turn, async () => {
    // An attempt that somebody else has begun is no leave to send, and has made the plan out of date.
    let isOurs = false;
    await claimed.change((current, isNext) => {
      isOurs = isNext && current.prompt.state === "queued" && current.prompt.attempts.length === attempts;
      return isOurs ? beginAttempt(current, plan) : begin(current);
    });
    return isOurs && claimed.prompt.state === "sending";
  });
  if (!begun) return;
  void turn.quiet.then(onQuiet);
  pacing?.began(claimed.conversation.id, () => turn.state.worked);
  const toolCalls = toolCallsIn(timeline);
  const ending = await inSpan("attempt", claimed, (traceparent) =>
    runTurn(claimed, supervisor, { agent, turn, content, toolCalls, rejoining: null, traceparent }),
  );
  if (phaseOf(claimed.prompt.state) === "in-flight") await recover(claimed, supervisor, turn.updates);
  else if (ending.type === "not-sent" && claimed.prompt.state === "queued")
    throw new AgentFault(ending.failure);
  announceRetry(claimed);
}

function announceRetry(claimed: ClaimedPrompt): void {
  const { key, state, failure, dueAt, continuing } = claimed.prompt;
  const { warn, clock, pacing } = claimed.context;
  if (state !== "queued" || failure === null) return;
  const what = continuing ? "A follow-up goes" : "It is safe to resend, and goes again";
  const say = (when: string): void => warn(`${key}: ${failure.detail}. ${what} ${when}.`);
  if (isAsking(claimed.prompt)) say("once its waiting call is approved or denied");
  else if (dueAt > clock.now()) say(`in ${seconds(dueAt - clock.now())}`);
  else if (pacing?.excuses(claimed.conversation.id))
    say(failure.retryAfterMs ? `in ${roughly(failure.retryAfterMs)} at the earliest` : "after the pause");
}
