import { type Clock, systemClock } from "../base/clock.js";
import { messageOf } from "../core/errors.js";
import type { Entry, Loss } from "../core/ledger.js";
import type { Processes, ProcessRecord } from "../core/processes.js";
import { systemProcesses } from "../process/system-processes.js";
import { UNRECORDED } from "../store/ledger-rules.js";
import type { EntryId, LedgerStore, Owner } from "../store/ledger-store.js";
import type { HostedTurn } from "./hosted-turn.js";
import { PRUNE_EVERY_MS } from "./limits.js";

const NO_HURRY = new AbortController().signal;

/** All that a ledger and `serve` know of time and of processes. A simulation gives its own. */
export interface LedgerPorts {
  readonly clock: Clock;
  readonly processes: Processes;
}

/** A ledger as one process uses it: its store, the turns that run here, and the owners of those that do not. */
export class Ledger {
  /** By the name of their log. A turn is here from before its record is committed until its end is. */
  readonly hosted = new Map<string, HostedTurn>();
  private readonly ours = new Set<string>();
  private readonly looking = new Map<string, Promise<boolean>>();
  private stopPruning: () => void = () => {};
  private lastWarning = "";

  /** If it fails, it closes the store. */
  static async over(
    store: LedgerStore,
    retainMs: number,
    onWarning: (message: string) => void,
    { clock, processes }: LedgerPorts = { clock: systemClock, processes: systemProcesses },
  ): Promise<Ledger> {
    const ledger = new Ledger(store, clock, processes, onWarning);
    await ledger.closingOnFailure(async () => {
      await store.prune(clock.now() - retainMs);
      await ledger.sweep();
    });
    ledger.keepPruning(retainMs);
    return ledger;
  }

  /** For an agent that runs in this process. If it fails, it closes the store. */
  static async withOwner(
    store: LedgerStore,
    retainMs: number,
    onWarning: (message: string) => void,
  ): Promise<{ ledger: Ledger; owner: string }> {
    const ledger = await Ledger.over(store, retainMs, onWarning);
    return { ledger, owner: await ledger.closingOnFailure(() => ledger.enrol(null)) };
  }

  private constructor(
    readonly store: LedgerStore,
    readonly clock: Clock,
    readonly processes: Processes,
    private readonly onWarning: (message: string) => void,
  ) {}

  private async closingOnFailure<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      // Left open, a read-only connection would keep this process from writing after the file is mended.
      await this.close();
      throw error;
    }
  }

  private keepPruning(retainMs: number): void {
    const prune = (): void => {
      this.store.prune(this.clock.now() - retainMs).catch(this.warn);
      this.keepPruning(retainMs);
    };
    this.stopPruning = this.clock.after(PRUNE_EVERY_MS, prune, { unref: true });
  }

  /** A write is made again until it works, which must not flood the log. */
  readonly warn = (error: unknown): void => {
    const message = messageOf(error);
    if (message !== this.lastWarning) this.onWarning(message);
    this.lastWarning = message;
  };

  /** Must be durable before a turn runs under it, or nobody could tell when that turn's owner is gone. */
  async enrol(processRecord: ProcessRecord | null, id: string = this.clock.uniqueId()): Promise<string> {
    this.ours.add(id);
    await this.store.saveOwner({ id, process: this.processes.own(), processRecord });
    return id;
  }

  async retire(owner: string, loss: Loss): Promise<void> {
    await this.store.dropOwner(owner, loss);
    this.ours.delete(owner);
  }

  /** The entry, once it is settled whether a turn that it calls running still has an owner. */
  async current(id: EntryId): Promise<Entry> {
    const entry = await this.store.read(id);
    const { state, recording } = entry;
    if (state !== "running" || recording === null || this.hosted.has(recording.log)) return entry;
    if (this.ours.has(recording.owner)) {
      // Its commit reached the disk though it was reported as failed, so it never ran. Or it has just ended.
      const isLost = (now: Entry): boolean => now.state === "running" && now.recording?.log === recording.log;
      return this.store.change(id, (now) =>
        isLost(now) ? { ...now, state: "interrupted", loss: UNRECORDED } : now,
      );
    }
    await this.sweep();
    return this.store.read(id);
  }

  /** Interrupts the turns of owners that are gone. Gives the owners that are out of sight. */
  async sweep(): Promise<Set<string>> {
    const others = (await this.store.owners()).filter(({ id }) => !this.ours.has(id));
    const seen = await Promise.all(others.map((owner) => this.lookAt(owner)));
    return new Set(others.filter((_owner, at) => !seen[at]).map(({ id }) => id));
  }

  private lookAt(owner: Owner): Promise<boolean> {
    const look = this.looking.get(owner.id) ?? this.reap(owner).finally(() => this.looking.delete(owner.id));
    this.looking.set(owner.id, look);
    return look;
  }

  private async reap({ id, process, processRecord }: Owner): Promise<boolean> {
    const processState = await this.processes.stateOf(process);
    if (processState !== "stopped") return processState === "running";
    // The agent of a dead `serve` works on. Every command of its gets the grace period.
    const agent =
      processRecord === null
        ? "unknown"
        : await this.processes.stopOrphan(processRecord as ProcessRecord, { busySince: 0, hurry: NO_HURRY });
    if (agent === "running") return true;
    const loss: Loss =
      processRecord === null
        ? { cause: "link-closed", detail: "the agent's process ended during the turn", mayGoOn: true }
        : { cause: "link-closed", detail: "the server ended during the turn", mayGoOn: agent !== "stopped" };
    await this.store.dropOwner(id, loss);
    return true;
  }

  close(): Promise<void> {
    this.stopPruning();
    return this.store.close();
  }
}
