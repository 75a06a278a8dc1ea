import { AcpRetryError } from "../core/errors.js";
import { ClaimFilter } from "../delivery/claim-filter.js";
import type { Outbox } from "../delivery/outbox.js";

/** An outbox that delivers on demand. One whose store has failed is done for, and a worker must outlive that. */
export class LastingOutbox {
  readonly filter = new ClaimFilter();
  private outbox: Outbox | null = null;
  private opening: Promise<Outbox> | null = null;
  private isClosed = false;

  constructor(private readonly wire: (filter: ClaimFilter) => Promise<Outbox>) {}

  async get(): Promise<Outbox> {
    if (this.isClosed) throw new AcpRetryError("closed", "the activities are closed");
    if (this.outbox !== null && this.outbox.stopped?.type !== "failed") return this.outbox;
    this.opening ??= this.open().finally(() => {
      this.opening = null;
    });
    return this.opening;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.opening?.catch(() => {});
    await this.outbox?.close();
  }

  private async open(): Promise<Outbox> {
    const failed = this.outbox;
    this.outbox = null;
    await failed?.close().catch(() => {});
    const outbox = await this.wire(this.filter);
    try {
      await outbox.start();
    } catch (error) {
      await outbox.close();
      throw error;
    }
    this.outbox = outbox;
    return outbox;
  }
}
