// Sees one turn through on one connection, be it a first send or a rejoin: it starts the turn, waits until that is
// quiet, makes sure that its work is over, and stores how it ended.
import type { Outgoing } from "../core/agent-client.js";
import { type Ending, endAttempt, isNormal } from "../core/attempts.js";
import { begin, note, withConversation, withEvidence, withLastAttempt } from "../core/change.js";
import { asLoginFailure, type Outcome, outcomeOf } from "../core/failure-kinds.js";
import { contentOf } from "../core/follow-up.js";
import { mayHaveHadEffect, type ToolCall } from "../core/journal.js";
import type { Attempt, Block } from "../core/model.js";
import type { ProcessState } from "../core/process-state.js";
import { refOf } from "../core/tasks.js";
import { asRecorded, endingOf, openWork } from "../core/turn-end.js";
import { closureOf, withProcessState } from "../core/turn-over.js";
import { updated } from "../core/updated.js";
import { isSafe } from "../core/verdicts.js";
import type { Agent } from "./agent.js";
import { assumptionsInForce, withdraw } from "./assumed.js";
import type { ClaimedPrompt } from "./claimed-prompt.js";
import { lateListener } from "./late-turn.js";
import type { Supervisor } from "./supervisor.js";
import type { TurnDriver } from "./turn-driver.js";

export interface TurnParts {
  readonly agent: Agent;
  readonly turn: TurnDriver;
  readonly content: readonly Block[];
  readonly toolCalls: readonly ToolCall[];
  /** For a rejoin, what is known of the agent that first had the turn. Null for a first send. */
  readonly rejoining: ProcessState | null;
  readonly traceparent?: string | undefined;
}

interface WorkEnd {
  readonly processState: ProcessState;
  /** What was still at work when the wait for it ended. */
  readonly stopped: readonly string[];
}

/** The attempt must be committed, and the turn among the agent's. A prompt that stays in flight needs recovery. */
export async function runTurn(
  claimed: ClaimedPrompt,
  supervisor: Supervisor,
  parts: TurnParts,
): Promise<Ending> {
  const { agent, turn, rejoining } = parts;
  const wasWritten = (): void => {
    agent.prompted = true;
    supervisor.started(claimed.conversation.id);
  };
  let workEnd: WorkEnd;
  let outcome: Outcome | null;
  let wasExcused: boolean;
  let allDenied: boolean;
  // A late action may have begun while the attempt was being stored.
  for (const { quiet } of agent.lateTurnsOf(claimed.conversation.id)) await quiet;
  // From here on the session's messages are this turn's, so a late turn would wait for them in vain.
  for (const late of agent.lateTurnsOf(claimed.conversation.id)) late.detach();
  try {
    if (turn.start(outgoingOf(claimed, parts), parts.toolCalls) && !turn.isTentative) wasWritten();
    await turn.quiet;
    // Not sooner, or an address that refuses every prompt would never count as a failed start.
    if (turn.isTentative && turn.state.written) wasWritten();
    if (turn.state.answer?.type === "failed") await applyAssumption(claimed, turn);
    // Before the wait for the agent to stop, during which more prompts would go the same way.
    outcome = reportOutcome(claimed, supervisor, parts);
    wasExcused = isExcused(claimed, outcome);
    workEnd = await endWork(claimed, parts);
    await turn.refutations;
  } finally {
    const endedWell = isNormal(endingOf(turn.state));
    allDenied = endedWell && turn.state.policyDenials > 0 && turn.state.grants === 0;
    // A follow-up's late request would need the guard, which ends with the turn.
    const takesLate = endedWell && !turn.isGuarded;
    turn.detach(takesLate ? lateListener(claimed, agent, supervisor.run.fail, allDenied) : undefined);
    agent.turns.delete(turn);
  }
  let ending = endingOf(turn.state);
  // That the repeat never left says nothing about the attempt.
  if (ending.type === "not-sent" && rejoining !== null) ending = { type: "cut", failure: ending.failure };
  if (ending.type === "failed" && isLogin(outcome))
    ending = { ...ending, failure: asLoginFailure(ending.failure) };
  // A late request may be stored ahead of the completion, and sets this itself. So the completion never clears it.
  const alsoActed = allDenied && mayHaveHadEffect(claimed.prompt, await claimed.toolCalls());
  await conclude(claimed, parts, ending, workEnd, {
    ...(allDenied && { allDenied }),
    ...(alsoActed && { alsoActed }),
    // The pause may have begun, or ended, during the wait for the agent to stop.
    ...((wasExcused || isExcused(claimed, outcome)) && { excused: true }),
    ...(hasCrashed(claimed, outcome) && { crashed: true }),
  });
  const { warn } = claimed.context;
  if (workEnd.stopped.length > 0)
    warn(`${turn.key}: this still ran after the turn's end, and was stopped: ${workEnd.stopped.join("; ")}`);
  if (ending.type === "answered") supervisor.loginAccepted();
  return ending;
}

