// Takes one queued prompt to the agent.

import { seconds } from "../base/clock.js";
import { folderOf } from "../core/admission.js";
import { AgentFault } from "../core/agent-client.js";
import { beginAttempt, refuse } from "../core/attempts.js";
import { begin, lastEvidence, withConversation } from "../core/change.js";
import { prefaceFor } from "../core/follow-up.js";
import type { Block, Session } from "../core/model.js";
import { phaseOf } from "../core/states.js";
import { type Failure, isSafe } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { findHome, pauseConversation, prepare } from "./open-session.js";
import { recover } from "./recover.js";
import { ledgerHasEnded } from "./rejoin.js";
import { runTurn } from "./run-turn.js";
import type { Supervisor } from "./supervisor.js";
import { inSpan } from "./telemetry.js";
import { Turn } from "./turn.js";

const STILL_RUNNING: Failure = {
  cause: "timeout",
  detail: "the last turn is still running, and would not stop",
};

/** Returns early whenever the prompt cannot go just now. It is then still queued, and is claimed again. */
export async function deliver(claimed: ClaimedPrompt, supervisor: Supervisor): Promise<void> {
  const { policy } = claimed.context;
  const { openTurn } = claimed.conversation;
  let runsOn = false;
  if (openTurn !== null) {
    if ((await supervisor.end(openTurn)) === "running") return pauseConversation(claimed, STILL_RUNNING);
    // Where the old agent is out of sight and has no ledger, the user's resolve is their word that it is over.
    if (openTurn.ref !== undefined) runsOn = !(await ledgerHasEnded(claimed, supervisor, openTurn.ref));
  }

  const content = await claimed.content();
  const first = await supervisor.ready();
  if (first === null || content === null) return;
  const cwd = folderOf(claimed.conversation, policy.cwd);
  const objection = first.client.objection(content, cwd);
  if (objection !== null)
    return claimed.change((current) => refuse(current, { cause: "agent-error", detail: objection }));

  const home = await findHome(claimed, supervisor);
  if (home === null) return;
  // A ledger refuses a prompt that comes too soon, but only in the session of the turn that runs.
  if (runsOn && home.session === null) return pauseConversation(claimed, STILL_RUNNING);
  const round = supervisor.failures;
  try {
    await send(claimed, supervisor, home.agent, await prepare(claimed, home, cwd), content);
  } catch (error) {
    if (!(error instanceof AgentFault)) throw error;
    supervisor.stumbled.add(claimed.conversation.id);
    supervisor.setUpFailed(error, home.agent, round);
  }
  // An attempt that was refused has taken the place of the turn that runs, which the next one must wait for too.
  if (runsOn && claimed.conversation.openTurn === null && isSafe(lastEvidence(claimed.prompt)))
    await claimed.change((current) => withConversation(begin(current), { openTurn }));
}

async function send(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  agent: Agent,
  session: Session,
  content: readonly Block[],
): Promise<void> {
  const { clock } = claimed.context;
  const toolCalls = claimed.prompt.continuing ? await claimed.toolCalls() : [];
  const task = await agent.client.linksAfter?.(session.task);
  // The agent may have been retired since it was last looked at. From here on it waits for this turn.
  if (!agent.usable || supervisor.run.ending.aborted) return;
  const { processTag, protocol, ledger } = agent.client;
  const turn = new Turn(claimed, agent.client, clock.now(), supervisor.run.fail);
  const preface = claimed.prompt.continuing ? prefaceFor(claimed.prompt, toolCalls) : null;
  const plan = {
    session: { ...session, host: supervisor.host },
    agent: processTag,
    since: turn.since,
    protocol,
    ledger,
    preface,
    task,
    freshKey: clock.uniqueId(),
  };
  // Commit, then write. The other way round, a crash in between would leave a sent prompt `queued`. An earlier
  // prompt may have been resent while this one's session was being set up, and then this one is not next.
  const begun = await agent.admit(turn, async () => {
    await claimed.change((current, isNext) => (isNext ? beginAttempt(current, plan) : begin(current)));
    return claimed.prompt.state === "sending";
  });
  if (!begun) return;
  const ending = await inSpan("attempt", claimed, () =>
    runTurn(claimed, supervisor, { agent, turn, content, toolCalls, rejoining: null }),
  );
  if (phaseOf(claimed.prompt.state) === "in-flight") await recover(claimed, supervisor, turn.updates);
  else if (ending.type === "not-sent" && claimed.prompt.state === "queued")
    throw new AgentFault(ending.failure);
  announce(claimed, ending.type === "answered" && turn.text === "" && !turn.journal.used);
}

function announce(claimed: ClaimedPrompt, wasEmpty: boolean): void {
  const { key, state, failure, dueAt, continuing } = claimed.prompt;
  const { warn, clock } = claimed.context;
  if (state === "completed" && wasEmpty) {
    warn(`${key}: the agent ended the turn with no output and no tool call. Check that it did the work.`);
  } else if (state === "queued" && failure !== null && dueAt > clock.now()) {
    const what = continuing ? "A follow-up goes" : "It is safe to resend, and goes again";
    warn(`${key}: ${failure.detail}. ${what} in ${seconds(dueAt - clock.now())}.`);
  }
}
