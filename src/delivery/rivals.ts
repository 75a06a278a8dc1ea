// Watches the other workers of an outbox, and frees the conversations of those that are dead or silent.
// That proves nothing about a prompt: its old agent may still be at work.
import type { Clock } from "../base/clock.js";
import { HEARTBEAT_MS, LEASE_MS } from "../core/limits.js";
import type { Processes } from "../core/processes.js";
import type { Store, WorkerRow } from "../store/store.js";

/** A lease can look expired because a clock has jumped, so we wait for one more heartbeat to be missed. */
const GRACE_MS = 1.5 * HEARTBEAT_MS;

interface Rival {
  readonly row: WorkerRow;
  /** How long we have seen it keep this heartbeat. Monotonic, and only up to our last read of the store. */
  readonly silentMs: number;
  readonly heardAt: number;
}

export class Rivals {
  private rivals: Rival[] = [];
  private readAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly processes: Pick<Processes, "stateOf">,
  ) {}

  /** Whether the lease of one has run out, so that its conversations will probably be free soon. */
  get hasSuspect(): boolean {
    return this.rivals.some(({ row }) => row.expired);
  }

  /** One may have joined or left. */
  forget(): void {
    this.readAt = Number.NEGATIVE_INFINITY;
  }

  /** Gives whether it evicted any. Most calls only look at processes, and leave the store alone. */
  async evictTheDead(own: number | null): Promise<boolean> {
    const every = this.hasSuspect ? HEARTBEAT_MS / 5 : HEARTBEAT_MS;
    if (this.clock.monotonic() - this.readAt >= every) await this.read(own);
    let evicted = false;
    for (const { row, silentMs } of this.rivals) {
      const isDead = (await this.processes.stateOf(row.process)) === "stopped";
      if (!isDead && silentMs < (row.expired ? GRACE_MS : LEASE_MS)) continue;
      await this.store.evict(row.id, isDead ? undefined : row.heartbeat);
      evicted = true;
    }
    if (evicted) await this.read(own);
    return evicted;
  }

  private async read(own: number | null): Promise<void> {
    const asked = this.clock.monotonic();
    this.readAt = asked;
    const rows = (await this.store.workers()).filter(({ id }) => id !== own);
    this.rivals = rows.map((row) => {
      const known = this.rivals.find(
        (rival) => rival.row.id === row.id && rival.row.heartbeat === row.heartbeat,
      );
      const heardAt = known?.heardAt ?? this.clock.monotonic();
      return { row, heardAt, silentMs: asked - heardAt };
    });
  }
}
