// Runs the one copy of a message that the ledger has admitted, and records what comes of it.
import type { Message, SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { A2AError, RequestMalformedError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import type { A2ARequestHandler, ServerCallContext } from "@a2a-js/sdk/server";
import { nameOf, REFUSED } from "../../a2a/failures.js";
import { hasEnded, isTask, isTerminal, isWaiting, stampOf, withEvent } from "../../a2a/task.js";
import { errorOf, failureOf, TAKEN, UNKNOWN } from "./handler-errors.js";
import type { Hold, Records } from "./records.js";

export class FirstCopy {
  private result: Task | Message | null = null;
  private question: string | null = null;
  private final = false;

  constructor(
    private readonly inner: A2ARequestHandler,
    private readonly records: Records,
    private readonly hold: Hold,
    private readonly context: ServerCallContext,
  ) {}

  async send(request: SendMessageRequest): Promise<Task | Message> {
    await this.run(request, async () => {
      const result = await this.inner.sendMessage(request, this.context);
      this.result = result;
      const blocked = request.configuration?.returnImmediately !== true;
      this.final = !isTask(result) || hasEnded(result, blocked ? null : this.question);
    });
    return this.result as Task | Message;
  }

  /** Reads the inner stream to its end, whoever listens: the SDK saves a task only as its events are read. */
  stream(request: SendMessageRequest, pass: (event: StreamResponse) => void): Promise<void> {
    return this.run(request, async () => {
      for await (const event of this.inner.sendMessageStream(request, this.context)) {
        const isFirst = this.result === null;
        this.take(event);
        if (isFirst && this.result !== null) await this.records.note(this.hold, this.note(null));
        pass(event);
      }
      if (this.result === null) throw new A2AError("The agent ended without a task or a message");
    });
  }

  private take(event: StreamResponse): void {
    const { payload } = event;
    const { result } = this;
    if (result !== null) this.result = isTask(result) ? withEvent(result, event) : result;
    else if (payload?.$case === "task" || payload?.$case === "message") this.result = payload.value;
    if (this.result === null || this.result === result) return;
    const question = payload?.$case === "statusUpdate" ? null : this.question;
    this.final = !isTask(this.result) || hasEnded(this.result, question);
  }

  private note(error: unknown): Parameters<Records["note"]>[1] {
    const { result, final, question } = this;
    return { result, final, question, failure: error === null ? null : failureOf(error) };
  }

  private async run(request: SendMessageRequest, call: () => Promise<void>): Promise<void> {
    let called = false;
    try {
      await this.checkTask(request);
      called = true;
      await call();
    } catch (error) {
      // Once the inner handler has the message, an error of any name can follow a run.
      if (!called) {
        await this.records.release(this.hold);
        // What has no name is a fault of the server's, such as a task store that is down.
        const transient = (nameOf(error) ?? "A2AError") === "A2AError";
        throw errorOf(failureOf(error), { ...REFUSED, transient }, error);
      }
      await this.records.end(this.hold, "interrupted", this.note(error ?? "unknown error"));
      throw errorOf(failureOf(error), this.result === null ? UNKNOWN : TAKEN, error);
    }
    await this.records.end(this.hold, "completed", this.note(null));
  }

  /** The inner handler makes these checks too, but its errors for them are ones that can also follow a run. */
  private async checkTask({ message, tenant }: SendMessageRequest): Promise<void> {
    if (!message?.taskId) return;
    const task = await this.inner.getTask({ id: message.taskId, tenant }, this.context);
    if (isTerminal(task))
      throw new UnsupportedOperationError(`Task ${task.id} has ended, and takes no more messages`);
    if (message.contextId && task.contextId && message.contextId !== task.contextId)
      throw new RequestMalformedError(`Task ${task.id} is not in the context ${message.contextId}`);
    if (isWaiting(task)) this.question = stampOf(task);
  }
}
