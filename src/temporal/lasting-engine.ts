import { openEngine } from "../api/open-engine.js";
import type { OutboxOptions } from "../api/options.js";
import { systemClock } from "../base/clock.js";
import { AcpRetryError } from "../core/errors.js";
import { ClaimFilter } from "../delivery/claim-filter.js";
import type { Outbox } from "../delivery/outbox.js";

/** An engine that delivers on demand. One whose store has failed is done for, and a worker must outlive that. */
export class LastingEngine {
  readonly filter = new ClaimFilter();
  private engine: Outbox | null = null;
  private opening: Promise<Outbox> | null = null;
  private isClosed = false;

  constructor(private readonly options: OutboxOptions) {}

  async get(): Promise<Outbox> {
    if (this.isClosed) throw new AcpRetryError("closed", "the activities are closed");
    if (this.engine !== null && this.engine.stopped?.type !== "failed") return this.engine;
    this.opening ??= this.open().finally(() => {
      this.opening = null;
    });
    return this.opening;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.opening?.catch(() => {});
    await this.engine?.close();
  }

  private async open(): Promise<Outbox> {
    const failed = this.engine;
    this.engine = null;
    await failed?.close().catch(() => {});
    const engine = await openEngine(this.options, systemClock, this.filter);
    try {
      await engine.start();
    } catch (error) {
      await engine.close();
      throw error;
    }
    this.engine = engine;
    return engine;
  }
}
