import type { InboxMemory } from "../api/memory/inbox-memory.js";
import { wireOutbox } from "../api/wiring.js";
import { type PromptRecord, type PromptView, recordOf } from "../core/record.js";
import { type Cost, type Usage, withCost, withUsage } from "../core/spending.js";
import { phaseOf, type State, statesIn } from "../core/states.js";
import type { Arrival, Outbox } from "../delivery/outbox.js";
import type { Served } from "../ui/listen.js";
import { ApprovalPrompter } from "./approvals.js";
import { describeGroups } from "./attention.js";
import { EXIT, exitCodeOf, worstOf } from "./exit-codes.js";
import { explainObstacle, explainPause } from "./explain.js";
import type { DeliveryFlags } from "./flags.js";
import { optionsFrom } from "./outbox-from-flags.js";
import { openPage, type PageFlags } from "./page.js";
import { Progress } from "./progress.js";
import { describeCounts, describeSpending, printResult } from "./results.js";
import { printSheet } from "./sheet.js";
import { onStopSignals } from "./signals.js";
import { colorsFor, count, log, logError } from "./terminal.js";

export interface Input {
  /** Stored before anything is sent, so that a corrected prompt cannot go out in its old form. */
  readonly first?: Iterable<Arrival>;
  /** Also follow every prompt that is open. They are listed before delivery begins, or some could end unseen. */
  readonly followsOpen?: boolean;
  /** Of the file that `first` came from. */
  readonly memory?: InboxMemory | undefined;
  /** Then stdin is not there for answers. */
  readonly readsStdin?: boolean;
  /** Runs once delivery has begun. It follows the keys to print, and may store more prompts. */
  readonly feed?: (batch: Batch) => void | Promise<void>;
}

/** The keys of one `run` or `send`: it prints each as it settles, and ends with what needs a person. */
export class Batch {
  private readonly keys = new Set<string>();
  /** The keys whose printed state may yet change, each with the gist of what was printed. */
  private readonly open = new Map<string, string>();
  private readonly counts: Partial<Record<State, number>> = {};
  private costs: readonly Cost[] = [];
  private usage: Usage | null = null;
  private printed = 0;
  private onAllPrinted: () => void = () => {};
  /** Set while only the web page keeps the run going. Ctrl-C is then its normal end. */
  private onStop: (() => void) | null = null;
  private readonly codes = new Set<number>();
  private readonly stopper = new AbortController();
  private readonly hurrier = new AbortController();

  private constructor(
    readonly outbox: Outbox,
    private readonly flags: DeliveryFlags & PageFlags,
    private readonly progress: Progress,
  ) {}

  /** Delivers, and sets the exit code when all is over. */
  static async run(
    flags: DeliveryFlags & PageFlags,
    target: readonly string[],
    { first, followsOpen, memory, readsStdin, feed }: Input,
  ): Promise<void> {
    const progress = new Progress(flags.format !== "quiet");
    const onChange =
      progress.isLive || flags.watch ? (record: PromptRecord): void => batch.changed(record) : undefined;
    const outbox = await wireOutbox(
      { ...(await optionsFrom(flags, target)), onChange },
      {
        onPause: (pause) => progress.paused(pause),
        onAsking: () => prompter.look(),
        inbox: memory,
        keepsTrying: flags.watch === true,
      },
    );
    const canAsk = process.stdin.isTTY && process.stderr.isTTY && !readsStdin;
    const prompter: ApprovalPrompter = new ApprovalPrompter(outbox, flags.db, progress, canAsk === true);
    const batch: Batch = new Batch(outbox, flags, progress);
    const unwatch = onStopSignals((how) => batch.interrupt(how));
    let page: Served | undefined;
    try {
      page = flags.ui ? await openPage(outbox, flags) : undefined;
      if (page) log(`The web page is at ${page.url}`);
      const open = followsOpen ? await openKeys(outbox) : [];
      await outbox.start(first);
      memory?.stored();
      void outbox.over.then(() => batch.stopper.abort());
      progress.start();
      prompter.look();
      if (open.length > 0) batch.follow(open);
      await feed?.(batch);
      await batch.tellOfWait();
      await (flags.watch ? batch.stay() : batch.finish());
      process.exitCode = worstOf(batch.codes);
    } finally {
      prompter.stop();
      await page?.close();
      await outbox.close();
      progress.stop();
      unwatch();
    }
  }

