// The entry for workflow code. It runs in Temporal's sandbox, so it must load nothing of Node's.
import {
  ActivityFailure,
  type ActivityOptions,
  CancellationScope,
  CancelledFailure,
  condition,
  continueAsNew,
  defineSignal,
  isCancellation,
  log,
  proxyActivities,
  setHandler,
  workflowInfo,
} from "@temporalio/workflow";
import { phaseOf } from "../core/states.js";
import {
  type Activities,
  CANCEL_RECORDED,
  type ConversationRef,
  type Outcome,
  type Progress,
  type ResolveOrder,
  WAKE_SIGNAL,
} from "./contract.js";

export type { Activities, ConversationRef, Outcome, ResolveOrder };

/** About 40 turns. A worker that takes a conversation over replays all of it first. */
const HISTORY_EVENTS = 250;
/** The `resolve` command writes only to the outbox, so a held prompt is looked at again and again. */
const FIRST_LOOK_MS = 1_000;
const LONGEST_LOOK_MS = 30_000;

/** For `proxyActivities`. No other timeouts or retries could make a prompt go twice. */
export const ACTIVITY_OPTIONS: Readonly<ActivityOptions> = {
  // Temporal wants a limit. The one that can end a turn is the outbox's `timeout`.
  startToCloseTimeout: "365 days",
  heartbeatTimeout: "15 seconds",
  // Otherwise a cancelled workflow is gone before its activity hears of the cancel, and the turn goes on.
  cancellationType: "WAIT_CANCELLATION_COMPLETED",
  retry: { initialInterval: "1 second", maximumInterval: "30 seconds" },
};

export const resolveSignal = defineSignal<[ResolveOrder]>("resolve");

const { cancelPrompt, deliverNextPrompt, nextPromptKey, resolvePrompt } =
  proxyActivities<Activities>(ACTIVITY_OPTIONS);

/** A turn as a step of your own workflow. Unlike the bare activity, it passes on a cancel that comes between two tries. */
export function deliverPrompt(key: string, options: ActivityOptions = {}): Promise<Outcome> {
  const activities = proxyActivities<Activities>({ ...ACTIVITY_OPTIONS, ...options });
  const scope = CancellationScope.current();
  const delivered = activities.deliverPrompt(key).then((outcome) =>
    // An activity hears of a cancel only with a heartbeat, and may first return a prompt that could still be sent.
    scope.consideredCancelled && phaseOf(outcome.state) !== "final" ? scope.cancelRequested : outcome,
  );
  return withCancel(delivered, () => activities.cancelPrompt(key));
}

/** No activity runs during a backoff or a wait for a person, so none is there to hear of a cancel. */
async function withCancel<T>(work: Promise<T>, cancel: () => Promise<unknown>): Promise<T> {
  const scope = CancellationScope.current();
  try {
    return await work;
  } catch (error) {
    if (!scope.consideredCancelled) throw error;
    const cause = error instanceof ActivityFailure ? error.cause : null;
    const isRecorded = cause instanceof CancelledFailure && cause.details.includes(CANCEL_RECORDED);
    if (!isRecorded) await CancellationScope.nonCancellable(cancel);
    // Any other error, such as the one that continues a workflow as new, would hide the cancel.
    if (isCancellation(error)) throw error;
    return scope.cancelRequested;
  }
}

/**
 * Delivers a conversation's prompts one at a time, and ends when none is open. It keeps no queue, since the
 * outbox has the order. `lookMs` is what it passes to itself when it continues as new.
 */
export function conversationWorkflow(
  conversation: ConversationRef,
  lookMs: number = FIRST_LOOK_MS,
): Promise<void> {
  const scope = CancellationScope.current();
  let cameTooLate = false;
  const deliverNext = async (): Promise<Progress> => {
    const progress = await deliverNextPrompt(conversation);
    // An activity hears of a cancel only with a heartbeat. If its prompt ends first, the next must not take the cancel.
    cameTooLate = scope.consideredCancelled && progress.status !== "waiting";
    return progress;
  };
  return withCancel(deliverAll(conversation, lookMs, deliverNext), async () => {
    if (cameTooLate) return;
    // Two steps, since one that was tried twice would cancel two prompts.
    const key = await nextPromptKey(conversation);
    if (key !== null) await cancelPrompt(key);
  });
}

async function deliverAll(
  conversation: ConversationRef,
  lookMs: number,
  deliverNext: () => Promise<Progress>,
): Promise<void> {
  let woken = false;
  let resolving = 0;
  setHandler(defineSignal(WAKE_SIGNAL), () => {
    woken = true;
  });
  // Beside the loop and not in it, which may be retrying for as long as a host is down.
  setHandler(resolveSignal, async (order) => {
    resolving++;
    try {
      await resolvePrompt(order);
    } catch (error) {
      if (!isCancellation(error)) log.warn("the resolve signal was refused", { error });
    }
    resolving--;
    woken = true;
  });

  for (let wait = lookMs; ; ) {
    // Before the look, so that a prompt which is stored during it is not missed.
    woken = false;
    const { status } = await deliverNext();
    if (status === "waiting") await condition(() => woken, wait);
    wait = status === "waiting" ? Math.min(wait * 2, LONGEST_LOOK_MS) : FIRST_LOOK_MS;
    // From here to the end of the run nothing may wait, or an order could be dropped half done.
    while (resolving > 0) await condition(() => resolving === 0);
    if (status === "done" && !woken) return;
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    if (continueAsNewSuggested || historyLength >= HISTORY_EVENTS)
      return continueAsNew<typeof conversationWorkflow>(conversation, wait);
  }
}
