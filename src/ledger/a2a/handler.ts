import { PassThrough } from "node:stream";
import {
  type AgentCard,
  type CancelTaskRequest,
  type GetTaskRequest,
  Message,
  type SendMessageRequest,
  type StreamResponse,
  Task,
} from "@a2a-js/sdk";
import { type A2ARequestHandler, resolveUserScope, type ServerCallContext } from "@a2a-js/sdk/server";
import * as z from "zod";
import { EXTENSION_URI, isDeclared, LEDGER_QUERY, parseStatusQuery, sendMeta } from "../../a2a/extension.js";
import { isNotFound, REFUSED } from "../../a2a/failures.js";
import { isTerminal } from "../../a2a/task.js";
import { warnerOf } from "../../base/callbacks.js";
import { callable, check } from "../../base/check.js";
import { fingerprint } from "../../base/fingerprint.js";
import { parseDuration } from "../../core/duration.js";
import { AcpRetryError } from "../../core/errors.js";
import type { EntryId } from "../../store/ledger-store.js";
import { DEFAULT_LEDGER, openLedgerStore } from "../../store/open-store.js";
import { DEFAULT_RETAIN } from "../limits.js";
import { FirstCopy } from "./first-copy.js";
import { errorOf, refusal, UNKNOWN } from "./handler-errors.js";
import { LaterCopy } from "./later-copy.js";
import { Records, resultAsJson } from "./records.js";

export interface DeduplicationOptions {
  /** The ledger. Every process behind one address must share it. Default: `.acp-retry/ledger.db`. */
  db?: string;
  /** Who is calling, within a tenant. Give what your task store is given. Default: the user's name. */
  caller?: (context: ServerCallContext) => string;
  /** How long a message's answer is kept after its end, such as "30d". Its id is kept for good. Default: "7d". */
  retain?: string;
  /** Default: `process.emitWarning`. */
  onWarning?: (message: string) => void;
}

const optionsSchema = z
  .strictObject({ db: z.string().min(1), caller: callable, retain: z.string(), onWarning: callable })
  .partial();

/** How long a cancel waits for one in another process, which may have died out of our sight. */
const CANCEL_PATIENCE_MS = 60_000;

/**
 * Wraps a request handler so that it runs each `messageId` at most once, across restarts, and says so on its card.
 * Give the result to the SDK's transports in place of the handler.
 */
export async function withDeduplication(
  inner: A2ARequestHandler,
  options: DeduplicationOptions = {},
): Promise<A2ARequestHandler & { close(): Promise<void> }> {
  check(optionsSchema, options, "options");
  const retainMs = parseDuration(options.retain ?? DEFAULT_RETAIN);
  declared(await inner.getAgentCard());
  const warn = warnerOf(options);
  const store = await openLedgerStore(options.db ?? DEFAULT_LEDGER, warn);
  const records = await Records.over(store, retainMs, warn);
  const own = new Deduplicator(inner, records, options.caller ?? resolveUserScope);
  return {
    getAgentCard: async () => declared(await inner.getAgentCard()),
    getAuthenticatedExtendedAgentCard: async (...call) =>
      declared(await inner.getAuthenticatedExtendedAgentCard(...call)),
    sendMessage: (request, context) => own.send(request, activated(context)),
    // Activated out here: the response's headers are set before a generator's first line runs.
    sendMessageStream: (request, context) => own.stream(request, activated(context)),
    getTask: (request, context) => own.getTask(request, activated(context)),
    cancelTask: (request, context) => own.cancel(request, activated(context)),
    listTasks: (...call) => inner.listTasks(...call),
    resubscribe: (...call) => inner.resubscribe(...call),
    createTaskPushNotificationConfig: (...call) => inner.createTaskPushNotificationConfig(...call),
    getTaskPushNotificationConfig: (...call) => inner.getTaskPushNotificationConfig(...call),
    listTaskPushNotificationConfigs: (...call) => inner.listTaskPushNotificationConfigs(...call),
    deleteTaskPushNotificationConfig: (...call) => inner.deleteTaskPushNotificationConfig(...call),
    close: () => records.close(),
  };
}

class Deduplicator {
  private readonly cancels = new Map<string, Promise<Task>>();

  constructor(
    private readonly inner: A2ARequestHandler,
    private readonly records: Records,
    private readonly userOf: (context: ServerCallContext) => string,
  ) {}

  async send(request: SendMessageRequest, context: ServerCallContext): Promise<Task | Message> {
    return (await this.admit(request, context)).send(request);
  }

  async *stream(
    request: SendMessageRequest,
    context: ServerCallContext,
  ): AsyncGenerator<StreamResponse, void> {
    // Before the message is taken, so that the caller can still send it without a stream.
    if (!(await this.inner.getAgentCard()).capabilities?.streaming)
      throw errorOf({ name: "UnsupportedOperationError", message: "Streaming is not supported" }, UNKNOWN);
    const copy = await this.admit(request, context);
    if (copy instanceof LaterCopy) return yield* copy.stream(request);
    const events = new PassThrough({ objectMode: true });
    const ran = copy.stream(request, (event) => events.destroyed || events.write(event));
    ran.catch(() => {}).then(() => events.end());
    yield* events;
    await ran;
  }

