// One worker's side of the outbox's pause: it counts failures, keeps prompts back, and lets one probe through at a
// time. The rules are in core/pause.ts. While there is no pause, a turn costs the store nothing here.
import { roughly } from "../core/duration.js";
import type { Outcome } from "../core/failure-kinds.js";
import { HEARTBEAT_MS } from "../core/limits.js";
import {
  afterFailure,
  dueAt,
  type Failed,
  isToBlame,
  type Pause,
  prefersUntried,
  type Strike,
  shouldPause,
  triedEnough,
  WIDENING_MS,
  widthAfter,
  withProber,
  withStrike,
} from "../core/pause.js";
import { changePause, readPause, type WorkerContext } from "./stored-records.js";
import type { RunControl } from "./supervisor.js";

/** A probe that is at work after this long has a model behind it, and the others need not wait for its end. */
const PROBE_AT_WORK_MS = 30_000;

export class PauseGate {
  pause: Pause | null = null;
  /** A prompt was kept back, and no other will get through before this time. */
  closedUntil: number | null = null;
  private streak: readonly Strike[] = [];
  /** The conversations that have failed, and when they first did. A turn that begins later and works clears them. */
  private readonly failing = new Map<string, number>();
  /** For each conversation that has yet to succeed, in how many earlier streaks it failed. */
  private readonly endedStreaks = new Map<string, number>();
  private probe: { readonly conversationId: string; callOff?: () => void } | null = null;
  private lastProbed: string | null = null;
  /** Monotonic, as is `comeback.at`. */
  private waitingSince: number | null = null;
  private comeback: { readonly at: number; workedTurns: number } | null = null;
  private queue: Promise<void> = Promise.resolve();
  private unsavedChanges = 0;

  constructor(
    private readonly context: WorkerContext,
    private readonly run: RunControl,
    private readonly wake: () => void,
  ) {}

  get isProbing(): boolean {
    return this.probe !== null;
  }

  /** The conversations that go after the others while there is no pause. */
  get comeLast(): string[] {
    return triedEnough(this.streak);
  }

  /** The claims to try for a probe, before any conversation will do. */
  get probeChoice(): { readonly among?: string[]; readonly except?: string[] } {
    const failing = [...this.failing.keys()];
    if (this.pause !== null && prefersUntried(this.pause)) return { except: failing };
    return { among: failing.filter((id) => id !== this.lastProbed) };
  }

  /** How many conversations may be worked on at once, and when that will be more. */
  get width(): { readonly most: number; readonly growsAt: number | null } {
    const { clock, policy } = this.context;
    const { comeback } = this;
    const most = comeback && widthAfter(comeback.workedTurns, clock.monotonic() - comeback.at);
    if (most !== null && most < policy.concurrency) return { most, growsAt: clock.now() + WIDENING_MS };
    this.comeback = null;
    return { most: policy.concurrency, growsAt: null };
  }

  /** Another worker or a user may have changed the pause. */
  refresh(): Promise<void> {
    return this.inOrder(async () => {
      const stored = await readPause(this.context.store);
      if (this.unsavedChanges === 0) this.adopt(stored);
    });
  }

  /** Does the work of sending a prompt, unless the agent is paused and the prompt cannot be the probe. */
  async pass(conversationId: string, send: () => Promise<void>): Promise<void> {
    if (this.pause === null) return send();
    if (this.probe !== null) return;
    const probe = { conversationId };
    this.probe = probe;
    if (!(await this.takeProbe())) {
      this.probe = null;
      return this.pause === null ? send() : this.keepBack(this.pause);
    }
    this.lastProbed = conversationId;
    try {
      await send();
    } finally {
      // It was not sent, or its end told us nothing.
      if (this.probe === probe) await this.endProbe((pause) => pause);
    }
  }

  /** The last word before an attempt, since a pause may have begun while its session was set up. */
  allows(conversationId: string): boolean {
    return this.pause === null || this.probe?.conversationId === conversationId;
  }

  began(conversationId: string, isAtWork: () => boolean): void {
    const { probe } = this;
    if (probe?.conversationId !== conversationId) return;
    probe.callOff = this.context.clock.after(PROBE_AT_WORK_MS, () => {
      if (isAtWork()) this.worked(conversationId, this.context.clock.now());
      else this.began(conversationId, isAtWork);
    });
  }

  ended(conversationId: string, since: number, outcome: Outcome): void {
    if (outcome.type === "worked") this.worked(conversationId, since);
    else if (outcome.type === "failed" && outcome.kind !== "login")
      this.failed(conversationId, since, outcome);
    else if (this.probe?.conversationId === conversationId) this.probe.callOff?.();
  }

