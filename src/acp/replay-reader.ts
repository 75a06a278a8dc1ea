import { type Clock, seconds } from "../base/clock.js";
import { AgentFault, type Replay } from "../core/agent-client.js";
import type { Chunk } from "../core/replay.js";
import { textOf, type Update } from "./schemas.js";
import { roleOf } from "./updates.js";

/** v1 has no mark for the end of a replay, so it is over when it has gone quiet. */
const QUIET_MS = 250;
/** For an agent that replays after its response, against the spec: it has shown that it takes its time. */
export const LATE_QUIET_MS = 1_500;
/** For history that is due and has not begun. The alternative is to call the session lost. */
const OVERDUE_MS = 5_000;
/** Timers fire before reads. If this process was held up, what arrived meanwhile must be read before the quiet counts. */
const LAST_LOOK_MS = 50;

/** Gathers what an agent replays during one load, and tells when it is over. */
export class ReplayReader {
  readonly replay: Promise<Replay>;
  private readonly chunks: Chunk[] = [];
  private answeredAt: number | null = null;
  private late = false;
  private marked = false;
  private callOff: () => void = () => {};
  private finish: (replay: Replay) => void = () => {};
  private reject: (fault: unknown) => void = () => {};

  constructor(
    private readonly clock: Clock,
    private readonly idleMs: number,
    /** How much history is due: a load replays, and a resume should not. */
    private readonly due: "some" | "any" | "none",
    private readonly protocol: number,
  ) {
    this.replay = new Promise((resolve, reject) => {
      this.finish = resolve;
      this.reject = reject;
    });
    this.wait();
  }

  take(update: Update): void {
    const type = update.sessionUpdate;
    this.marked ||= type === "replay_complete";
    const role = roleOf(type);
    if (role === null) return;
    const text = type.includes("_message") ? textOf(update.content) : "";
    this.chunks.push({ role, text, messageId: update.messageId ?? null });
    this.late ||= this.answeredAt !== null;
    this.wait();
  }

  /** `attached`: a ledger answered for a session that is open, and no replay is coming. */
  answered(attached: boolean): void {
    this.answeredAt = this.clock.now();
    if (!attached && !(this.protocol >= 2 && (this.marked || this.due === "none"))) {
      this.wait();
      return;
    }
    this.callOff();
    this.end();
  }

  private end(): void {
    this.finish({ chunks: this.chunks, complete: !this.late && (this.protocol === 1 || this.marked) });
  }

  fail(fault: unknown): void {
    this.callOff();
    this.reject(fault);
  }

  private wait(): void {
    this.callOff();
    const timeOut = (detail: string): void => this.fail(new AgentFault({ cause: "timeout", detail }));
    if (this.answeredAt === null) {
      this.callOff = this.clock.after(this.idleMs, () =>
        timeOut(`its load was silent for ${seconds(this.idleMs)}`),
      );
    } else if (this.clock.now() - this.answeredAt > Math.max(this.idleMs, 2 * OVERDUE_MS)) {
      timeOut("its replay never ended");
    } else {
      this.callOff = this.clock.after(this.quietMs() - LAST_LOOK_MS, () => {
        this.callOff = this.clock.after(LAST_LOOK_MS, () => this.end());
      });
    }
  }

  private quietMs(): number {
    if (this.late) return LATE_QUIET_MS;
    if (this.chunks.length > 0 || this.due === "none") return QUIET_MS;
    return this.due === "some" ? OVERDUE_MS : LATE_QUIET_MS;
  }
}
