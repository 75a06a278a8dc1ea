import { sleep } from "../base/clock.js";
import { waitToSend } from "../core/rate.js";
import type { WorkerContext } from "./stored-records.js";

/** Spaces out the sends of all the workers that have a rate. The store keeps the time of the last send. */
export class RateGate {
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly context: WorkerContext,
    private readonly gapMs: number,
    private readonly ending: AbortSignal,
  ) {}

  /** Resolves when it is the caller's time to send, or once `isWanted` gives false. Callers go in the order come. */
  wait(isWanted: () => boolean): Promise<void> {
    const turn = this.queue.then(() => this.take(isWanted));
    // The caller gets the error.
    this.queue = turn.catch(() => {});
    return turn;
  }

  private async take(isWanted: () => boolean): Promise<void> {
    const { store, clock } = this.context;
    while (!this.ending.aborted && isWanted()) {
      let waitMs = 0;
      await store.updateSetting("sent", (last) => {
        const now = clock.now();
        waitMs = waitToSend(last === null ? null : Number(last), this.gapMs, now);
        return waitMs === 0 ? String(now) : last;
      });
      if (waitMs === 0) return;
      await sleep(clock, waitMs, this.ending);
    }
  }
}