  /** Aborts when no more will be delivered. */
  get stopping(): AbortSignal {
    return this.stopper.signal;
  }

  /** Aborts at the second Ctrl-C. */
  get hurry(): AbortSignal {
    return this.hurrier.signal;
  }

  get isInterrupted(): boolean {
    return this.codes.has(EXIT.interrupted);
  }

  follow(keys: readonly string[]): void {
    // A run that stays up prints what it delivers, whoever sent it, and remembers no key.
    if (this.flags.watch) return;
    const fresh = keys.filter((key) => !this.keys.has(key) && this.keys.add(key));
    this.progress.counted(this.keys.size, this.printed);
    this.outbox.watch(fresh, {
      settle: (view) => {
        const record = recordOf(view);
        printResult(record, this.flags.format);
        if (exitCodeOf(view) === EXIT.ok) this.tally(record);
        else this.open.set(record.key, gistOf(record));
        this.onePrinted();
      },
      // The store has failed, which `finish` reports once and not for each key.
      fail: () => {
        this.codes.add(EXIT.failed);
        this.onePrinted();
      },
    });
  }

  /** A bad line in a stream. The rest goes on. */
  refuse(message: string): void {
    logError(message);
    this.codes.add(EXIT.usage);
  }

  private changed(record: PromptRecord): void {
    this.progress.changed(record);
    const phase = phaseOf(record.state);
    if (!this.flags.watch || (phase !== "final" && phase !== "held")) return;
    printResult(record, this.flags.format);
    // A held prompt may come by again, and is counted when it is final.
    if (phase === "final") this.tally(record);
    this.progress.counted(++this.printed, this.printed);
  }

  private tally({ state, cost, usage }: PromptRecord): void {
    this.counts[state] = (this.counts[state] ?? 0) + 1;
    this.costs = withCost(this.costs, cost);
    this.usage = withUsage(this.usage, usage);
  }

  private onePrinted(): void {
    this.progress.counted(this.keys.size, ++this.printed);
    if (this.printed === this.keys.size) this.onAllPrinted();
  }

  private interrupt(how: "gently" | "now"): void {
    if (this.onStop === null) this.codes.add(EXIT.interrupted);
    this.onStop?.();
    this.stopper.abort();
    if (how === "now") this.hurrier.abort();
    else log("Stopping when the running turns have ended. Press Ctrl-C again to stop now, and hold them.");
    void this.outbox.leave(how);
  }

  /** A run that waits for hours in silence looks as if it hung. */
  private async tellOfWait(): Promise<void> {
    let [waiting, last] = [0, 0];
    for await (const { prompt } of this.outbox.list(["queued"], { texts: false, only: "scheduled" })) {
      if (prompt.runAt <= Date.now() || !this.keys.has(prompt.key)) continue;
      waiting++;
      last = Math.max(last, prompt.runAt);
    }
    if (waiting > 0 && this.flags.format !== "quiet")
      log(
        `This run stays until ${new Date(last).toISOString()}, for ${count(waiting, "prompt")} with a runAt.`,
      );
  }

  /** `--watch`. A signal is its normal end, unless a second one cuts the running turns short. */
  private async stay(): Promise<void> {
    const { outbox, flags } = this;
    if (flags.format !== "quiet") log("Delivering what any process sends, until SIGTERM or Ctrl-C.");
    await outbox.over;
    const end = outbox.stopped;
    await outbox.leave("gently");
    this.progress.stop();
    if (end?.type === "failed") throw end.error;
    if (!this.isInterrupted) {
      this.codes.add(EXIT.failed);
      if (end?.type === "halted") log(explainObstacle("The run ended early", end.failure));
    }
    if (!this.hurry.aborted) this.codes.delete(EXIT.interrupted);
    this.logTotals("No prompt was finished");
  }

