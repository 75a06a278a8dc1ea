import { ApplicationFailure, Context } from "@temporalio/activity";
import * as z from "zod";
import type { OutboxOptions } from "../api/options.js";
import { check } from "../base/check.js";
import { conversationIdOf } from "../core/admission.js";
import { AcpRetryError, type ErrorCode } from "../core/errors.js";
import { RESOLUTIONS } from "../core/orders.js";
import { type PromptView, recordOf } from "../core/record.js";
import type { Outbox } from "../delivery/outbox.js";
import { IN_MEMORY } from "../store/open-store.js";
import type { Activities, Outcome } from "./contract.js";
import { isFinal, NotYet, resolveOnce, settle } from "./delivery.js";
import { LastingEngine } from "./lasting-engine.js";

/** Those of `openOutbox`, less the ones that would tie a turn to one worker. */
export interface ActivitiesOptions extends Omit<OutboxOptions, (typeof TIED_TO_A_WORKER)[number]> {
  db: string;
  connect: string | readonly string[];
}

export interface OpenActivities {
  /** For `Worker.create`. */
  readonly activities: Activities;
  /** Call it once the worker has stopped. It lets running turns end. */
  close(): Promise<void>;
}

const TIED_TO_A_WORKER = ["agent", "keepAlive", "fs", "terminal"] as const;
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

/** Joins the outbox as a worker that delivers only what its activities ask for. */
export async function openActivities(options: ActivitiesOptions): Promise<OpenActivities> {
  checkForWorker(options ?? {});
  // How much a worker does at once is for Temporal to say.
  const lasting = new LastingEngine({
    ...options,
    concurrency: options.concurrency ?? Number.MAX_SAFE_INTEGER,
  });
  await lasting.get();

  const deliver = async (engine: Outbox, view: PromptView): Promise<PromptView> => {
    const context = Context.current();
    try {
      return await settle(engine, lasting.filter, view, context.cancellationSignal);
    } catch (error) {
      // A timeout or a shutdown arrives as a cancellation too, and must leave the turn alone.
      if (context.cancellationDetails?.cancelRequested) await engine.cancel(view.prompt.key);
      throw error;
    }
  };

  return {
    activities: {
      deliverPrompt: (key) =>
        asActivity(lasting, async (engine) =>
          outcomeOf(await deliver(engine, await engine.read(check(name, key, "key")))),
        ),
      deliverNextPrompt: (ref) =>
        asActivity(lasting, async (engine) => {
          const id = conversationIdOf({
            key: "",
            conversation: null,
            ...check(refSchema, ref, "conversation"),
          });
          const head = await engine.head(id);
          if (head === null) return { outcome: null, status: "done" };
          const view = await deliver(engine, head);
          if (!isFinal(view)) return { outcome: outcomeOf(view), status: "waiting" };
          return {
            outcome: outcomeOf(view),
            status: (await engine.head(id)) === null ? "done" : "more",
          };
        }),
      resolvePrompt: (order) =>
        asActivity(lasting, async (engine) =>
          outcomeOf(await resolveOnce(engine, check(orderSchema, order, "order"))),
        ),
    },
    close: () => lasting.close(),
  };
}

function checkForWorker(options: OutboxOptions): void {
  const tied = TIED_TO_A_WORKER.find((option) => options[option] !== undefined);
  if (tied !== undefined || options.connect === undefined) {
    throw new AcpRetryError(
      "bad-input",
      `options.${tied ?? "connect"}: a turn must outlive its worker, so run the agent behind "acp-retry serve", ` +
        `and give its address in connect${tied === undefined ? "" : `, without ${tied}`}`,
    );
  }
  if (options.db === undefined || options.db === IN_MEMORY)
    throw new AcpRetryError("bad-input", "options.db: name the outbox that all the workers share");
}

async function asActivity<T>(lasting: LastingEngine, work: (engine: Outbox) => Promise<T>): Promise<T> {
  const context = Context.current();
  const heart = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
  try {
    const engine = await lasting.get();
    return await engine.serve(() => work(engine));
  } catch (error) {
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
  const { text: _, ...outcome } = recordOf(view);
  return outcome;
}
