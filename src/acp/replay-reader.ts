import type { Clock } from "../base/clock.js";
import { AgentFault, type Replay, type ReplayNeed } from "../core/agent-client.js";
import { seconds } from "../core/duration.js";
import { type Chunk, squeeze } from "../core/replay.js";
import { textOf, type Update } from "./schemas.js";
import { roleOf } from "./updates.js";

/** v1 has no mark for the end of a replay, so it is over when it has gone quiet. */
const QUIET_MS = 250;
/** For an agent that replays after its response, against the spec: it has shown that it takes its time. */
export const LATE_QUIET_MS = 1_500;
/** For history that is due and has not begun. The alternative is to call the session lost. */
const OVERDUE_MS = 5_000;
/** For a replay that has begun late and still lacks the last answer, which we know to be in the history. */
const SLOW_REPLAY_MS = 10_000;
/** Enough of an answer's end to know it by. */
const TAIL_LENGTH = 40;
/** Timers fire before reads. If this process was held up, what arrived meanwhile must be read before the quiet counts. */
const LAST_LOOK_MS = 50;

/** Gathers what an agent replays during one load, and tells when it is over. */
export class ReplayReader {
  readonly replay: Promise<Replay>;
  private readonly chunks: Chunk[] = [];
  private answeredAt: number | null = null;
  private late = false;
  /** The end of the last answer, until the replay has shown it. */
  private tail: string;
  private lastWords = "";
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
    private readonly need: Pick<ReplayNeed, "wanted" | "answers"> = { wanted: false },
  ) {
    this.tail = squeeze((need.answers?.at(-1) ?? "").slice(-1_000)).slice(-TAIL_LENGTH);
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
    this.lastWords = this.lastWords.slice(-TAIL_LENGTH) + (role === "agent" ? squeeze(text) : "");
    if (this.lastWords.includes(this.tail)) this.tail = "";
    this.late ||= this.answeredAt !== null;
    this.wait();
  }

  /** `attached`: a ledger answered for a session that is open, and no replay is coming. */
  answered(attached: boolean): void {
    this.answeredAt = this.clock.monotonic();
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
    } else if (this.clock.monotonic() - this.answeredAt > Math.max(this.idleMs, 2 * OVERDUE_MS)) {
      timeOut("its replay never ended");
    } else {
      this.callOff = this.clock.after(this.quietMs() - LAST_LOOK_MS, () => {
        this.callOff = this.clock.after(LAST_LOOK_MS, () => this.end());
      });
    }
  }

  private quietMs(): number {
    if (this.late) return this.tail === "" ? LATE_QUIET_MS : SLOW_REPLAY_MS;
    if (this.due === "none") return QUIET_MS;
    if (this.chunks.length > 0) return this.need.wanted || this.tail !== "" ? LATE_QUIET_MS : QUIET_MS;
    return this.due === "some" ? OVERDUE_MS : LATE_QUIET_MS;
  }
}

/** Knows history that arrives after we have stopped waiting for it, so that it is not taken for the next answer. */
export class LateReplay {
  /** The session's known answers that its replay has not shown, without white space. */
  private owed: string;
  private ownPrompt = "";
  private isReplaying = false;

  constructor(answers: readonly string[], replayed: readonly Chunk[]) {
    const shown = squeeze(replayed.map(({ role, text }) => (role === "agent" ? text : "")).join(""));
    this.owed = answers
      .map(squeeze)
      .filter((answer) => !shown.includes(answer))
      .join("");
  }

  get isDue(): boolean {
    return this.owed !== "";
  }

  prompted(text: string): void {
    this.ownPrompt = squeeze(text);
  }

  /** A live turn has no user's message but its own. After any other, a known answer is history, once. */
  claims({ sessionUpdate: type, content }: Update): boolean {
    if (!this.isDue || !type.includes("_message")) return false;
    const words = squeeze(textOf(content));
    if (roleOf(type) === "user") {
      const isForeign = !this.ownPrompt.includes(words);
      this.isReplaying ||= isForeign;
      return isForeign;
    }
    if (!this.isReplaying || words === "" || !this.owed.includes(words)) return false;
    this.owed = this.owed.replace(words, "");
    return true;
  }
}
