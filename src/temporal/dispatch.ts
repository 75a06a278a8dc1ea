import type { Client } from "@temporalio/client";
import * as z from "zod";
import { check } from "../base/check.js";
import { fingerprint } from "../base/fingerprint.js";
import type { PromptRecord } from "../core/record.js";
import { type ConversationRef, WAKE_SIGNAL, WORKFLOW_TYPE } from "./contract.js";

type Stored = Pick<PromptRecord, "key" | "conversation">;

/** Temporal on SQL keeps 255 characters of an id, and a name may have 1,024. */
const ID_BYTES = 255;
/** Enough to hide the round trips, and too few to flood the server. */
const CALLS_AT_ONCE = 16;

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
  const byId = new Map<string, ConversationRef>();
  for (const record of check(storedList, [records].flat(), "records")) {
    const { key, conversation } = record;
    byId.set(workflowIdOf(record, options), conversation === null ? { key } : { conversation });
  }
  const left = byId.entries();
  const wakeAll = async (): Promise<void> => {
    for (const [workflowId, ref] of left) {
      const start = { workflowId, taskQueue, args: [ref], signal: WAKE_SIGNAL, signalArgs: [] };
      await client.workflow.signalWithStart(WORKFLOW_TYPE, start);
    }
  };
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, wakeAll));
}