/** Null for an editor's turn, whose user decides when to send again. */
function reportOutcome(
  { context: { pacing, clock }, conversation }: ClaimedPrompt,
  supervisor: Supervisor,
  { agent, turn: { state, since, hasUsedTools, modelRetryAt }, rejoining }: TurnParts,
): Outcome | null {
  if (pacing === undefined) return null;
  const ending = endingOf(state);
  const isHidden = state.answer?.type === "failed" && state.answer.isHidden === true;
  const mayQuoteTool = isHidden && hasUsedTools;
  const outcome = outcomeOf({ ending, worked: state.worked, mayQuoteTool, modelRetryAt }, clock.now());
  pacing.ended(conversation.id, since, outcome);
  const needsLogin = isLogin(outcome) || ending.failure?.cause === "auth-required";
  if (needsLogin && ending.failure !== null && rejoining === null)
    supervisor.loginRefused(asLoginFailure(ending.failure), agent);
  return outcome;
}

function isExcused({ context, conversation }: ClaimedPrompt, outcome: Outcome | null): boolean {
  return (
    outcome?.type === "failed" && (isLogin(outcome) || context.pacing?.excuses(conversation.id) === true)
  );
}

/** The link to a ledger or a task can drop while the agent behind it lives on. */
function hasCrashed({ prompt }: ClaimedPrompt, outcome: Outcome | null): boolean {
  if (outcome?.type !== "failed" || outcome.kind !== "crash") return false;
  return outcome.failure.cause === "agent-exited" || refOf(prompt) === null;
}

function isLogin(outcome: Outcome | null): boolean {
  return outcome?.type === "failed" && outcome.kind === "login";
}

function outgoingOf(
  { prompt, attempt }: ClaimedPrompt,
  { turn, content, rejoining, traceparent }: TurnParts,
): Outgoing {
  const { attempts } = prompt;
  const before = attempts.findLast(({ key, evidence }) => key !== attempt.key && !isSafe(evidence));
  return {
    sessionId: attempt.sessionId,
    content: contentOf(attempt, content),
    key: attempt.key,
    attempt: attempts.length,
    follows: attempt.preface === null ? null : (before?.key ?? null),
    ref: refOf(prompt),
    rejoins: rejoining !== null,
    backgroundMs: turn.state.rules.backgroundMs,
    traceparent,
  };
}

