// Takes one queued prompt to the agent.
import { folderOf } from "../core/admission.js";
import { beginAttempt, refuse } from "../core/attempts.js";
import { begin, lastEvidence, withConversation } from "../core/change.js";
import { prefaceFor } from "../core/follow-up.js";
import type { Block, Session } from "../core/model.js";
import { phaseOf } from "../core/states.js";
import { isSafe, type Trouble } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import { attend } from "./attend.js";
import { seconds } from "./clock.js";
import { AgentFault } from "./dialect.js";
import { findHome, park, prepare } from "./home.js";
import type { Job } from "./job.js";
import { recover } from "./recover.js";
import { ledgerHasEnded } from "./rejoin.js";
import type { Supervisor } from "./supervisor.js";
import { inSpan } from "./telemetry.js";
import { Turn } from "./turn.js";

const STILL_RUNNING: Trouble = {
  cause: "timeout",
  detail: "the last turn is still running, and would not stop",
};

/** Returns early whenever the prompt cannot go just now. It is then still queued, and is claimed again. */
export async function deliver(job: Job, supervisor: Supervisor): Promise<void> {
  const { policy } = job.context;
  const { openTurn } = job.conversation;
  let runsOn = false;
  if (openTurn !== null) {
    if ((await supervisor.end(openTurn)) === "alive") return park(job, STILL_RUNNING);
    // Where the old agent is out of sight and has no ledger, the user's resolve is their word that it is over.
    if (openTurn.ref !== undefined) runsOn = !(await ledgerHasEnded(job, supervisor, openTurn.ref));
  }

  const content = await job.content();
  const first = await supervisor.ready();
  if (first === null || content === null) return;
  const cwd = folderOf(job.conversation, policy.cwd);
  const objection = first.connection.objection(content, cwd);
  if (objection !== null)
    return job.change((subject) => refuse(subject, { cause: "agent-error", detail: objection }));

  const home = await findHome(job, supervisor);
  if (home === null) return;
  // A ledger refuses a prompt that comes too soon, but only in the session of the turn that runs.
  if (runsOn && home.session === null) return park(job, STILL_RUNNING);
  const round = supervisor.failures;
  try {
    await send(job, supervisor, home.agent, await prepare(job, home, cwd), content);
  } catch (error) {
    if (!(error instanceof AgentFault)) throw error;
    supervisor.stumbled.add(job.conversation.id);
    supervisor.setUpFailed(error, home.agent, round);
  }
  // An attempt that was refused has taken the place of the turn that runs, which the next one must wait for too.
  if (runsOn && job.conversation.openTurn === null && isSafe(lastEvidence(job.prompt)))
    await job.change((subject) => withConversation(begin(subject), { openTurn }));
}

async function send(
  job: Job,
  supervisor: Supervisor,
  agent: Agent,
  session: Session,
  content: readonly Block[],
): Promise<void> {
  const { clock } = job.context;
  const deeds = job.prompt.continuing ? await job.deeds() : [];
  const task = await agent.connection.linksAfter?.(session.task);
  // The agent may have been retired since it was last looked at. From here on it waits for this turn.
  if (!agent.usable || supervisor.run.ending.aborted) return;
  const { mark, protocol, ledger } = agent.connection;
  const turn = new Turn(job, agent.connection, clock.now(), supervisor.run.fail);
  const preface = job.prompt.continuing ? prefaceFor(job.prompt, deeds) : null;
  const plan = {
    session: { ...session, host: supervisor.host },
    agent: mark,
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
    await job.change((subject, isNext) => (isNext ? beginAttempt(subject, plan) : begin(subject)));
    return job.prompt.state === "sending";
  });
  if (!begun) return;
  const ending = await inSpan("attempt", job, () =>
    attend(job, supervisor, { agent, turn, content, deeds, rejoining: null }),
  );
  if (phaseOf(job.prompt.state) === "in-flight") await recover(job, supervisor, turn.updates);
  else if (ending.type === "not-sent" && job.prompt.state === "queued") throw new AgentFault(ending.trouble);
  announce(job, ending.type === "answered" && turn.text === "" && !turn.journal.used);
}

function announce(job: Job, wasEmpty: boolean): void {
  const { key, state, trouble, dueAt, continuing } = job.prompt;
  const { warn, clock } = job.context;
  if (state === "completed" && wasEmpty) {
    warn(`${key}: the agent ended the turn with no output and no tool call. Check that it did the work.`);
  } else if (state === "queued" && trouble !== null && dueAt > clock.now()) {
    const what = continuing ? "A follow-up goes" : "It is safe to resend, and goes again";
    warn(`${key}: ${trouble.detail}. ${what} in ${seconds(dueAt - clock.now())}.`);
  }
}
