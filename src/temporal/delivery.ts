// What the activities ask of the outbox. Whether a prompt may be sent is never decided here.

import { type Clock, within } from "../base/clock.js";
import { begin, sends, withConversation } from "../core/change.js";
import { AcpRetryError, hasCode } from "../core/errors.js";
import { resolve } from "../core/orders.js";
import { failureOf, type PromptView } from "../core/record.js";
import { phaseOf } from "../core/states.js";
import type { ClaimFilter } from "../delivery/claim-filter.js";
import type { Outbox } from "../delivery/outbox.js";
import type { ResolveOrder } from "./contract.js";

/** Letting go is one commit. If it takes longer, the next worker waits for it by itself. */
const RELEASE_MS = 1_000;

/** The prompt is neither final nor in need of a person, so a later try can get further. */
export class NotYet extends Error {}

export async function settle(
  outbox: Outbox,
  filter: ClaimFilter,
  asked: PromptView,
  clock: Clock,
  signal: AbortSignal,
): Promise<PromptView> {
  if (isFinal(asked)) return asked;
  const { key, conversationId } = asked.prompt;
  if (asked.conversation.pausedBy !== null && !(await awaitsWord(outbox, asked))) {
    // A pause says that a run has done all it can. A retry is the word to try again.
    await outbox.order(key, (current) => withConversation(begin(current), { pausedBy: null }));
  }
  outbox.resume();
  const withdraw = filter.add(asked.prompt);
  outbox.wake();
  const view = await outbox.settled(key, signal).finally(withdraw);
  await within(clock, RELEASE_MS, filter.released(conversationId));
  const cause = failureOf(view)?.cause;
  const isLost = view.conversation.pausedBy !== null && cause === "session-lost";
  if (isFinal(view) || isLost || (await awaitsWord(outbox, view))) return view;
  // The cause only: its detail can quote the agent, and this message goes into the history.
  throw new NotYet(`${key} is ${view.prompt.state}, and cannot go on yet (${cause ?? "the run ended"})`);
}

export function isFinal({ prompt }: PromptView): boolean {
  return phaseOf(prompt.state) === "final";
}

/** Whether its conversation has a held prompt that reaching the agent again would not settle. */
async function awaitsWord(outbox: Outbox, { heldKey }: PromptView): Promise<boolean> {
  if (heldKey === null) return false;
  const { prompt } = await outbox.read(heldKey);
  if (phaseOf(prompt.state) !== "held") return false;
  if (prompt.advice !== "run-again") return true;
  // A host that answers with another ledger has been reached, and will never know more.
  const events = await outbox.timeline(heldKey);
  const last = events.findLast(({ type }) => type === "ledger" || type === "attempt");
  return last?.type === "ledger" && last.state === "foreign";
}

/** A repeat of an order that was carried out changes nothing. */
export async function resolveOnce(
  outbox: Outbox,
  { key, resolution, attempts }: ResolveOrder,
): Promise<PromptView> {
  try {
    await outbox.order(key, (current) => {
      const sent = sends(current.prompt.attempts);
      if ((attempts ?? sent) === sent) return resolve(current, resolution);
      throw new AcpRetryError(
        "wrong-state",
        `cannot resolve ${key}: its attempts are ${sent}, not ${attempts}`,
      );
    });
  } catch (error) {
    if (!hasCode(error, "wrong-state")) throw error;
    const events = await outbox.timeline(key);
    if (!events.some((event) => event.type === "resolved" && event.resolution === resolution)) throw error;
  }
  return outbox.read(key);
}
