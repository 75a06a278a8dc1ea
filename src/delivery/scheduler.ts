// Hands out a worker's slots: one prompt at a time in a conversation, by priority and then the oldest first.
import { sleep, within } from "../base/clock.js";
import { folderOf } from "../core/admission.js";
import { holdIfOverdue, isOverdue } from "../core/approvals.js";
import { begin, withConversation } from "../core/change.js";
import { POLL_MS, TURNS_ASIDE } from "../core/limits.js";
import { phaseOf } from "../core/states.js";
import { CLAIMED_PROMPTS } from "../store/rules.js";
import type { Claim, Claims } from "../store/store.js";
import type { AgentPool } from "./agent-pool.js";
import { ClaimedPrompt } from "./claimed-prompt.js";
import { deliver } from "./deliver.js";
import { closeSession, idleConversation } from "./idle-sessions.js";
import { Lease, type LeaseHolder } from "./lease.js";
import type { PauseGate } from "./pause-gate.js";
import { recover } from "./recover.js";
import type { WorkerContext } from "./stored-records.js";
import type { Supervisor } from "./supervisor.js";
import { isClearedToSend } from "./verify-first.js";

/** For this long a conversation may go from one prompt to its next without asking the store what else is due. */
const CLAIM_FRESH_MS = 1_000;
/** A timer does not follow the clock when that jumps, so a long wait is taken in parts. */
const LONGEST_WAIT_MS = 60_000;

export class Scheduler {
  /** The work of each conversation that has a slot. */
  private readonly slots = new Map<string, Promise<void>>();
  /** The folder of each conversation that is being worked on, if the turns in one folder are limited. */
  private readonly folders = new Map<string, string>();
  /** The conversations whose turns wait for a person, and so take no slot. */
  private readonly aside = new Set<string>();
  /** The conversations that only wait for their last commit. The claim for their slots can share it. */
  private readonly finishing = new Set<string>();
  /** The conversations whose turns have an answer and wait for a slot. They count as busy, and so come before new work. */
  private readonly returning = new Set<string>();
  private readonly holder: LeaseHolder;
  private onIdle: (() => void)[] = [];
  private claiming: Promise<unknown> | null = null;
  /** Counts the wake-ups. A claim that is older than the last one may have missed something. */
  private news = 0;
  private ring: () => void = () => {};

  constructor(
    private readonly context: WorkerContext,
    private readonly pool: AgentPool,
    private readonly gate: PauseGate,
    /** Whether work is about to fall to this worker, so that it is not idle. */
    private readonly expectsWork: () => boolean,
  ) {
    const { id, ending, fail } = pool.run;
    this.holder = { id, fail, store: context.store, clock: context.clock, changed: context.saved };
    ending.addEventListener("abort", () => this.wake());
  }

  /** Something may have become due. */
  wake(): void {
    this.news++;
    this.gate.closedUntil = null;
    this.ring();
  }

  /** Resolves when there is nothing that this worker is doing or waiting to do, but for a prompt's `runAt`. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle.push(resolve);
      this.ring();
    });
  }

  /** Resolves when the worker is ending, though its last turns may still be going, or has spent its budget. */
  async work(): Promise<void> {
    const { clock } = this.context;
    while (!this.pool.run.ending.aborted) {
      // Only once its turns have ended, since a worker that is ending gives them a limited time.
      if (this.isOverBudget && this.slots.size === 0) return;
      // Made before we look, so that a wake-up during the look is not lost.
      let hasRung = false;
      const bell = new Promise<void>((resolve) => {
        this.ring = (): void => {
          hasRung = true;
          resolve();
        };
      });
      const filling = this.fillSlots();
      this.claiming = filling;
      const { nextDue, isScheduled } = await filling.finally(() => {
        this.claiming = null;
      });
      if ((nextDue === null || isScheduled) && this.slots.size === 0 && !hasRung && !this.expectsWork())
        for (const tell of this.onIdle.splice(0)) tell();
      if (nextDue === null) await bell;
      else await within(clock, Math.min(Math.max(1, nextDue - clock.now()), LONGEST_WAIT_MS), bell);
    }
  }

  /** Its folder stays taken, since the turn's work in it is half done. */
  standAside(id: string): void {
    if (this.aside.size < TURNS_ASIDE && !this.returning.has(id)) this.aside.add(id);
    this.ring();
  }

