import { anySignal } from "../base/any-signal.js";
import type { Failure } from "../core/verdicts.js";
import type { RunControl, Supervisor } from "./supervisor.js";

/** One place where agents run. Where its supervisor would halt the run, only this host goes down. */
export class Host {
  /** The latest one. While the host is down, it may be trying to connect. */
  supervisor: Supervisor;
  /** How many steps are using it. */
  load = 0;
  /** The keys over which conversations were parked while it was down. */
  readonly stranded = new Set<string>();
  private outage: { readonly failure: Failure; readonly halted: Supervisor } | null = null;

  constructor(
    readonly name: string | undefined,
    private readonly run: RunControl,
    private readonly supervise: (control: RunControl) => Supervisor,
    private readonly onDown: (host: Host, failure: Failure) => void,
  ) {
    this.supervisor = this.newSupervisor();
  }

  /** Why it is down, if it is. */
  get failure(): Failure | null {
    return this.outage?.failure ?? null;
  }

  /** While the host is down this is the one that halted, which has no agent to give and says so at once. */
  get supervisorForWork(): Supervisor {
    return this.outage?.halted ?? this.supervisor;
  }

  /** The higher, the less fit it is for a new conversation. */
  get doubt(): number {
    return this.outage === null ? Math.min(this.supervisor.failures, 1) : 2;
  }

  /** Whether it is up again. The last supervisor must have stopped. */
  async revive(): Promise<boolean> {
    this.supervisor = this.newSupervisor();
    if ((await this.supervisor.ready()) === null) return false;
    this.outage = null;
    return true;
  }

  private newSupervisor(): Supervisor {
    const { id, closing, hurry, fail } = this.run;
    const ender = new AbortController();
    const ending = anySignal([this.run.ending, ender.signal]);
    const halt = (failure: Failure): void => {
      if (ending.aborted) return;
      ender.abort();
      if (this.outage !== null) return;
      this.outage = { failure, halted: this.supervisor };
      this.onDown(this, failure);
    };
    return this.supervise({ id, ending, closing, hurry, fail, halt });
  }
}
