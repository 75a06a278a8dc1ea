import type { Client } from "@temporalio/client";
import * as z from "zod";
import type { Warn } from "../base/callbacks.js";
import { check } from "../base/check.js";
import { type Clock, sleep } from "../base/clock.js";
import { fingerprint } from "../base/fingerprint.js";
import { messageOf } from "../core/errors.js";
import type { PromptRecord } from "../core/record.js";
import { phaseOf, STATES, type State } from "../core/states.js";
import type { Outbox } from "../delivery/outbox.js";
import { type ConversationRef, WAKE_SIGNAL, WORKFLOW_TYPE } from "./contract.js";
import type { LastingOutbox } from "./lasting-outbox.js";

type Stored = Pick<PromptRecord, "key" | "conversation">;

interface WorkflowStart {
  readonly workflowId: string;
  readonly taskQueue: string;
  readonly args: [ConversationRef];
}

/** Temporal on SQL keeps 255 characters of an id, and a name may have 1,024. */
const ID_BYTES = 255;
/** Enough to hide the round trips, and too few to flood the server. */
const CALLS_AT_ONCE = 16;
/** The longest that a prompt waits when its `dispatch` was lost. */
const SWEEP_MS = 30_000;

// `conversation` may not be left out: the prompt would be looked for in the wrong place, and never go.
const storedList = z.array(z.object({ key: z.string().min(1), conversation: z.string().min(1).nullable() }));
const dispatchOptions = z.strictObject({ taskQueue: z.string().min(1) });

/** The id of the workflow that delivers this prompt's conversation. */
export function workflowIdOf({ key, conversation }: Stored, { taskQueue }: { taskQueue: string }): string {
  const id =
    conversation === null ? `${taskQueue}/prompt/${key}` : `${taskQueue}/conversation/${conversation}`;
  return Buffer.byteLength(id) <= ID_BYTES ? id : `acp-retry/${fingerprint(id)}`;
}

/** Starts or wakes the workflows of prompts that are stored and committed. It is safe to repeat. */
export async function dispatch(
  client: Client,
  records: Stored | readonly Stored[],
  options: { taskQueue: string },
): Promise<void> {
  const { taskQueue } = check(dispatchOptions, options, "options");
  await forEachWorkflow(check(storedList, [records].flat(), "records"), taskQueue, (start) =>
    client.workflow.signalWithStart(WORKFLOW_TYPE, { ...start, signal: WAKE_SIGNAL, signalArgs: [] }),
  );
}

/** Starts the workflows that are missing, at once and then at intervals, until `closing` aborts. It never rejects. */
export async function keepDispatching(
  lasting: LastingOutbox,
  { client, taskQueue }: { readonly client: Client; readonly taskQueue: string },
  clock: Clock,
  warn: Warn,
  closing: AbortSignal,
): Promise<void> {
  // A signal would add to the history of each workflow that is running already, each time.
  const startIfMissing = async (start: WorkflowStart): Promise<void> => {
    try {
      if (!closing.aborted) await client.workflow.start(WORKFLOW_TYPE, start);
    } catch (error) {
      if ((error as Error).name !== "WorkflowExecutionAlreadyStartedError") throw error;
    }
  };
  while (!closing.aborted) {
    try {
      const outbox = await lasting.get();
      await forEachWorkflow(await outbox.serve(() => needingWorkflow(outbox)), taskQueue, startIfMissing);
    } catch (error) {
      if (!closing.aborted)
        warn(`cannot start the workflows of stored prompts, and will try again: ${messageOf(error)}`);
    }
    await sleep(clock, SWEEP_MS, closing);
  }
}

/** The open prompts, less those that only a person can move on. */
async function needingWorkflow(outbox: Outbox): Promise<Stored[]> {
  const open = (Object.keys(STATES) as State[]).filter((state) => phaseOf(state) !== "final");
  const found: Stored[] = [];
  for await (const { prompt, conversation } of outbox.list(open, { texts: false })) {
    if (phaseOf(prompt.state) !== "held" || prompt.advice === "run-again")
      found.push({ key: prompt.key, conversation: conversation.name });
  }
  return found;
}

async function forEachWorkflow(
  records: readonly Stored[],
  taskQueue: string,
  call: (start: WorkflowStart) => Promise<unknown>,
): Promise<void> {
  const byId = new Map<string, ConversationRef>();
  for (const record of records) {
    const { key, conversation } = record;
    byId.set(workflowIdOf(record, { taskQueue }), conversation === null ? { key } : { conversation });
  }
  const left = byId.entries();
  const callAll = async (): Promise<void> => {
    for (const [workflowId, ref] of left) await call({ workflowId, taskQueue, args: [ref] });
  };
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, callAll));
}