  /** All the answered calls of a turn wait for the same slot. */
  async comeBack(id: string, closing: AbortSignal): Promise<void> {
    const { clock, policy } = this.context;
    if (this.aside.delete(id)) this.returning.add(id);
    // A prompt that waits for a seat may be waiting for this very turn, so its slot does not count.
    const isFull = (): boolean =>
      this.claiming !== null ||
      this.busySlots - this.returning.size - this.pool.waitingForSeat >= policy.concurrency;
    while (!closing.aborted && this.returning.has(id) && isFull()) await sleep(clock, POLL_MS, closing);
    this.returning.delete(id);
  }

  async drained(): Promise<void> {
    while (this.slots.size > 0) await Promise.all(this.slots.values());
  }

  private get isOverBudget(): boolean {
    return this.context.budget?.isSpent === true;
  }

  /** Gives when more will be due, if a slot is left for it. */
  private async fillSlots(): Promise<Claims> {
    if (this.isOverBudget) return { claims: [], nextDue: null };
    // Conversations whose last set-up failed come last, so that they cannot starve the others.
    const { stumbled } = this.pool;
    if (this.gate.pause !== null) return this.claimProbe(stumbled);
    const { most, growsAt } = this.gate.width;
    const last = [...stumbled, ...this.gate.comeLast];
    if (last.length > 0) await this.claim(most, last);
    const found = await this.claim(most, []);
    return this.busySlots < most ? found : { claims: found.claims, nextDue: growsAt };
  }

  /** The slot of a turn that only waits for its agent to drain is free for new work. */
  private get busySlots(): number {
    return this.slots.size - this.pool.endedInDrain - this.aside.size - this.finishing.size;
  }

  /** In a pause, one conversation is claimed at a time. If it is kept back, we know that there is work to wait for. */
  private async claimProbe(stumbled: readonly string[]): Promise<Claims> {
    const { gate, context } = this;
    const { closedUntil, probeChoice } = gate;
    if (gate.isProbing) return { claims: [], nextDue: null };
    if (closedUntil !== null && closedUntil > context.clock.now())
      return { claims: [], nextDue: closedUntil };
    const most = Math.min(this.busySlots + 1, context.policy.concurrency);
    const preferred = await this.claim(most, [...stumbled, ...(probeChoice.except ?? [])], probeChoice.among);
    const found = preferred.claims.length > 0 ? preferred : await this.claim(most, []);
    // Recovery sends nothing new, and may take long, so the search for a probe goes on beside it.
    if (found.claims.some(({ prompts }) => prompts[0]?.prompt.state !== "queued")) this.ring();
    return found;
  }

  /** Fills up to `most` slots. */
  private async claim(
    most: number,
    passedOver: readonly string[],
    only?: readonly string[],
  ): Promise<Claims> {
    const { store, clock, policy, filter } = this.context;
    const free = most - this.busySlots;
    if (free <= 0) return { claims: [], nextDue: null };
    // Any claim may fill a folder, so with a limit on folders they are made one by one.
    const limit = policy.perCwd === undefined ? free : 1;
    const [news, askedAt] = [this.news, clock.monotonic()];
    const isFresh = (): boolean =>
      this.news === news && clock.monotonic() - askedAt < CLAIM_FRESH_MS && !this.isOverBudget;
    // A finishing conversation keeps its place in the queue, or a later prompt would overtake its next one.
    const finishing = new Map([...this.finishing].map((id) => [id, this.slots.get(id)]));
    const busy = [...this.slots.keys()].filter((id) => !finishing.has(id));
    const except = [...busy, ...passedOver, ...this.pool.waitingForDrain];
    const asked = filter?.conversations;
    const found = await store.claim({
      worker: this.holder.id,
      limit,
      except,
      among: only?.filter((id) => asked?.includes(id) ?? true) ?? asked,
      exceptFolders: this.fullFolders(),
    });
    // If that commit was refused, this claim shows a turn that is still ours. So it is claimed anew once its slot ends.
    const claims = found.claims.filter(({ conversation }) => !finishing.has(conversation.id));
    for (const claim of claims) {
      const { conversation } = claim;
      if (policy.perCwd !== undefined) this.folders.set(conversation.id, folderOf(conversation, policy.cwd));
      const work = (): Promise<void> => this.workOn(claim, isFresh);
      this.occupy(
        conversation.id,
        finishing.size === 0 ? work() : Promise.all(finishing.values()).then(work),
      );
    }
    return limit < free && claims.length > 0 && !this.pool.run.ending.aborted
      ? this.claim(most, passedOver, only)
      : { ...found, claims };
  }

  private fullFolders(): (string | null)[] {
    const { perCwd = Number.POSITIVE_INFINITY, cwd } = this.context.policy;
    const turns = new Map<string, number>();
    for (const folder of this.folders.values()) turns.set(folder, (turns.get(folder) ?? 0) + 1);
    const full = [...turns].flatMap(([folder, count]) => (count >= perCwd ? folder : []));
    return full.includes(cwd) ? [...full, null] : full;
  }

