// The one path by which a failed turn gets its verdict, whether the agent died, we did, or it was held before.
import { hold } from "../core/attempts.js";
import { begin, withConversation, withPauseReason } from "../core/change.js";
import { contentOf } from "../core/follow-up.js";
import { doubtAbout, mayHaveActed, type ToolCall } from "../core/journal.js";
import type { Verified } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import { accountOf } from "../core/record.js";
import {
  decideRecovery,
  isWorthAnotherLook,
  type RecoveryFacts,
  type RecoveryPolicy,
  refutesRecording,
} from "../core/recovery.js";
import { type Finding, findInReplay } from "../core/replay.js";
import { phaseOf } from "../core/states.js";
import { refOf } from "../core/tasks.js";
import { isOver, withProcessState } from "../core/turn-over.js";
import type { Failure } from "../core/verdicts.js";
import { assumptionsInForce, withdraw } from "./assumed.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { collectKeptResults } from "./kept-results.js";
import { rejoin } from "./rejoin.js";
import { earlierTurns, reopen } from "./reopen.js";
import type { Supervisor } from "./supervisor.js";
import { inSpan } from "./telemetry.js";

interface Look {
  readonly finding: Finding | null;
  readonly mayBeLate?: boolean;
  readonly wasMissed?: true;
  /** Undefined if the look could not tell whether the session is still there. */
  readonly pauseReason?: Failure | null;
}

/** `shown` is how many of the turn's updates the caller has had. */
export function recover(claimed: ClaimedPrompt, supervisor: Supervisor, shown: number = 0): Promise<void> {
  return inSpan("recovery", claimed, () => reconcile(claimed, supervisor, shown));
}

async function reconcile(claimed: ClaimedPrompt, supervisor: Supervisor, shown: number): Promise<void> {
  // First, since a verdict means nothing while the old agent can still act, and its history still grow.
  const processState = await stopOldAgent(claimed, supervisor);
  if (refOf(claimed.prompt) !== null && !claimed.attempt.answered && processState !== "running")
    await rejoin(claimed, supervisor, processState, shown);
  if (!isUnsettled(claimed)) return;

  const attempts = claimed.prompt.attempts.length;
  const { facts, pauseReason } = await gatherFacts(claimed, supervisor, processState);
  const policy = policyFor(claimed);
  await claimed.change((current) => {
    let change =
      current.prompt.attempts.length === attempts ? decideRecovery(current, facts, policy) : begin(current);
    if (pauseReason !== undefined) change = withPauseReason(change, pauseReason);
    // The user may have resolved it while we looked.
    const held = phaseOf(change.prompt.state) === "held";
    return held ? withConversation(change, { pausedBy: claimed.log.worker }) : change;
  });
  if (pauseReason) claimed.context.warn(`${claimed.label}: ${pauseReason.detail}`);
}

function policyFor({ retryPolicy, context }: ClaimedPrompt): RecoveryPolicy {
  return { ...retryPolicy, onInterrupted: context.policy.onInterrupted };
}

function isUnsettled({ prompt }: ClaimedPrompt): boolean {
  return ["in-flight", "held"].includes(phaseOf(prompt.state));
}

async function stopOldAgent(claimed: ClaimedPrompt, supervisor: Supervisor): Promise<ProcessState> {
  const { openTurn } = claimed.conversation;
  if (openTurn === null) return "stopped";
  const processState = supervisor.hosts(openTurn) ? "running" : await supervisor.end(openTurn);
  if (processState === "stopped")
    await claimed.change((current) => withProcessState(begin(current), processState));
  return processState;
}

async function gatherFacts(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  processState: ProcessState,
): Promise<{ facts: RecoveryFacts } & Pick<Look, "pauseReason">> {
  const { context, attempt } = claimed;
  const keptRunning = processState === "stopped" && (await collectKeptResults(claimed, supervisor));
  const all = await claimed.toolCalls();
  const toolCalls = all.filter((call) => call.attempt === claimed.prompt.attempts.length);
  const over = isOver(claimed.view, { processState, keptRunning, toolCalls });
  const assumed = await assumptionsInForce(context);
  // A turn that is known to have acted is the one chance to catch that assumption out.
  const mayRefute = assumed.has("records-before-acting") && toolCalls.some(mayHaveActed);
  const worthALook =
    processState !== "running" &&
    attempt.ledger === null &&
    // A witnessed turn goes on whatever its history holds.
    (context.policy.onInterrupted === "hold" || doubtAbout(attempt, toolCalls) !== null) &&
    (attempt.evidence === "no-evidence" || mayRefute);
  const known = { over, finding: null, toolCalls, assumed, verified: null, ...attempt.replay };
  // For an old hold `verify` comes first, since most of its answers leave nothing for a load to add.
  const isOldHold = phaseOf(claimed.prompt.state) === "held";
  const early = isOldHold && over ? await verify(claimed, supervisor, known.finding, all) : null;
  const looks =
    worthALook &&
    early?.answer !== "done" &&
    (!isOldHold || isWorthAnotherLook(claimed.view, { ...known, verified: early }, policyFor(claimed)));
  const { finding, mayBeLate, wasMissed, pauseReason }: Look = looks
    ? await look(claimed, supervisor)
    : known;
  const facts = { ...known, finding, mayBeLate, isLookOwed: looks ? wasMissed === true : undefined };
  if (refutesRecording(claimed.view, facts)) {
    await withdraw(
      context,
      "records-before-acting",
      `it acted on ${claimed.prompt.key}, which its history lacks`,
    );
  }
  const verified = over && !isOldHold ? await verify(claimed, supervisor, finding, all) : early;
  return { facts: { ...facts, verified, assumed: await assumptionsInForce(context) }, pauseReason };
}

async function look(claimed: ClaimedPrompt, supervisor: Supervisor): Promise<Look> {
  const { session } = claimed.conversation;
  if (session === null) return { finding: null };
  const reopened = await reopen(claimed, supervisor, session, true);
  if (reopened.type === "run-ended") return { finding: null, wasMissed: true };
  // With no finished turn there was nothing to lose, and a new session will do.
  if (reopened.type === "lost")
    return { finding: null, pauseReason: session.finished ? reopened.failure : null };
  if (reopened.replay === null) return { finding: null };
  const { chunks, complete } = reopened.replay;
  // Only v2 marks the end of a replay.
  const mayBeLate = chunks.length === 0 && claimed.attempt.protocol < 2;
  const content = contentOf(claimed.attempt, (await claimed.content()) ?? []);
  const finding = findInReplay(chunks, await earlierTurns(claimed, session), content);
  return { finding: finding === "absent" && !complete ? "unclear" : finding, mayBeLate, pauseReason: null };
}

/** Only once the old turn is over: until then `not-done` could turn false a moment after it is said. */
async function verify(
  claimed: ClaimedPrompt,
  { run }: Supervisor,
  finding: Finding | null,
  toolCalls: ToolCall[],
): Promise<Verified | null> {
  const { policy } = claimed.context;
  if (policy.verify === null || run.hurry.aborted) return null;
  const asHeld = { ...claimed.view, ...hold(claimed.view, finding), text: claimed.view.text };
  return policy.verify(accountOf(asHeld, await claimed.content(), toolCalls), run.hurry);
}