  private logTotals(ifNone: string): void {
    if (this.flags.format === "quiet") return;
    const spending = describeSpending(this.costs, this.usage);
    const totals = `${describeCounts(this.counts) || ifNone}.${spending && ` In all: ${spending}.`}`;
    log(`\n${totals}`, colorsFor(process.stderr).bold);
  }

  private async finish(): Promise<void> {
    const { outbox } = this;
    await new Promise<void>((resolve) => {
      this.onAllPrinted = resolve;
      if (this.printed === this.keys.size) resolve();
    });
    await outbox.idle();
    if (this.flags.ui) await this.stayForPage();
    await outbox.leave("gently");
    this.progress.stop();
    if (outbox.stopped?.type === "failed") throw outbox.stopped.error;
    if (this.flags.format === "csv") await printSheet(() => this.records());
    await this.sumUp();
  }

  /** The worker stays too, and delivers what a person queues again. */
  private async stayForPage(): Promise<void> {
    const { outbox, flags } = this;
    if (this.isInterrupted || outbox.stopped?.type === "failed") return;
    this.progress.stop();
    const stopped = new Promise<void>((resolve) => {
      this.onStop = resolve;
    });
    if (flags.format !== "quiet")
      log("Nothing more can go by itself. The web page stays until you press Ctrl-C.");
    await stopped;
    await outbox.leave("gently");
    // The last line about a key must tell how it ended.
    for await (const view of this.readOpen(() => {})) {
      const record = recordOf(view);
      if (gistOf(record) !== this.open.get(record.key)) printResult(record, flags.format);
    }
  }

  /** In the inbox's order, so that a sheet of results lines up with it. */
  private async *records(): AsyncGenerator<PromptRecord> {
    for (const key of this.keys) yield recordOf(await this.outbox.read(key));
  }

  private async *readOpen(each: (view: PromptView) => void): AsyncGenerator<PromptView> {
    for (const key of this.keys) {
      if (!this.open.has(key)) continue;
      const view = await this.outbox.read(key);
      each(view);
      yield view;
    }
  }

  /** From the store and not from what was printed: someone may have resolved a prompt since. */
  private async sumUp(): Promise<void> {
    const { outbox, flags, counts } = this;
    let haltIsTold = false;
    const paragraphs = await describeGroups(
      outbox,
      this.readOpen((view) => {
        this.tally(recordOf(view));
        haltIsTold ||= view.halt !== null && view.heldKey === null && view.conversation.pauseReason === null;
        this.codes.add(exitCodeOf(view));
      }),
      flags.db,
      null,
    );
    const end = outbox.stopped;
    if (end?.type === "halted" && !haltIsTold)
      paragraphs.push(explainObstacle("The run ended early", end.failure));
    const pause = counts.queued ? await outbox.pause() : null;
    if (pause !== null) paragraphs.push(explainPause(pause, flags.db));
    if ((this.isInterrupted || outbox.isOverBudget) && counts.queued)
      paragraphs.push("Nothing is lost. Run again to go on.");
    this.logTotals("No prompts were given");
    for (const paragraph of paragraphs) log(`\n${paragraph}`);
  }
}

async function openKeys(outbox: Outbox): Promise<string[]> {
  const keys: string[] = [];
  const states = statesIn("waiting", "in-flight", "held");
  for await (const { prompt } of outbox.list(states, { texts: false })) keys.push(prompt.key);
  return keys;
}

function gistOf({ state, attempts, cause, blockedBy }: PromptRecord): string {
  return `${state} ${attempts} ${cause} ${blockedBy}`;
}
