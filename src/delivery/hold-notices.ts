// Tells the user's `onHeld` of each hold and of each call that waits for a person, at least once. A prompt is marked only after the handler has returned, so
// a crash in between leaves it unmarked, and the next look through the held prompts finds it.
import { type Clock, within } from "../base/clock.js";
import { announce, waits } from "../core/approvals.js";
import { begin, withPrompt } from "../core/change.js";
import { seconds } from "../core/duration.js";
import { messageOf } from "../core/errors.js";
import { toolCallsIn } from "../core/journal.js";
import { VERIFY_MS } from "../core/limits.js";
import type { Prompt } from "../core/model.js";
import { type Account, accountOf, type PromptView } from "../core/record.js";
import { phaseOf, statesIn } from "../core/states.js";
import { firstView, storedPrompts } from "../store/reads.js";
import type { Store } from "../store/store.js";

/** How often we look for holds whose handler failed, or whose worker died before it had told of them. */
const LOOK_MS = 60_000;

export type OnHeld = (account: Account, context: { readonly signal: AbortSignal }) => unknown;

export class HoldNotices {
  /** The keys to tell of, one at a time. */
  private readonly due = new Set<string>();
  private telling: Promise<void> = Promise.resolve();
  private callOffLook: () => void = () => {};
  private isEnding = false;
  private readonly hurry = new AbortController();

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly onHeld: OnHeld,
    private readonly warn: (message: string) => void,
  ) {}

  /** Looks now, and from time to time. */
  start(): void {
    this.inTurn(async () => {
      if (!this.isEnding) this.callOffLook = this.clock.after(LOOK_MS, () => this.start());
      for await (const { view } of storedPrompts(this.store, { states: statesIn("held") })) this.offer(view);
      for await (const { view } of storedPrompts(this.store, { only: "asking" })) this.offer(view);
    });
  }

  offer(view: PromptView): void {
    const { key } = view.prompt;
    if (!isUntold(view) || this.due.has(key)) return;
    this.due.add(key);
    this.inTurn(() => this.tell(key));
  }

  /** Resolves when all that is due has had its try. */
  async end(): Promise<void> {
    this.isEnding = true;
    this.callOffLook();
    for (let last: unknown; last !== this.telling; await last) last = this.telling;
  }

  /** Leaves the rest to the next run. */
  abort(): void {
    this.hurry.abort();
  }

  private inTurn(work: () => Promise<void>): void {
    this.telling = this.telling
      .then(() => (this.hurry.signal.aborted ? undefined : work()))
      .catch((error) => this.warn(`the option onHeld failed, and is tried again later: ${messageOf(error)}`));
  }

  private async tell(key: string): Promise<void> {
    const { store } = this;
    this.due.delete(key);
    const view = await firstView(store, { keys: [key] });
    if (view === null || !isUntold(view)) return;
    const { position } = view.prompt;
    const account = accountOf(
      view,
      await store.content(position),
      toolCallsIn(await store.timeline(position)),
    );
    const ender = new AbortController();
    const told = (async () => void (await this.onHeld(account, { signal: ender.signal })))().then(() => true);
    const isTold = await within(this.clock, VERIFY_MS, told, this.hurry.signal).finally(() => ender.abort());
    if (isTold) {
      const told = isUntoldHold(view) ? { announced: holdOf(view.prompt) } : {};
      await store.change(key, (current) => announce(withPrompt(begin(current), told), view.prompt));
    } else if (!this.hurry.signal.aborted) {
      // A handler that hangs would otherwise keep a run from ending, for a minute a hold.
      if (this.isEnding) this.abort();
      throw new Error(`it took over ${seconds(VERIFY_MS)} for ${key}`);
    }
  }
}

/** Tells one hold of a prompt from the next, which comes after another attempt or another `resolve`. */
function holdOf({ attempts, forgiven }: Prompt): string {
  const repeats = attempts.at(-1)?.repeatedOrders;
  return `${attempts.length}/${forgiven}${repeats ? `/${repeats}` : ""}`;
}

function isUntold(view: PromptView): boolean {
  return isUntoldHold(view) || view.prompt.approvals?.some((each) => waits(each) && !each.announced) === true;
}

/** Until its conversation is paused, a prompt is only passing through a held state, and recovery may settle it. */
function isUntoldHold({ prompt, conversation }: PromptView): boolean {
  return (
    phaseOf(prompt.state) === "held" && conversation.pausedBy !== null && prompt.announced !== holdOf(prompt)
  );
}
