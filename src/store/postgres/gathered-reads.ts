import { setTimeout as delay } from "node:timers/promises";
import { GATHER_MS } from "./limits.js";

/** Reads by id that share their queries, so that a thousand pollers cost little more than one. */
export class GatheredReads<Row> {
  private next: { readonly ids: Set<string>; readonly rows: Promise<Map<string, Row>> } | null = null;
  private lastStart = Number.NEGATIVE_INFINITY;

  constructor(private readonly query: (ids: string[]) => Promise<Map<string, Row>>) {}

  /** It joins only a query that has not begun, so it sees every write that came before the call. */
  async read(id: string): Promise<Row | undefined> {
    if (this.next === null) {
      const ids = new Set<string>();
      const wait = this.lastStart + GATHER_MS - performance.now();
      const rows = (wait > 0 ? delay(wait) : Promise.resolve()).then(() => {
        this.next = null;
        this.lastStart = performance.now();
        return this.query([...ids]);
      });
      this.next = { ids, rows };
    }
    this.next.ids.add(id);
    return (await this.next.rows).get(id);
  }

  /** Resolves once no read is waiting for its query to begin. */
  async ended(): Promise<void> {
    await this.next?.rows.catch(() => {});
  }
}
