import type { Submission } from "../core/admission.js";
import {
  answer,
  hasTimeLeft,
  isAsking,
  type Reply,
  type WaitingApproval,
  waitingIn,
} from "../core/approvals.js";
import { AcpRetryError, hasCode } from "../core/errors.js";
import type { Block, Decision, Resolution, TimelineEvent } from "../core/model.js";
import { cancel, resolve } from "../core/orders.js";
import type { Pause } from "../core/pause.js";
import { isSettled, type PromptView } from "../core/record.js";
import type { State } from "../core/states.js";
import { folded, lastWords, type TranscriptEntry } from "../core/transcript.js";
import type { InboxEntry } from "../inbox/entry.js";
import type { Identity } from "../store/identity.js";
import {
  contentOfKey,
  firstView,
  storedPrompts,
  storedTranscript,
  timelineOfKey,
  wholeView,
} from "../store/reads.js";
import { unknownKey } from "../store/rules.js";
import type { Query, Store } from "../store/store.js";
import { HoldNotices, type OnHeld } from "./hold-notices.js";
import { type Stats, statsOf } from "./stats.js";
import { changePause, readPause } from "./stored-records.js";
import { submissionOf } from "./submission.js";
import { observeQueue } from "./telemetry.js";
import { type Update, Updates, type WatchOptions } from "./updates.js";
import { type Waiter, Waiters } from "./waiters.js";
import type { WorkerEnd } from "./worker.js";
import { type RunnerParts, WorkerRunner } from "./worker-runner.js";

export interface Arrival {
  readonly entry: InboxEntry;
  /** Goes in front of an error about the entry. */
  readonly origin: string;
  /** It is a line of an inbox that is run again, so it may replace a waiting prompt that was never sent. */
  readonly corrects?: boolean;
}

export interface OutboxParts extends RunnerParts {
  /** The `cwd` option as an absolute path, if it was given. */
  readonly defaultCwd: string | null;
  /** Checks the folder that a new prompt names. Default: any will do. */
  readonly isFolder?: (path: string) => boolean;
  readonly warn?: (message: string) => void;
  readonly onChange: ((view: PromptView) => void) | null;
  readonly onHeld?: OnHeld | undefined;
  /** One of our turns may have a new call that waits for a person. */
  readonly onAsking?: (() => void) | undefined;
  /** Whether this process is one of an agent's, given the records of those that we know. */
  readonly isAgents?: (processRecords: readonly unknown[]) => Promise<boolean>;
}

/**
 * An open outbox. It serves its users' reads and orders, and tells those who wait for a prompt when it has settled.
 * The library and the command are both thin layers over it.
 */
export class Outbox {
  readonly store: Store;
  private readonly runner: WorkerRunner;
  private readonly waiters: Waiters;
  private readonly watches: Updates;
  private stopGauges: () => void = () => {};
  private readonly notices: HoldNotices | undefined;
  private readonly requests = new Set<Promise<unknown>>();
  private isShut = false;
  private closed: Promise<void> | null = null;

  constructor(private readonly parts: OutboxParts) {
    this.store = parts.store;
    const isAtRest = (view: PromptView): boolean =>
      isSettled(view, parts.delivery === null ? null : (this.runner.worker?.id ?? Number.POSITIVE_INFINITY));
    this.waiters = new Waiters(parts.store, isAtRest);
    this.watches = new Updates({
      store: parts.store,
      clock: parts.clock,
      // With no worker of our own, another's word that it is held is all that we will get.
      isSettled: (view) => (this.stopped === null ? isAtRest(view) : isSettled(view, null)),
      serve: (request) => this.serve(request),
    });
    this.notices =
      parts.onHeld && new HoldNotices(parts.store, parts.clock, parts.onHeld, parts.warn ?? (() => {}));
    this.runner = new WorkerRunner(parts, {
      // Not `saved`: the next turn of a conversation begins before the end of the last is durable.
      changed: (before, after) => parts.delivery?.budget?.note(before, after),
      saved: (before, after) => this.saved(before, after),
      stopped: async (end) =>
        end.type === "failed" ? this.waiters.failAll(end.error) : this.look(this.waiters.keys),
    });
  }

  /** Why there is no worker, if there is none and none is coming. */
  get stopped(): WorkerEnd | null {
    return this.runner.stopped;
  }

  /** Resolves when delivery has ended and will not start again by itself. */
  get over(): Promise<void> {
    return this.runner.over;
  }

