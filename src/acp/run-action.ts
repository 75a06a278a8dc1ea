// For agent authors: one call that keeps the promises of `actions: true` around a side effect.
import { randomUUID } from "node:crypto";
import { ACTION, ACTION_RESULT } from "../core/actions.js";
import { messageOf } from "../core/errors.js";
import { fieldsOf } from "../core/fields.js";
import { MAX_OUTPUT } from "../core/limits.js";
import { METHOD_NOT_FOUND } from "../rpc/peer.js";

/** The `client` that the official SDK gives to an agent's handlers. */
export interface ActionClient {
  request(method: string, params: object): Promise<unknown>;
  notify(method: string, params: object): Promise<void>;
}

export interface ActionCall {
  readonly sessionId: string;
  /** That of the tool call, if you show one. Default: a random one. */
  readonly toolCallId?: string;
  /** One of ACP's tool kinds. */
  readonly kind: string;
  readonly title: string;
  /** All that decides the effect, and nothing else. Calls with equal `kind` and `input` are the same action. */
  readonly input: unknown;
}

/** What the work gives back. A string is its output. An exit code other than 0 means that it failed. */
export type ActionOutput = string | { readonly output?: string; readonly exitCode?: number };

/** Give `output` to your model either way. If the work did not run, it says why, and quotes an earlier result. */
export interface ActionOutcome {
  readonly ran: boolean;
  readonly output: string;
  readonly exitCode?: number;
}

/**
 * Asks the client, runs `work` only if it may, and reports the result. If `work` throws, the action is reported as
 * failed and the error is thrown on. With a client that does not know the extension, the work simply runs.
 */
export async function runAction(
  client: ActionClient,
  call: ActionCall,
  // biome-ignore lint/suspicious/noConfusingVoidType: work that gives nothing back is the commonest kind.
  work: () => ActionOutput | void | Promise<ActionOutput | void>,
): Promise<ActionOutcome> {
  const { sessionId, toolCallId = randomUUID(), kind, title, input } = call;
  const answer = await client
    .request(ACTION, { sessionId, toolCallId, kind, title, input })
    .then(fieldsOf, (error) =>
      fieldsOf(error).code === METHOD_NOT_FOUND
        ? null
        : { run: false, message: `Not run: ${messageOf(error)}` },
    );
  if (answer !== null && answer.run !== true)
    return { ran: false, output: String(answer.message ?? "Not run.") };

  const report = async (status: "completed" | "failed", output: string, exitCode?: number): Promise<void> => {
    const result = { sessionId, toolCallId, status, exitCode, output: output.slice(-MAX_OUTPUT) };
    // A client that is gone holds the prompt for want of this result, which is all that can be done.
    if (answer !== null) await client.notify(ACTION_RESULT, result).catch(() => {});
  };
  try {
    const given = await work();
    const { output, exitCode } =
      typeof given === "string" ? { output: given, exitCode: undefined } : fieldsOf(given);
    const outcome = {
      ran: true,
      output: typeof output === "string" ? output : "",
      ...(typeof exitCode === "number" && { exitCode }),
    };
    await report(outcome.exitCode ? "failed" : "completed", outcome.output, outcome.exitCode);
    return outcome;
  } catch (error) {
    await report("failed", messageOf(error));
    throw error;
  }
}
