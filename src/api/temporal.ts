// The entry `acp-retry/temporal`: a worker's options, and their wiring.
import type { Client } from "@temporalio/client";
import * as z from "zod";
import { warnerOf } from "../base/callbacks.js";
import { check } from "../base/check.js";
import { systemClock } from "../base/clock.js";
import { AcpRetryError } from "../core/errors.js";
import { IN_MEMORY } from "../store/open-store.js";
import { activitiesOver } from "../temporal/activities.js";
import type { Activities } from "../temporal/contract.js";
import { keepDispatching } from "../temporal/dispatch.js";
import { LastingOutbox } from "../temporal/lasting-outbox.js";
import type { OutboxOptions } from "./options.js";
import { wireOutbox } from "./wiring.js";

export type { Activities, Outcome, ResolveOrder } from "../temporal/contract.js";
export { dispatch, workflowIdOf } from "../temporal/dispatch.js";

/** Those of `openOutbox`, less the ones that would tie a turn to one worker. */
export interface ActivitiesOptions extends Omit<OutboxOptions, (typeof TIED_TO_A_WORKER)[number]> {
  db: string;
  connect: string | readonly string[];
  /**
   * The worker starts `conversationWorkflow` for each stored prompt that has none, as after a crash between a commit
   * and `dispatch`. Leave it out if your own workflows say when a stored prompt may go.
   */
  dispatch?: { client: Client; taskQueue: string };
}

export interface OpenActivities {
  /** For `Worker.create`. */
  readonly activities: Activities;
  /** Call it once the worker has stopped. It lets running turns end. */
  close(): Promise<void>;
}

const TIED_TO_A_WORKER = ["agent", "keepAlive", "fs", "terminal"] as const;

const dispatchSchema = z.strictObject({
  client: z.custom<Client>((value) => "workflow" in Object(value), "expected a Client of @temporalio/client"),
  taskQueue: z.string().min(1),
});

/** Joins the outbox as a worker that delivers only what its activities ask for. */
export async function openActivities(options: ActivitiesOptions): Promise<OpenActivities> {
  checkForWorker(options ?? {});
  // How much a worker does at once is for Temporal to say.
  const { dispatch, concurrency = Number.MAX_SAFE_INTEGER, ...rest } = options;
  const queue = check(dispatchSchema.optional(), dispatch, "options.dispatch");
  const lasting = new LastingOutbox((filter) => wireOutbox({ ...rest, concurrency }, { filter }));
  await lasting.get();
  const closing = new AbortController();
  if (queue !== undefined)
    void keepDispatching(lasting, queue, systemClock, warnerOf(options), closing.signal);
  return {
    activities: activitiesOver(lasting, systemClock),
    close(): Promise<void> {
      closing.abort();
      return lasting.close();
    },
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
