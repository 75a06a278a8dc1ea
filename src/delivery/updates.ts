// Following a prompt from any process: its transcript as that grows, and each change of its state.
import type { Clock } from "../base/clock.js";
import { AcpRetryError } from "../core/errors.js";
import { PAGE_SIZE, POLL_MS } from "../core/limits.js";
import { type PromptRecord, type PromptView, recordOf } from "../core/record.js";
import { lastWords, type TranscriptEntry } from "../core/transcript.js";
import { firstView, storedPrompts, transcriptRows } from "../store/reads.js";
import { unknownKey } from "../store/rules.js";
import type { Store, StoredPrompt } from "../store/store.js";

/** Give `cursor` as `after` to go on behind this update, in this process or in another. */
export type Update = (TranscriptEntry | { readonly type: "state"; readonly record: PromptRecord }) & {
  readonly cursor: string;
};

export interface WatchOptions {
  /** The cursor of the last update that you have. Without it, the watch starts at the prompt's beginning. */
  readonly after?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** The number of the last row of the transcript, and a plus once the last words have been given too. */
const CURSOR = /^(\d{1,15})(\+?)$/;

interface Sleeper {
  readonly key: string;
  readonly version: number;
  readonly wake: () => void;
}

export interface UpdateSource {
  readonly store: Store;
  readonly clock: Clock;
  isSettled(view: PromptView): boolean;
  /** Keeps the store open for a read. Throws once it is closed. */
  serve<T>(request: () => Promise<T>): Promise<T>;
}

/** All the watches of one process share one look at the store, and read more only when their prompt has changed. */
export class Updates {
  private readonly sleepers = new Set<Sleeper>();
  private callOffPoll: (() => void) | null = null;

  constructor(private readonly source: UpdateSource) {}

  /** Ends with the state in which the prompt has settled. */
  async *of(key: string, { after = "0", signal }: WatchOptions): AsyncGenerator<Update> {
    const { store, serve, isSettled } = this.source;
    const [, digits, plus] = CURSOR.exec(after) ?? [];
    if (digits === undefined)
      throw new AcpRetryError("bad-input", "the option after: expected the cursor of an update");
    let [number, hasLastWords] = [Number(digits), plus === "+"];
    const cursor = (): string => `${number}${hasLastWords ? "+" : ""}`;
    for (let told = ""; ; ) {
      signal?.throwIfAborted();
      // The state is read first, so that all the rows of a settled prompt are there when we read them.
      const [stored] = await serve(() => store.list({ keys: [key] }, 1));
      if (stored === undefined) throw unknownKey(key);
      const standing = standingOf(stored.view, isSettled);
      const view = standing === told ? null : await serve(() => firstView(store, { keys: [key] }));
      const { position } = stored.view.prompt;
      const read: Store["transcript"] = (...query) => serve(() => store.transcript(...query));
      for await (const row of transcriptRows({ transcript: read }, position, number)) {
        number = row.number;
        yield { ...row.entry, cursor: cursor() };
      }
      if (view !== null) {
        const isLast = isSettled(view);
        for (const words of isLast && !hasLastWords ? lastWords(view.prompt, view.text) : []) {
          hasLastWords = view.prompt.state === "completed";
          yield { ...words, cursor: cursor() };
        }
        yield { type: "state", record: recordOf(view), cursor: cursor() };
        if (isLast) return;
        told = standingOf(view, isSettled);
      }
      await this.changed(key, stored.version, signal);
    }
  }

  private changed(key: string, version: number, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        signal?.removeEventListener("abort", wake);
        this.sleepers.delete(sleeper);
        if (this.sleepers.size === 0) this.stopPolling();
        resolve();
      };
      const sleeper = { key, version, wake };
      this.sleepers.add(sleeper);
      signal?.addEventListener("abort", wake);
      if (signal?.aborted) wake();
      else this.pollSoon();
    });
  }

  private pollSoon(): void {
    this.callOffPoll ??= this.source.clock.after(POLL_MS, async () => {
      this.callOffPoll = null;
      // If the store cannot be read, each watch finds that out for itself.
      await this.source.serve(() => this.poll()).catch(() => this.wakeAll());
      if (this.sleepers.size > 0) this.pollSoon();
    });
  }

  private stopPolling(): void {
    this.callOffPoll?.();
    this.callOffPoll = null;
  }

  private async poll(): Promise<void> {
    const { store, isSettled } = this.source;
    const sleepers = [...this.sleepers];
    const keys = [...new Set(sleepers.map(({ key }) => key))];
    const found = new Map<string, StoredPrompt>();
    for (let at = 0; at < keys.length; at += PAGE_SIZE)
      for await (const stored of storedPrompts(store, { keys: keys.slice(at, at + PAGE_SIZE) }))
        found.set(stored.view.prompt.key, stored);
    for (const { key, version, wake } of sleepers) {
      const stored = found.get(key);
      if (stored?.version !== version || isSettled(stored.view)) wake();
    }
  }

  wakeAll(): void {
    for (const { wake } of this.sleepers) wake();
  }
}

/** What makes a new `state` update when it changes. */
function standingOf(view: PromptView, isSettled: (view: PromptView) => boolean): string {
  return `${view.prompt.state} ${view.prompt.attempts.length} ${isSettled(view)}`;
}
