// The one path by which a failed turn gets its verdict, whether the agent died, we did, or it was held before.
import { hold } from "../core/attempts.js";
import { begin, withConversation } from "../core/change.js";
import { contentOf } from "../core/follow-up.js";
import { type Deed, mayHaveActed } from "../core/journal.js";
import { type Inquiry, judge, refutesRecording } from "../core/judgement.js";
import type { Verification } from "../core/model.js";
import { accountOf } from "../core/record.js";
import { type Finding, findInReplay } from "../core/replay.js";
import { phaseOf } from "../core/states.js";
import { refOf } from "../core/tasks.js";
import type { Trouble } from "../core/verdicts.js";
import type { Fate } from "../link/link.js";
import { standingAssumptions, withdraw } from "./assumed.js";
import type { Job } from "./job.js";
import { rejoin } from "./rejoin.js";
import { earlierTurns, reopen } from "./reopen.js";
import type { Supervisor } from "./supervisor.js";
import { inSpan } from "./telemetry.js";

interface Look {
  readonly finding: Finding | null;
  /** Undefined if the look could not tell whether the session is still there. */
  readonly obstacle?: Trouble | null;
}

/** `shown` is how many of the turn's updates the caller has had. */
export function recover(job: Job, supervisor: Supervisor, shown: number = 0): Promise<void> {
  return inSpan("recovery", job, () => reconcile(job, supervisor, shown));
}

async function reconcile(job: Job, supervisor: Supervisor, shown: number): Promise<void> {
  // First, since a verdict means nothing while the old agent can still act, and its history still grow.
  const fate = await stopOldAgent(job, supervisor);
  if (refOf(job.prompt) !== null && !job.attempt.answered && fate !== "alive")
    await rejoin(job, supervisor, fate, shown);
  if (!isUnsettled(job)) return;

  const attempts = job.prompt.attempts.length;
  const { inquiry, obstacle } = await inquire(job, supervisor, fate);
  const policy = { ...job.retryPolicy, onInterrupted: job.context.policy.onInterrupted };
  await job.change((subject) => {
    let change =
      subject.prompt.attempts.length === attempts ? judge(subject, inquiry, policy) : begin(subject);
    if (obstacle !== undefined) change = withConversation(change, { obstacle });
    // The user may have resolved it while we looked.
    const held = phaseOf(change.prompt.state) === "held";
    return held ? withConversation(change, { parkedBy: job.lease.run }) : change;
  });
  if (obstacle) job.context.warn(`${job.label}: ${obstacle.detail}`);
}

function isUnsettled({ prompt }: Job): boolean {
  return ["in-flight", "held"].includes(phaseOf(prompt.state));
}

async function stopOldAgent(job: Job, supervisor: Supervisor): Promise<Fate> {
  const { openTurn } = job.conversation;
  if (openTurn === null) return "gone";
  const fate = supervisor.hosts(openTurn) ? "alive" : await supervisor.end(openTurn);
  if (fate === "gone") await job.change((subject) => withConversation(begin(subject), { openTurn: null }));
  return fate;
}

async function inquire(
  job: Job,
  supervisor: Supervisor,
  fate: Fate,
): Promise<{ inquiry: Inquiry } & Omit<Look, "finding">> {
  const { context, attempt } = job;
  const over = job.conversation.openTurn === null;
  const all = await job.deeds();
  const deeds = all.filter((deed) => deed.attempt === job.prompt.attempts.length);
  const assumed = await standingAssumptions(context);
  // A turn that is known to have acted is the one chance to catch that assumption out.
  const mayRefute = assumed.has("records-before-acting") && deeds.some(mayHaveActed);
  const worthALook =
    fate !== "alive" && attempt.ledger === null && (attempt.evidence === "no-evidence" || mayRefute);
  const { finding, obstacle }: Look = worthALook ? await look(job, supervisor) : { finding: null };
  const inquiry = { over, finding, deeds, assumed, verified: null };
  if (refutesRecording(job.standing, inquiry)) {
    await withdraw(
      context,
      "records-before-acting",
      `it acted on ${job.prompt.key}, which its history lacks`,
    );
  }
  const verified = over ? await verify(job, supervisor, finding, all) : null;
  return { inquiry: { ...inquiry, verified, assumed: await standingAssumptions(context) }, obstacle };
}

async function look(job: Job, supervisor: Supervisor): Promise<Look> {
  const { session } = job.conversation;
  if (session === null) return { finding: null };
  const reopened = await reopen(job, supervisor, session, true);
  if (reopened.type === "run-ended") return { finding: null };
  // With no finished turn there was nothing to lose, and a new session will do.
  if (reopened.type === "lost")
    return { finding: null, obstacle: session.finished ? reopened.trouble : null };
  if (reopened.replay === null) return { finding: null };
  const { chunks, complete } = reopened.replay;
  const content = contentOf(job.attempt, (await job.context.store.content(job.prompt.key)) ?? []);
  const finding = findInReplay(chunks, await earlierTurns(job, session), content);
  return { finding: finding === "absent" && !complete ? "unclear" : finding, obstacle: null };
}

/** Only once the old turn is over: until then `not-done` could turn false a moment after it is said. */
async function verify(
  job: Job,
  { run }: Supervisor,
  finding: Finding | null,
  deeds: Deed[],
): Promise<Verification | null> {
  const { policy, store } = job.context;
  if (policy.verify === null || run.hurry.aborted) return null;
  const asHeld = { ...job.standing, ...hold(job.standing, finding), text: job.standing.text };
  return policy.verify(accountOf(asHeld, await store.content(job.prompt.key), deeds), run.hurry);
}
