import { type Message, type StreamResponse, type Task, TaskState } from "@a2a-js/sdk";
import { type Clock, sleep, within } from "../base/clock.js";
import type { OpenedTurn, TurnListener } from "../core/agent-client.js";
import { backoffMs } from "../core/backoff.js";
import type { Block, TaskLinks, TurnRef } from "../core/model.js";
import { INPUT_REQUIRED } from "../core/tasks.js";
import type { Failure } from "../core/verdicts.js";
import { brief, failureOf, isNotFound, refusalIn } from "./failures.js";
import { LinkError, StatusError } from "./http.js";
import { requestFor } from "./message.js";
import type { Remote } from "./remote.js";
import { lookFor, type Sighting } from "./search.js";
import {
  answerIn,
  eventOf,
  hasEnded,
  isTask,
  isWaiting,
  stampOf,
  taskNamedBy,
  textOf,
  withEvent,
} from "./task.js";

/** A task is read at once, and then less and less often. A subscription, where there is one, cuts the wait short. */
const FIRST_POLL_MS = 25;
const LAST_POLL_MS = 2_000;
/** Reads that may fail in a row before the turn is left to recovery, which tries for longer. */
const READ_TRIES = 3;

const STOP_REASONS: Partial<Record<TaskState, string>> = {
  [TaskState.TASK_STATE_COMPLETED]: "end_turn",
  [TaskState.TASK_STATE_INPUT_REQUIRED]: INPUT_REQUIRED,
  [TaskState.TASK_STATE_CANCELED]: "cancelled",
  // An agent may reject a task that it has begun, so this is no proof that nothing was done.
  [TaskState.TASK_STATE_REJECTED]: "refusal",
};

export interface TurnParts {
  readonly remote: Remote;
  readonly clock: Clock;
  readonly warn: (message: string) => void;
}

/** One attempt: it sends the message at most once, and from then on only reads, until the task's turn is over. */
export class TaskTurn implements OpenedTurn {
  readonly tentative = true;
  private readonly ender = new AbortController();
  private task: Task | null = null;
  private cancelling: "no" | "wanted" | "sent" = "no";
  private lostCancels = 0;
  private subscribed = false;
  private wake: () => void = () => {};

  constructor(
    private ref: TurnRef & { readonly task: TaskLinks },
    private readonly listener: TurnListener,
    private readonly parts: TurnParts,
  ) {}

  /** With null it joins a message that has gone before. */
  start(content: readonly Block[] | null): void {
    const run = async (): Promise<void> => {
      if (content !== null) await this.send(content);
      await this.follow();
    };
    run().catch((error) => this.cut(this.failureOf(error, "the message")));
  }

  cancel(): void {
    this.cancelling = "wanted";
    this.passOnCancel();
  }

  detach(): void {
    this.ender.abort();
  }

  private get isOver(): boolean {
    return this.ender.signal.aborted;
  }

  private async send(content: readonly Block[]): Promise<void> {
    const { remote } = this.parts;
    const { signal } = this.ender;
    const request = requestFor(this.ref, content, !remote.streams);
    try {
      if (remote.streams) for await (const event of remote.sendStreaming(request, signal)) this.take(event);
      else this.take(eventOf(await remote.send(request, signal)));
    } catch (error) {
      if (this.task === null) return this.sendFailed(error);
    }
    if (this.task === null)
      this.cut({ cause: "link-closed", detail: "the stream closed before it named a task" });
  }

  private sendFailed(error: unknown): void {
    if (this.isOver) return;
    const failure = this.failureOf(error, "the message");
    const claim = refusalIn(error, this.ref.ledger !== null);
    this.detach();
    if (error instanceof LinkError && !error.connected) this.listener.report({ type: "unsent", failure });
    else if (claim === null) this.listener.report({ type: "cut", failure });
    else {
      // The task that it answers has just ended. The next attempt sees that, and begins a new one.
      const missed =
        this.ref.task.answers !== null && /^(TaskNotFound|UnsupportedOperation)/.test(`${error}`);
      const transient = claim.transient || missed;
      this.listener.report({
        type: "answered",
        answer: { type: "failed", claim: { ...claim, transient }, failure, mayGoOn: false },
      });
    }
  }

  /** An event in answer to our own message. */
  private take(event: StreamResponse): void {
    const { payload } = event;
    if (this.isOver || payload === undefined) return;
    if (this.task === null && payload.$case === "message") {
      this.finish(payload.value);
      return;
    }
    const task = withEvent(this.task ?? taskNamedBy(event), event);
    if (task === this.task) return;
    this.listener.report({ type: "heard", active: true });
    // A snapshot can still show the question that we have answered. An update is always news.
    const question = payload.$case === "statusUpdate" ? null : (this.ref.task.answers?.question ?? null);
    if (hasEnded(task, question)) this.finish(task);
    else this.see(task);
  }

  private async follow(): Promise<void> {
    const { remote, clock } = this.parts;
    const { signal } = this.ender;
    for (let failures = 0, wait = FIRST_POLL_MS; !this.isOver; wait = Math.min(wait * 2, LAST_POLL_MS)) {
      // Both before the read, so that a change during it is not missed.
      const woken = new Promise<void>((resolve) => {
        this.wake = resolve;
      });
      void this.subscribe();
      try {
        this.weigh(await lookFor(this.ref, remote, signal));
        failures = 0;
        await within(clock, wait, woken, signal);
      } catch (error) {
        const failure = this.failureOf(error, "the request for its task");
        if (++failures === READ_TRIES) return this.cut({ ...failure, cause: "link-closed" });
        const { retryAfterMs } = failure;
        await sleep(clock, backoffMs({ failures, random: clock.random(), retryAfterMs }), signal);
      }
    }
  }

