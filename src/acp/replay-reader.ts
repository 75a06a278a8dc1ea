import type { Chunk } from "../core/replay.js";
import { type Clock, seconds } from "../outbox/clock.js";
import { AgentFault } from "../outbox/dialect.js";
import type { Update } from "./schemas.js";

/** v1 has no mark for the end of a replay, so it is over when it has gone quiet. */
const QUIET_MS = 250;
/** For an agent that replays after its response, against the spec: it has shown that it takes its time. */
const LATE_QUIET_MS = 1_500;
/** For history that is due and has not begun. The alternative is to call the session lost. */
const OVERDUE_MS = 5_000;

const ROLES: Readonly<Record<string, Chunk["role"] | undefined>> = {
  user_message_chunk: "user",
  agent_message_chunk: "agent",
  agent_thought_chunk: "agent",
  tool_call: "agent",
  tool_call_update: "agent",
  plan: "agent",
  compaction_update: "summary",
  compaction_summary_chunk: "summary",
};

/** Gathers what an agent replays during one load, and tells when it is over. */
export class ReplayReader {
  readonly history: Promise<Chunk[]>;
  private readonly chunks: Chunk[] = [];
  private answeredAt: number | null = null;
  private late = false;
  private callOff: () => void = () => {};
  private finish: (chunks: Chunk[]) => void = () => {};
  private reject: (fault: unknown) => void = () => {};

  constructor(
    private readonly clock: Clock,
    private readonly idleMs: number,
    /** How much history is due: a load replays, and a resume should not. */
    private readonly due: "some" | "any" | "none",
  ) {
    this.history = new Promise((resolve, reject) => {
      this.finish = resolve;
      this.reject = reject;
    });
    this.wait();
  }

  take(update: Update): void {
    const role = Object.hasOwn(ROLES, update.sessionUpdate) ? ROLES[update.sessionUpdate] : undefined;
    if (role === undefined) return;
    const isMessage = update.sessionUpdate.endsWith("_message_chunk");
    this.chunks.push({
      role,
      text: (isMessage && update.content?.text) || "",
      messageId: update.messageId ?? null,
    });
    this.late ||= this.answeredAt !== null;
    this.wait();
  }

  answered(): void {
    this.answeredAt = this.clock.now();
    this.wait();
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
      this.callOff = this.clock.after(this.quietMs(), () => this.finish(this.chunks));
    }
  }

  private quietMs(): number {
    if (this.late) return LATE_QUIET_MS;
    if (this.chunks.length > 0 || this.due === "none") return QUIET_MS;
    return this.due === "some" ? OVERDUE_MS : LATE_QUIET_MS;
  }
}
