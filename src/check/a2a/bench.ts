// What the A2A drills do to an agent. Each call is one request, and none is ever retried.
import { randomUUID } from "node:crypto";
import type { Message, SendMessageRequest, Task } from "@a2a-js/sdk";
import { failureOf } from "../../a2a/failures.js";
import { requestFor } from "../../a2a/message.js";
import { type Remote, withDeadline } from "../../a2a/remote.js";
import { hasEnded, isTask, isTerminal } from "../../a2a/task.js";
import { sleep, systemClock } from "../../base/clock.js";
import type { TurnRef } from "../../core/model.js";

const POLL_MS = 100;
/** For the cancels that tidy up, which also go after Ctrl-C. */
const TIDY_MS = 5_000;

export class Bench {
  /** Some message has made a task or got a reply. */
  answered = false;
  /** Our tasks that were not seen to end. */
  private readonly open = new Set<string>();

  constructor(
    readonly remote: Remote,
    /** Null unless the agent declares the extension, and names a ledger. */
    readonly ledger: string | null,
    private readonly turnMs: number,
    readonly signal: AbortSignal,
  ) {}

  /** A new message, in a context of its own. */
  newMessage(): TurnRef {
    const task = { answers: null, refers: [], id: null };
    return { ledger: this.ledger, sessionId: randomUUID(), key: randomUUID(), attempt: 1, task };
  }

  /** Returns as soon as the agent has named a task or replied. */
  async send(ref: TurnRef, text: string): Promise<Task | Message> {
    const request: SendMessageRequest = requestFor(ref, [{ type: "text", text }], true);
    const send = (bounded: AbortSignal): Promise<Task | Message> => this.remote.send(request, bounded);
    const result = await withDeadline(this.signal, send, this.turnMs);
    this.answered = true;
    return this.noted(result);
  }

  /** The task once its turn has ended, or as it stands when the time is up. */
  async outcomeOf(result: Task | Message): Promise<Task | Message> {
    if (!isTask(result)) return result;
    let task = result;
    for (const end = Date.now() + this.turnMs; !hasEnded(task, null) && Date.now() < end; ) {
      await sleep(systemClock, POLL_MS, this.signal);
      const read = await this.remote.task(task.id, this.signal);
      if (read === null) break;
      task = read;
    }
    return this.noted(task);
  }

  async cancel(id: string): Promise<Task> {
    return this.noted(await this.remote.cancel(id, this.signal));
  }

  describe(error: unknown, call: string): string {
    return failureOf(error, call, this.remote.endpoint).detail;
  }

  /** Leaves no task of ours working or waiting, as far as the agent lets us. */
  async close(): Promise<void> {
    await Promise.allSettled(
      [...this.open].map((id) => this.remote.cancel(id, AbortSignal.timeout(TIDY_MS))),
    );
  }

  private noted<Result extends Task | Message>(result: Result): Result {
    if (!isTask(result)) return result;
    if (isTerminal(result)) this.open.delete(result.id);
    else this.open.add(result.id);
    return result;
  }
}