  /** Only tells when to read. Its events can repeat what its first snapshot holds, so no text comes from them. */
  private async subscribe(): Promise<void> {
    const { remote } = this.parts;
    const { id } = this.ref.task;
    if (this.subscribed || id === null || !remote.streams) return;
    this.subscribed = true;
    try {
      for await (const { payload } of remote.subscribe(id, this.ender.signal)) {
        if (payload?.$case !== "task" && !this.isOver) this.listener.report({ type: "heard", active: true });
        if (payload?.$case === "statusUpdate") this.wake();
      }
    } catch {
      // The task has ended, or the link has. The next read shows which.
    }
    this.subscribed = false;
  }

  private weigh(sighting: Sighting): void {
    if (this.isOver) return;
    if (sighting.type === "answered") this.finish(sighting.result);
    else if (sighting.type === "running") {
      if (sighting.task !== null) this.see(sighting.task);
    } else if (sighting.type === "failed") {
      if (sighting.task !== null) this.see(sighting.task);
      this.fail(`the server's ledger says: ${this.brief(sighting.error)}`, true);
    } else if (sighting.type !== "purged") {
      this.cut({ cause: "link-closed", detail: "the server no longer knows of the message" });
    } else if (this.listener.closing.aborted) this.end("cancelled");
    else this.fail(`the server no longer has the task ${this.ref.task.id}`, true);
  }

  /** A task whose turn goes on. Reading the same again is no sign of life, or a dead server's task would never time out. */
  private see(task: Task): void {
    const before = this.task;
    this.adopt(task);
    const text = answerIn(task, this.ref.key, false);
    const moved = before === null || stampOf(before) !== stampOf(task);
    if (moved || answerIn(before, this.ref.key, false) !== text) {
      // The first sight may be what an earlier try saw last.
      if (before !== null) this.listener.isNews();
      this.listener.report({ type: "heard", active: true });
      this.say(text);
    }
    if (moved && task.status?.state === TaskState.TASK_STATE_AUTH_REQUIRED) {
      const asked = this.brief(textOf(task.status.message?.parts));
      this.parts.warn(`${this.listener.key}: the task ${task.id} waits to be authorized: ${asked}`);
    }
    this.passOnCancel();
  }

  private say(text: string): void {
    this.listener.report({ type: "text", edit: { type: "whole", text } });
  }

  private adopt(task: Task): void {
    const isFirst = this.task === null;
    this.task = task;
    if (!isFirst) return;
    const sessionId = task.contextId || this.ref.sessionId;
    this.ref = { ...this.ref, sessionId, task: { ...this.ref.task, id: task.id } };
    this.listener.report({ type: "placed", sessionId, taskId: task.id });
  }

  private finish(result: Task | Message): void {
    if (!isTask(result)) {
      this.listener.report({
        type: "placed",
        sessionId: result.contextId || this.ref.sessionId,
        taskId: null,
      });
      this.say(textOf(result.parts));
      this.end("end_turn");
      return;
    }
    this.adopt(result);
    const stopReason = result.status && STOP_REASONS[result.status.state];
    this.say(answerIn(result, this.ref.key, stopReason !== undefined));
    // A cancel that is on its way can still end a task that waits, and then it is for the next read to say.
    if (isWaiting(result) && this.cancelling !== "no") this.passOnCancel();
    else if (stopReason !== undefined) this.end(stopReason);
    else {
      const why = this.brief(textOf(result.status?.message?.parts));
      this.fail(`the task ${result.id} failed${why === "" ? "" : ` (${why})`}`, false);
    }
  }

  /** Waits for the task's id if need be. Whatever the answer is, the task itself shows what came of it. */
  private passOnCancel(): void {
    const { id } = this.ref.task;
    if (this.cancelling !== "wanted" || id === null || this.isOver) return;
    this.cancelling = "sent";
    this.parts.remote.cancel(id, this.ender.signal).then(
      (task) => {
        if (!this.isOver && task.id === id && task.status?.state === TaskState.TASK_STATE_CANCELED)
          this.finish(task);
      },
      (error) => {
        if (isNotFound(error)) this.end("cancelled");
        else if (error instanceof LinkError || error instanceof StatusError) void this.cancelAgain(error);
        else this.cancelling = "no";
      },
    );
  }

  /** A cancel is safe to repeat. The turn's deadline for it ends the tries. */
  private async cancelAgain(error: unknown): Promise<void> {
    const { clock } = this.parts;
    const { retryAfterMs } = this.failureOf(error, "the cancel");
    const wait = backoffMs({ failures: ++this.lostCancels, random: clock.random(), retryAfterMs });
    await sleep(clock, wait, this.ender.signal);
    this.cancel();
  }

  private end(stopReason: string): void {
    if (this.isOver) return;
    this.detach();
    this.listener.report({ type: "answered", answer: { type: "answered", stopReason } });
  }

  private fail(detail: string, mayGoOn: boolean): void {
    this.detach();
    const cause = "agent-error";
    const claim = { verdict: "incorporated", reason: "acknowledged", cause, transient: false } as const;
    this.listener.report({
      type: "answered",
      answer: { type: "failed", claim, failure: { cause, detail }, mayGoOn },
    });
  }

  private cut(failure: Failure): void {
    if (this.isOver) return;
    this.detach();
    this.listener.report({ type: "cut", failure });
  }

  private failureOf(error: unknown, call: string): Failure {
    return failureOf(error, call, this.parts.remote.endpoint);
  }

  private brief(text: string): string {
    return brief(text, this.parts.remote.endpoint);
  }
}