  /** Joins as a worker, stores `first`, and then delivers. Throws if the outbox belongs to another target. */
  async start(first?: Iterable<Arrival>): Promise<void> {
    // Nothing is claimed until `first` is stored, or a prompt that it corrects could go out in its old form.
    await this.runner.start(first && (() => this.add(first)));
    this.notices?.start();
    this.stopGauges = observeQueue(this.parts.clock, () =>
      this.serve(async () => ({ id: (await this.identity()).id, stats: await this.stats() })),
    );
  }

  /** A lease reports each change here, once it is durable. */
  private saved(before: PromptView, after: PromptView): void {
    const id = this.runner.worker?.id;
    const isNewlyPaused = after.conversation.pausedBy === id && before.conversation.pausedBy !== id;
    if (before.prompt.state !== after.prompt.state || (isNewlyPaused && after.prompt.state === "queued"))
      this.parts.onChange?.(after);
    if (after.prompt.state === "completed") this.runner.madeProgress();
    this.waiters.offer(after);
    this.notices?.offer(after);
    if (isAsking(after.prompt) && after.prompt.approvals !== before.prompt.approvals) this.parts.onAsking?.();
    if (isNewlyPaused) void this.waiters.lookBehind(after);
  }

  /** After a halt, tries again: a person has acted, or there is a new prompt to try with. */
  resume(): void {
    this.runner.resume();
  }

  pause(): Promise<Pause | null> {
    return readPause(this.store);
  }

  /** Makes a paused agent's next try due now. Gives false if it is not paused. */
  async tryNow(): Promise<boolean> {
    const nextTryAt = this.parts.clock.now();
    const pause = await changePause(this.store, (known) => known && { ...known, nextTryAt, failedProbes: 0 });
    await this.runner.worker?.takeOrders();
    this.resume();
    return pause !== null;
  }

  get isOverBudget(): boolean {
    return this.parts.delivery?.budget?.isSpent === true;
  }

  wake(): void {
    this.runner.worker?.scheduler.wake();
  }

  /** Resolves when our worker has nothing left to do, or cannot go on. */
  idle(): Promise<void> {
    return this.runner.idle();
  }

  async leave(how: "gently" | "now"): Promise<void> {
    if (how === "now") this.notices?.abort();
    await this.runner.leave(how);
    await this.notices?.end();
    await this.runner.finish();
  }

  async settled(key: string, signal?: AbortSignal): Promise<PromptView> {
    signal?.throwIfAborted();
    let onAbort = (): void => {};
    return new Promise<PromptView>((settle, fail) => {
      const waiter = { settle, fail };
      onAbort = (): void => {
        this.waiters.remove(key, waiter);
        fail(signal?.reason);
      };
      signal?.addEventListener("abort", onAbort);
      this.waiters.add([key], waiter);
      void this.look([key]);
    }).finally(() => signal?.removeEventListener("abort", onAbort));
  }

  /** `settled` for many keys, which must all be stored. */
  watch(keys: readonly string[], waiter: Waiter): void {
    this.waiters.add(keys, waiter);
    void (this.stopped === null ? this.waiters.lookAtRest(keys) : this.look(keys));
  }

  /** Once there is no worker, a prompt is as settled as it is going to be. */
  private look(keys: readonly string[]): Promise<void> {
    const { stopped, waiters } = this;
    return waiters.lookAtEach(keys, (view) => {
      if (stopped?.type === "failed") waiters.fail([view.prompt.key], stopped.error);
      else if (stopped !== null) waiters.settle(view);
    });
  }

  get(key: string): Promise<PromptView | null> {
    return firstView(this.store, { keys: [key] });
  }

  async read(key: string): Promise<PromptView> {
    const view = await this.get(key);
    if (view === null) throw unknownKey(key);
    return view;
  }

  /** The prompt that the conversation is at: the one under way or held, or else the first that is queued. */
  head(conversationId: string): Promise<PromptView | null> {
    return firstView(this.store, { conversationId, only: "heads" });
  }

  /** In the order stored, with no more than one long text in memory at a time. */
  async *list(
    states: readonly State[] | null,
    { texts = true, after, only }: Pick<Query, "texts" | "after" | "only"> = {},
  ): AsyncGenerator<PromptView> {
    for await (const stored of storedPrompts(this.store, { states, texts, after, only }))
      yield wholeView(this.store, stored);
  }

  identity(): Promise<Identity> {
    return this.store.identity();
  }

  count(): Promise<Partial<Record<State, number>>> {
    return this.store.count();
  }

  content(key: string): Promise<Block[] | null> {
    return contentOfKey(this.store, key);
  }

  timeline(key: string): Promise<TimelineEvent[]> {
    return timelineOfKey(this.store, key);
  }