  private occupy(id: string, work: Promise<void>): void {
    const slot = work.catch(this.pool.run.fail).finally(() => {
      this.slots.delete(id);
      this.folders.delete(id);
      this.finishing.delete(id);
      this.ring();
    });
    this.slots.set(id, slot);
  }

  private async workOn(claim: Claim, isFresh: () => boolean): Promise<void> {
    const { filter, clock } = this.context;
    // The store has weighed only the first prompt, so one that is not due or matters less must be claimed anew. A
    // worker that delivers on demand lets go of the conversation after each prompt.
    const [now, least] = [clock.now(), claim.prompts[0]?.prompt.priority ?? 0];
    const end = claim.prompts.findIndex(
      ({ prompt: { runAt, dueAt, priority } }, at) =>
        at > 0 && (filter !== undefined || Math.max(runAt, dueAt) > now || priority < least),
    );
    const prompts = end < 0 ? claim.prompts : claim.prompts.slice(0, end);
    const lease = new Lease(this.holder, { ...claim, prompts }, () => this.claimAhead(claim));
    try {
      for (let view = await lease.next(); view !== null; view = isFresh() ? await lease.next() : null) {
        await this.step(new ClaimedPrompt(this.context, lease, view));
      }
    } finally {
      await lease.save();
    }
  }

  /**
   * Only where it saves a commit. A lone prompt has its session to close first, a full claim is likely to be followed
   * by more of its conversation, and with a free slot all that is due has been claimed.
   */
  private claimAhead({ conversation, prompts }: Claim): void {
    const { filter, policy } = this.context;
    if (
      conversation.name === null ||
      prompts.length >= CLAIMED_PROMPTS ||
      this.busySlots < policy.concurrency
    )
      return;
    if (filter !== undefined || this.gate.pause !== null || this.pool.stumbled.length > 0) return;
    if (this.slots.has(conversation.id)) this.finishing.add(conversation.id);
    this.ring();
  }

  private async step(claimed: ClaimedPrompt): Promise<void> {
    const { store, filter } = this.context;
    const work = (): Promise<Supervisor> =>
      this.pool
        .work(claimed, (supervisor) => advance(claimed, supervisor, this.gate))
        // A turn that had several calls waiting can end while it still stands aside.
        .finally(() => this.aside.delete(claimed.conversation.id));
    if (filter !== undefined) return filter.step(store, claimed, work);
    const { agent } = await work();
    const findIdle = (): string | null =>
      agent?.usable ? idleConversation(claimed, agent, (id) => this.slots.has(id)) : null;
    const first = findIdle();
    if (agent === null || first === null) return;
    // A claim that is on its way could be for the very conversation that we are about to let go, unless that is
    // the one in this slot.
    while (this.claiming !== null && first !== claimed.conversation.id) await this.claiming;
    const idle = findIdle();
    if (idle === null) return;
    if (idle !== claimed.conversation.id) return this.occupy(idle, closeSession(store, claimed, agent, idle));
    return closeSession(
      claimed.prompt.state === "completed" ? this.withNextClaim : store,
      claimed,
      agent,
      idle,
    );
  }

  /** Nobody can claim a lone prompt that is completed, so its release may share the next claim's commit. */
  private readonly withNextClaim = {
    release: async (worker: number, id: string): Promise<void> => {
      this.context.store.release(worker, id).catch(this.pool.run.fail);
    },
  };
}

async function advance(claimed: ClaimedPrompt, supervisor: Supervisor, gate: PauseGate): Promise<void> {
  // Only a queued prompt is ever sent. One found in flight was left by a worker that died.
  if (claimed.prompt.state !== "queued") return recover(claimed, supervisor);
  const attempts = claimed.prompt.attempts.length;
  const now = claimed.context.clock.now();
  if (isOverdue(claimed.prompt, now)) await claimed.change((current) => holdIfOverdue(current, now));
  else
    await gate.pass(claimed.conversation.id, async () => {
      if (await isClearedToSend(claimed, supervisor.run.hurry)) await deliver(claimed, supervisor);
    });
  if (claimed.prompt.state !== "queued") gate.forget(claimed.conversation.id);
  if (phaseOf(claimed.prompt.state) !== "held" || claimed.prompt.attempts.length > attempts) return;
  // Its follow-up could not be sent. That uses up no attempt, so recovery would queue it again without end.
  await claimed.change((current) =>
    phaseOf(current.prompt.state) === "held"
      ? withConversation(begin(current), { pausedBy: claimed.log.worker })
      : begin(current),
  );
}