/** Does what `closureOf` decides, and gives what is then known of the turn's work. */
async function endWork(claimed: ClaimedPrompt, { agent, turn, rejoining }: TurnParts): Promise<WorkEnd> {
  const { client } = agent;
  const { state } = turn;
  const { onInterrupted, verify, offersFollowUp } = claimed.context.policy;
  const mayFollowUp =
    onInterrupted === "continue" || (onInterrupted === "auto" && state.witness !== undefined);
  const closure = closureOf({
    turn: state,
    ending: endingOf(state),
    rejoining,
    isTask: claimed.attempt.task !== undefined,
    canStop: client.processTag !== null,
    canReopen: client.canReopen,
    mayRestart: openWork(state).length > 0 && agent.mayRestart,
    goesOnUnasked: mayFollowUp || verify !== null || offersFollowUp === true,
  });
  const commands = state.commands.length === 0 ? [] : (await agent.commandsOf(turn)).own;
  const stopped = commands.map(({ command }) => command);
  if (state.answer?.type === "answered") stopped.push(...(state.answer.stopped ?? []));
  if (commands.length > 0 && (await client.commands?.stopCommands(commands)) !== "stopped")
    return { processState: await agent.retire(), stopped };
  if (closure === "stop-agent" || closure === "only-a-relay") {
    const hadEnded = state.answer?.type === "answered" && state.answer.stopReason === "end_turn";
    if (hadEnded && client.open) stopped.push(...openWork(state));
    const processState = await agent.retire();
    return {
      processState: rejoining !== null && closure === "only-a-relay" ? rejoining : processState,
      stopped,
    };
  }
  if (closure === "left-open") {
    agent.leftOpen.push(turn.since);
    return { processState: "running", stopped };
  }
  if (!state.rules.interactive && isNormal(endingOf(state)) && openWork(state).length > 0)
    claimed.context.warn(
      `${turn.key}: this was still open after the turn's end, and cannot be stopped from here: ${openWork(state).join("; ")}`,
    );
  // An agent whose back end has died answers every later prompt with an empty turn too.
  if (state.wasEmpty && client.processTag !== null && (agent.mayRestart || agent.endedEmpty))
    void agent.retire();
  agent.endedEmpty = state.wasEmpty;
  // An agent that we cannot stop may have kept the prompt that it failed. A load will show that.
  const { answer } = state;
  if (
    client.processTag === null &&
    answer?.type === "failed" &&
    !state.active &&
    !isSafe(answer.claim.reason)
  )
    if (answer.mayGoOn === undefined && !state.rules.interactive)
      agent.sessions.delete(claimed.conversation.id);
  return { processState: closure, stopped };
}

/** On v2 an error answer means "not inserted", but only the user can say that an agent keeps to that. */
async function applyAssumption({ attempt, context, prompt }: ClaimedPrompt, turn: TurnDriver): Promise<void> {
  const { answer, active, failure } = turn.state;
  if (answer?.type !== "failed" || answer.claim.reason !== "no-evidence") return;
  if (attempt.protocol < 2 || attempt.ledger !== null) return;
  if (active) await withdraw(context, "v2-conformant", `it took ${prompt.key}, and answered with an error`);
  else if (failure === null && (await assumptionsInForce(context)).has("v2-conformant")) turn.takeAsRefusal();
}

function conclude(
  claimed: ClaimedPrompt,
  { agent, turn }: TurnParts,
  ending: Ending,
  workEnd: WorkEnd,
  marks: Pick<Attempt, "allDenied" | "alsoActed" | "excused" | "crashed">,
): Promise<void> {
  const policy = claimed.retryPolicy;
  const { processState, stopped } = workEnd;
  const best = turn.bestText;
  const text = best === "" && ending.type !== "answered" ? null : best;
  const addTranscript = turn.transcriber?.end(text);
  // An agent that lives on looks after its own commands.
  const isLookedAfter =
    processState !== "running" && agent.usable && agent.client.processTag === claimed.attempt.processTag;
  return claimed.change((current) => {
    const { state } = turn;
    let change = withLastAttempt(begin(current), {
      answered: state.answer !== null,
      noticed: state.noticed || claimed.attempt.noticed,
      ...(stopped.length > 0 && { stopped }),
      ...marks,
    });
    if (stopped.length > 0) change = note(change, { type: "stopped", work: stopped });
    if (change.conversation.keepers !== undefined && (isLookedAfter || state.started.length === 0))
      change = withConversation(change, { keepers: undefined });
    if (state.active) change = withEvidence(change, "activity-seen");
    change = endAttempt(withProcessState(change, processState), asRecorded(state, ending), policy);
    change = updated(change, { text });
    return addTranscript?.(change) ?? change;
  });
}