  async getTask(request: GetTaskRequest, context: ServerCallContext): Promise<Task> {
    const query = parseStatusQuery(request.id);
    if (query === null && request.id !== LEDGER_QUERY) return this.inner.getTask(request, context);
    const report = { ledgerId: this.ledgerId(context), ...(query && (await this.status(query, context))) };
    const status = { state: "TASK_STATE_COMPLETED" };
    return Task.fromJSON({
      id: request.id,
      contextId: request.id,
      status,
      metadata: { [EXTENSION_URI]: report },
    });
  }

  /** Cancels that arrive together share one call. */
  cancel(request: CancelTaskRequest, context: ServerCallContext): Promise<Task> {
    const id = this.idOf("cancel", request.id, context);
    const name = JSON.stringify(id);
    const call =
      this.cancels.get(name) ??
      this.cancelAlone(id, request, context).finally(() => this.cancels.delete(name));
    this.cancels.set(name, call);
    return call;
  }

  /** One process at a time. The next finds the task cancelled, and the SDK then leaves the executor alone. */
  private async cancelAlone(
    id: EntryId,
    request: CancelTaskRequest,
    context: ServerCallContext,
  ): Promise<Task> {
    const { inner, records } = this;
    while (!isTerminal(await inner.getTask({ id: request.id, tenant: request.tenant }, context))) {
      const hold = await records.lock(id, CANCEL_PATIENCE_MS);
      if (hold === null) await records.pause();
      else {
        const cancelled = inner.cancelTask(request, context);
        await cancelled.then(
          () => records.end(hold, "cancelled", null),
          () => records.release(hold),
        );
        return cancelled;
      }
    }
    return inner.cancelTask(request, context);
  }

  private async admit(
    request: SendMessageRequest,
    context: ServerCallContext,
  ): Promise<FirstCopy | LaterCopy> {
    const { message } = request;
    if (!message?.messageId)
      throw errorOf({ name: "RequestMalformedError", message: "message.messageId is required" }, REFUSED);
    const meta = sendMeta.optional().safeParse(request.metadata?.[EXTENSION_URI]);
    if (!meta.success)
      throw errorOf(
        { name: "RequestMalformedError", message: `${EXTENSION_URI} needs attempt and ledgerId` },
        UNKNOWN,
      );
    if (meta.data && meta.data.ledgerId !== this.ledgerId(context)) throw refusal("foreign");
    const id = this.idOf("message", message.messageId, context);
    // Metadata may carry a trace id, which differs from one try to the next.
    const content = fingerprint(Message.toJSON({ ...message, metadata: undefined }));
    const admitted = await this.records.admit(id, content, meta.data?.attempt ?? null);
    if (typeof admitted === "object") return new FirstCopy(this.inner, this.records, admitted, context);
    if (admitted === "repeat") return this.laterCopy(id, context);
    throw refusal(admitted === "fenced" || admitted === "pruned" ? admitted : "conflict");
  }

  private async status(
    query: { messageId: string; attempt: number },
    context: ServerCallContext,
  ): Promise<object> {
    const id = this.idOf("message", query.messageId, context);
    // Fence, then read. The other way round, a copy could arrive in between and make `absent` untrue.
    await this.records.fence(id, query.attempt);
    const account = await this.laterCopy(id, context).account();
    const error = account.state === "failed" && { error: account.failure.message };
    return { state: account.state, ...resultAsJson(account.result), ...error };
  }

  private laterCopy(id: EntryId, context: ServerCallContext): LaterCopy {
    return new LaterCopy(this.records, id, (taskId) =>
      this.inner.getTask({ id: taskId, tenant: context.tenant ?? "" }, context).catch((error) => {
        if (isNotFound(error)) return null;
        throw error;
      }),
    );
  }

  /** The key is a digest, since a caller can choose an id of any length. */
  private idOf(kind: "message" | "cancel", id: string, context: ServerCallContext): EntryId {
    return { caller: this.callerOf(context), sessionId: `a2a ${kind} ${fingerprint(id)}`, key: kind };
  }

  private callerOf(context: ServerCallContext): string {
    return JSON.stringify([context.tenant ?? "", this.userOf(context)]);
  }

  /** One for each caller. A client whose credentials now name another must not read "absent" as its own. */
  private ledgerId(context: ServerCallContext): string {
    return fingerprint([this.records.storeId, this.callerOf(context)]);
  }
}

function activated(context: ServerCallContext): ServerCallContext {
  if (context.requestedExtensions?.includes(EXTENSION_URI)) context.addActivatedExtension(EXTENSION_URI);
  return context;
}

function declared(card: AgentCard): AgentCard {
  if (isDeclared(card)) return card;
  if (card.signatures?.length > 0)
    throw new AcpRetryError("bad-input", `a signed card must list the extension ${EXTENSION_URI} itself`);
  const description = "Runs each messageId at most once.";
  const extension = { uri: EXTENSION_URI, description, required: false, params: undefined };
  const { capabilities } = card;
  return {
    ...card,
    capabilities: { ...capabilities, extensions: [...(capabilities?.extensions ?? []), extension] },
  };
}