  /** With one entry for each message and each tool call. */
  async transcript(key: string): Promise<TranscriptEntry[]> {
    const { prompt, text } = await this.read(key);
    return folded([...(await storedTranscript(this.store, prompt.position)), ...lastWords(prompt, text)]);
  }

  updates(key: string, options: WatchOptions = {}): AsyncGenerator<Update> {
    return this.watches.of(key, options);
  }

  stats(): Promise<Stats> {
    return statsOf(this.store, this.parts.clock);
  }

  /** Stores all of them or none. */
  async add(arrivals: Iterable<Arrival>): Promise<void> {
    const { defaultCwd, onChange, isFolder, warn } = this.parts;
    const folders = new Map<string, boolean>();
    function* submissions(): Generator<Submission> {
      for (const { entry, origin, corrects } of arrivals) {
        const submission = submissionOf(entry, defaultCwd, origin);
        const { cwd } = submission;
        if (cwd !== null && !folders.has(cwd)) folders.set(cwd, isFolder?.(cwd) ?? true);
        yield Object.assign(submission, { corrects, lacksFolder: cwd !== null && !folders.get(cwd) });
      }
    }
    const { fresh, corrected } = await this.written(this.store.add(submissions()));
    const others = corrected.length > 1 ? `, as have ${corrected.length - 1} more` : "";
    if (corrected.length > 0) warn?.(`${corrected[0]} was never sent, and now has the new content${others}`);
    if (onChange !== null) for (const key of [...fresh, ...corrected]) onChange(await this.read(key));
    this.wake();
  }

  resolve(key: string, resolution: Resolution): Promise<PromptView> {
    return this.order(key, (current) => resolve(current, resolution));
  }

  cancel(key: string): Promise<PromptView> {
    return this.order(key, cancel);
  }

  /** The calls that wait for a person, the oldest prompt's first. */
  async approvals(): Promise<WaitingApproval[]> {
    const all: WaitingApproval[] = [];
    for await (const { view } of storedPrompts(this.store, { only: "asking" })) all.push(...waitingIn(view));
    const now = this.parts.clock.now();
    return all.filter((approval) => hasTimeLeft(approval, now));
  }

  /** With a null `id`, it answers the prompt's only waiting call. `by` goes into the timeline. */
  async answer(key: string, id: string | null, verdict: Reply["verdict"], by: string): Promise<PromptView> {
    const { clock, isAgents } = this.parts;
    const agents = verdict === "approve" ? await this.store.agents() : null;
    if (agents !== null && (await isAgents?.(agents.map(({ processRecord }) => processRecord))))
      throw new AcpRetryError(
        "bad-input",
        `cannot approve ${key}: an agent started this process, and a person must answer`,
      );
    return this.order(key, (current) => answer(current, id, { verdict, by }, clock.now()));
  }

  async order(key: string, decide: Decision): Promise<PromptView> {
    let before: State | undefined;
    const stored = await this.written(
      this.store.change(key, (current, isNext) => {
        before = current.prompt.state;
        return decide(current, isNext);
      }),
    );
    const after = await wholeView(this.store, stored);
    if (after.prompt.state !== before) this.parts.onChange?.(after);
    await this.runner.worker?.takeOrders();
    this.waiters.offer(after);
    return after;
  }

  /** A commit that is reported as failed may be on disk, and the store tells us only of others' writes. */
  private async written<T>(write: Promise<T>): Promise<T> {
    try {
      return await write;
    } catch (error) {
      // The caller needs the write's error, and not that of the look.
      if (hasCode(error, "store-failed"))
        await Promise.allSettled([this.runner.worker?.takeOrders(), this.waiters.lookAtAll()]);
      throw error;
    }
  }

  prune(olderThanMs: number): Promise<number> {
    return this.store.prune(this.parts.clock.now() - olderThanMs);
  }

  /** Runs a caller's request. The store stays open for it, even if `close` is called meanwhile. */
  async serve<T>(request: () => Promise<T>): Promise<T> {
    if (this.isShut) throw new AcpRetryError("closed", "the outbox is closed");
    const answer = request();
    this.requests.add(answer);
    return answer.finally(() => this.requests.delete(answer));
  }

  /** Turns that are still running after `timeoutMs` are stopped and held. */
  close(timeoutMs?: number): Promise<void> {
    this.closed ??= this.leave("gently").finally(async () => {
      this.isShut = true;
      this.stopGauges();
      this.watches.wakeAll();
      await Promise.allSettled(this.requests);
      await this.store.close();
    });
    if (timeoutMs === undefined) return this.closed;
    const callOff = this.parts.clock.after(timeoutMs, () => void this.leave("now"));
    return this.closed.finally(callOff);
  }
}
