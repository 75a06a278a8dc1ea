import { ApplicationFailure, CancelledFailure, Context } from "@temporalio/activity";
import * as z from "zod";
import { check } from "../base/check.js";
import type { Clock } from "../base/clock.js";
import { conversationIdOf } from "../core/admission.js";
import { AcpRetryError, type ErrorCode } from "../core/errors.js";
import { RESOLUTIONS } from "../core/orders.js";
import { type PromptView, recordOf } from "../core/record.js";
import type { Outbox } from "../delivery/outbox.js";
import { type Activities, CANCEL_RECORDED, type ConversationRef, type Outcome } from "./contract.js";
import { isFinal, NotYet, resolveOnce, settle } from "./delivery.js";
import type { LastingOutbox } from "./lasting-outbox.js";

/** The SDK sends only as many of these as the activity's heartbeat timeout needs. */
const HEARTBEAT_MS = 500;
/** No retry can mend these. */
const FOR_GOOD: readonly ErrorCode[] = ["bad-input", "unknown-key", "wrong-state"];

const name = z.string().min(1);
const refSchema = z.union(
  [z.strictObject({ conversation: name }), z.strictObject({ key: name })],
  "expected {conversation} or {key}",
);
const orderSchema = z
  .strictObject({ key: name, resolution: z.enum(RESOLUTIONS), attempts: z.int().nonnegative().optional() })
  .refine(
    ({ resolution, attempts }) => attempts !== undefined || resolution === "done" || resolution === "drop",
    { path: ["attempts"], error: "resend and continue need the attempts of the held record" },
  );

export function activitiesOver(lasting: LastingOutbox, clock: Clock): Activities {
  async function deliver(outbox: Outbox, view: PromptView): Promise<PromptView> {
    const context = Context.current();
    try {
      return await settle(outbox, lasting.filter, view, clock, context.cancellationSignal);
    } catch (error) {
      // A timeout or a shutdown arrives as a cancellation too, and must leave the turn alone.
      if (!context.cancellationDetails?.cancelRequested) throw error;
      await cancelIfOpen(outbox, view.prompt.key);
      throw new CancelledFailure("CANCELLED", [CANCEL_RECORDED]);
    }
  }

  return {
    deliverPrompt: (key) =>
      asActivity(lasting, async (outbox) =>
        outcomeOf(await deliver(outbox, await outbox.read(check(name, key, "key")))),
      ),
    deliverNextPrompt: (ref) =>
      asActivity(lasting, async (outbox) => {
        const head = await headOf(outbox, ref);
        if (head === null) return { outcome: null, status: "done" };
        const view = await deliver(outbox, head);
        if (!isFinal(view)) return { outcome: outcomeOf(view), status: "waiting" };
        return { outcome: outcomeOf(view), status: (await headOf(outbox, ref)) === null ? "done" : "more" };
      }),
    nextPromptKey: (ref) =>
      asActivity(lasting, async (outbox) => (await headOf(outbox, ref))?.prompt.key ?? null),
    cancelPrompt: (key) =>
      asActivity(lasting, async (outbox) => outcomeOf(await cancelIfOpen(outbox, check(name, key, "key")))),
    resolvePrompt: (order) =>
      asActivity(lasting, async (outbox) =>
        outcomeOf(await resolveOnce(outbox, check(orderSchema, order, "order"))),
      ),
  };
}

function headOf(outbox: Outbox, ref: ConversationRef): Promise<PromptView | null> {
  return outbox.head(
    conversationIdOf({ key: "", conversation: null, ...check(refSchema, ref, "conversation") }),
  );
}

async function cancelIfOpen(outbox: Outbox, key: string): Promise<PromptView> {
  const view = await outbox.read(key);
  return isFinal(view) ? view : outbox.cancel(key);
}

async function asActivity<T>(lasting: LastingOutbox, work: (outbox: Outbox) => Promise<T>): Promise<T> {
  const context = Context.current();
  const heart = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
  try {
    const outbox = await lasting.get();
    return await outbox.serve(() => work(outbox));
  } catch (error) {
    if (error instanceof CancelledFailure) throw error;
    if (context.cancellationSignal.aborted) return await context.cancelled;
    if (error instanceof NotYet) throw ApplicationFailure.retryable(error.message, "not-yet");
    if (!(error instanceof AcpRetryError)) throw error;
    const { message, code } = error;
    throw ApplicationFailure.create({ message, type: code, nonRetryable: FOR_GOOD.includes(code) });
  } finally {
    clearInterval(heart);
  }
}

function outcomeOf(view: PromptView): Outcome {
  const { text: _text, meta: _meta, stopped: _stopped, approvals: _approvals, ...outcome } = recordOf(view);
  return outcome;
}
