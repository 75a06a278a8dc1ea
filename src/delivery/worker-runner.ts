import { type Clock, within } from "../base/clock.js";
import { seconds } from "../core/duration.js";
import { POLL_MS } from "../core/limits.js";
import { waitAfter } from "../core/pause.js";
import type { Failure } from "../core/verdicts.js";
import type { Store } from "../store/store.js";
import type { WorkerContext } from "./stored-records.js";
import { Worker, type WorkerEnd } from "./worker.js";

const LONGEST_REST_MS = 30_000;

/** What a worker needs beyond the store. An outbox that only stores has none. */
export type Delivery = Pick<
  WorkerContext,
  "target" | "policy" | "warn" | "filter" | "processes" | "onPause" | "budget"
>;

export interface RunnerParts {
  readonly store: Store;
  readonly clock: Clock;
  readonly delivery: Delivery | null;
  /** After a halt it starts again by itself, as a service must. Otherwise that takes a call of `resume`. */
  readonly keepsTrying?: boolean | undefined;
}

export interface RunnerEvents extends Pick<WorkerContext, "changed" | "saved"> {
  /** There is no worker now. */
  stopped(end: WorkerEnd): Promise<void>;
}

/** Keeps a worker going for an open outbox: it joins again after an eviction, and starts again after a halt. */
export class WorkerRunner {
  worker: Worker | null = null;
  /** Why there is no worker, if there is none and none is coming. */
  stopped: WorkerEnd | null = null;
  private tellOver: () => void = () => {};
  /** Resolves when delivery has ended and will not start again by itself. */
  readonly over = new Promise<void>((resolve) => {
    this.tellOver = resolve;
  });
  private life: Promise<void> = Promise.resolve();
  private leaving: "no" | "gently" | "now" = "no";
  /** Halts since a prompt was last completed. */
  private halts = 0;
  private callOffRetry: () => void = () => {};

  constructor(
    private readonly parts: RunnerParts,
    private readonly events: RunnerEvents,
  ) {
    void parts.store.refused?.then((error) => this.worker?.fail(error));
  }

  /** Nothing is claimed until `prepare` is done. Throws if the outbox belongs to another target. */
  async start(prepare?: () => Promise<void>): Promise<void> {
    const { delivery } = this.parts;
    if (delivery === null) await prepare?.();
    else this.life = this.follow(delivery, await this.join(delivery, prepare));
  }

  private async join(delivery: Delivery, prepare?: () => Promise<void>): Promise<Worker> {
    const { store, clock } = this.parts;
    const { changed, saved } = this.events;
    this.worker = await Worker.join({ ...delivery, changed, saved, store, clock }, prepare);
    this.passOnLeave();
    return this.worker;
  }

  private async follow(delivery: Delivery, first: Worker | null): Promise<void> {
    let end: WorkerEnd;
    try {
      end = await (first ?? (await this.join(delivery))).done;
      while (end.type === "evicted" && this.leaving === "no") {
        delivery.warn("this process was out of touch for too long, and another run took over its turns");
        end = await (await this.join(delivery)).done;
      }
    } catch (error) {
      end = { type: "failed", error };
    }
    this.worker = null;
    const triesAgain =
      end.type === "halted" &&
      this.parts.keepsTrying &&
      this.leaving === "no" &&
      this.retryLater(delivery, end.failure);
    await this.stop(end);
    if (!triesAgain) this.tellOver();
  }

  /** False if it will not. */
  private retryLater({ warn }: Delivery, { cause, detail }: Failure): boolean {
    // Each try with a key that is refused could cost a prompt, and only a person can mend that.
    if (cause === "auth-required") {
      warn(`delivery has stopped: ${detail}`);
      return false;
    }
    const restMs = Math.min(waitAfter(this.halts++), LONGEST_REST_MS);
    warn(`delivery has stopped, and starts again in ${seconds(restMs)}: ${detail}`);
    this.callOffRetry = this.parts.clock.after(restMs, () => this.resume());
    return true;
  }

  /** A prompt was completed, so the next halt starts with the shortest rest. */
  madeProgress(): void {
    this.halts = 0;
  }

  /** Does nothing unless the worker has halted. */
  resume(): void {
    const { delivery } = this.parts;
    if (delivery === null || this.stopped?.type !== "halted" || this.leaving !== "no") return;
    this.callOffRetry();
    this.stopped = null;
    this.life = this.life.then(() => this.follow(delivery, null));
  }

  async idle(): Promise<void> {
    while (this.stopped === null && this.parts.delivery !== null) {
      const { worker } = this;
      if (worker !== null && (await Promise.race([worker.scheduler.idle(), worker.done])) === undefined)
        return;
      // An evicted worker is followed by another.
      await within(this.parts.clock, POLL_MS, this.life);
    }
  }

  /** Resolves once the worker has left. Call `finish` after it. */
  leave(how: "gently" | "now"): Promise<void> {
    if (this.leaving !== "now") this.leaving = how;
    this.callOffRetry();
    this.passOnLeave();
    return this.life;
  }

  private passOnLeave(): void {
    if (this.leaving === "now") this.worker?.abort();
    else if (this.leaving === "gently") this.worker?.close();
  }

  async finish(): Promise<void> {
    await this.stop(this.stopped ?? { type: "closed" });
    this.tellOver();
  }

  private stop(end: WorkerEnd): Promise<void> {
    this.stopped = end;
    return this.events.stopped(end);
  }
}