  /** Whether the conversation's last failure was part of an outage. */
  excuses(conversationId: string): boolean {
    return this.pause !== null && this.failing.has(conversationId);
  }

  /** Its prompt will not go again by itself, so there is nothing to remember about it. */
  forget(conversationId: string): void {
    this.failing.delete(conversationId);
    this.endedStreaks.delete(conversationId);
  }

  /** Resolves once the store has all that we have decided. */
  saved(): Promise<void> {
    return this.queue;
  }

  private worked(conversationId: string, since: number): void {
    if (this.comeback !== null) this.comeback.workedTurns++;
    if (this.probe?.conversationId === conversationId) void this.endProbe(() => null);
    if (this.pause !== null || this.streak.length + this.failing.size === 0) return;
    for (const [id, failedAt] of this.failing) {
      // A turn from before the failure may have got in just ahead of an outage, so it puts the blame on nobody.
      if (since < failedAt) continue;
      this.endedStreaks.set(id, (this.endedStreaks.get(id) ?? 0) + 1);
      this.failing.delete(id);
    }
    this.streak = [];
  }

  private failed(conversationId: string, since: number, failed: Failed): void {
    const wasProbe = this.probe?.conversationId === conversationId;
    const isOwnFault = isToBlame(this.endedStreaks.get(conversationId) ?? 0, failed);
    if (isOwnFault && this.pause === null) return;
    const now = this.context.clock.now();
    if (!this.failing.has(conversationId)) this.failing.set(conversationId, now);
    this.streak = withStrike(this.streak, { conversationId, since, at: now, kind: failed.kind });
    if (this.pause === null && !shouldPause(this.streak, failed)) return;
    const decide = (pause: Pause | null): Pause => afterFailure(pause, failed, wasProbe, now);
    void (wasProbe ? this.endProbe(decide) : this.change(decide));
  }

  private async takeProbe(): Promise<boolean> {
    const { store, clock } = this.context;
    const { id, fail } = this.run;
    const prober = this.pause?.prober ?? null;
    const workers = prober === null ? [] : await store.workers().catch(fail);
    const gone = workers?.every((worker) => worker.id !== prober) ? prober : null;
    const take = (pause: Pause | null): Pause | null => pause && withProber(pause, id, gone, clock.now());
    if (take(this.pause) !== this.pause) await this.change(take);
    return this.pause?.prober === id;
  }

  private endProbe(decide: (pause: Pause | null) => Pause | null): Promise<void> {
    const { id } = this.run;
    this.probe?.callOff?.();
    this.probe = null;
    if (this.pause?.prober !== id) return Promise.resolve();
    return this.change((pause) => decide(pause?.prober === id ? { ...pause, prober: null } : pause));
  }

  private keepBack(pause: Pause): void {
    const { clock, policy } = this.context;
    const now = clock.now();
    // We hear when another worker's probe ends, but not when that worker dies.
    const waitMs = pause.prober === null ? Math.max(0, dueAt(pause, now) - now) : HEARTBEAT_MS;
    this.closedUntil = now + waitMs;
    this.waitingSince ??= clock.monotonic();
    if (clock.monotonic() + waitMs - this.waitingSince <= policy.maxPauseMs) return;
    const until = new Date(this.closedUntil).toISOString();
    const detail = `the agent is paused until ${until}, past the limit of --max-pause: ${pause.failure.detail}`;
    this.run.halt({ cause: pause.failure.cause, detail });
  }

  /** Takes effect here at once. The store then decides again, on what all the workers have said. */
  private change(decide: (pause: Pause | null) => Pause | null): Promise<void> {
    this.adopt(decide(this.pause));
    this.unsavedChanges++;
    return this.inOrder(async () => {
      const stored = await changePause(this.context.store, decide);
      if (--this.unsavedChanges === 0) this.adopt(stored);
    });
  }

  private inOrder(work: () => Promise<void>): Promise<void> {
    this.queue = this.queue.then(work).catch(this.run.fail);
    return this.queue;
  }

  private adopt(pause: Pause | null): void {
    const { clock, warn, onPause } = this.context;
    const before = this.pause;
    if (JSON.stringify(pause) === JSON.stringify(before)) return;
    this.pause = pause;
    if (pause === null) {
      this.comeback = { at: clock.monotonic(), workedTurns: 0 };
      this.waitingSince = null;
      this.streak = [];
      warn("the agent works again, and the pause is over");
    } else if (pause.nextTryAt > clock.now() && pause.failedProbes !== before?.failedProbes) {
      const wait = roughly(pause.nextTryAt - clock.now());
      warn(`the agent is paused, and the next try is in ${wait}: ${pause.failure.detail}`);
    }
    onPause?.(pause);
    this.wake();
  }
}
