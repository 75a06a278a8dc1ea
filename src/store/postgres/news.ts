// Tells other processes what has happened, by LISTEN and NOTIFY. A notification costs each listener a transaction,
// so a turn sends none by itself, and results go out in bunches, to those alone who wait for one.
import type { Clock } from "../../base/clock.js";
import { POLL_MS } from "../../core/limits.js";
import type { News } from "../store.js";
import type { Database } from "./database.js";
import { digest, type Sql } from "./sql.js";

/** For where LISTEN hears nothing, as behind a pooler in transaction mode. */
const FALLBACK_MS = 5_000;
/** A caller who waits for one result after another keeps its connection. */
const LINGER_MS = 500;

export class NewsLine {
  private readonly watchers = new Set<{ readonly news: News; readonly hear: () => void }>();
  private readonly sender: string;
  private readonly resultsChannel: string;
  private listening: { readonly stop: () => void; readonly toResults: boolean } | null = null;
  private callOffTimer: (() => void) | null = null;
  private callOffResults: (() => void) | null = null;
  private toldResultsAt = Number.NEGATIVE_INFINITY;
  /** As last counted. */
  workers = 1;

  constructor(
    private readonly db: Database,
    private readonly clock: Clock,
  ) {
    this.sender = clock.uniqueId();
    this.resultsChannel = `results ${digest(db.channel)}`;
  }

  /** Inside a write. It goes out with the commit. */
  async tell(sql: Sql, ...news: News[]): Promise<void> {
    const payloads = news.map((each) => `${each} ${this.sender}`);
    const channels = news.map((each) => (each === "results" ? this.resultsChannel : this.db.channel));
    await sql("SELECT pg_notify(c, p) FROM unnest($1::text[], $2::text[]) n (c, p)", channels, payloads);
  }

  /**
   * After a commit that has brought a prompt to rest. Each worker may be both a teller and a listener, so the least
   * time between two of its notifications grows with the square of their number, and the total cost stays level.
   */
  tellResultsSoon(): void {
    const wait = Math.max(0, this.toldResultsAt + POLL_MS * this.workers ** 2 - this.clock.monotonic());
    // The waiters' own poll would come first.
    if (wait > FALLBACK_MS) return;
    this.callOffResults ??= this.clock.after(wait, () => void this.tellResults());
  }

  private async tellResults(): Promise<void> {
    this.callOffResults?.();
    this.callOffResults = null;
    this.toldResultsAt = this.clock.monotonic();
    // If this is lost, the fallback makes up for it.
    await this.tell(this.db.read, "results").catch(() => {});
  }

  watch(news: News, hear: () => void): () => void {
    const watcher = { news, hear };
    const wasEmpty = this.watchers.size === 0;
    this.watchers.add(watcher);
    if (this.listening === null || (news === "results" && !this.listening.toResults))
      this.listen(news === "results");
    if (wasEmpty) this.setTimer();
    return () => {
      if (this.watchers.delete(watcher) && this.watchers.size === 0) this.setTimer();
    };
  }

  private listen(toResults: boolean): void {
    this.listening?.stop();
    const stop = this.db.listen(
      (payload) => {
        const [news, sender] = payload?.split(" ") ?? [];
        if (sender !== this.sender) this.announce(news as News | undefined);
      },
      toResults ? [this.resultsChannel] : [],
    );
    this.listening = { stop, toResults };
  }

  /** To this process's watchers. With no news named, to all of them. */
  announce(news?: News): void {
    for (const watcher of this.watchers) if ((news ?? watcher.news) === watcher.news) watcher.hear();
  }

  private setTimer(): void {
    this.callOffTimer?.();
    this.callOffTimer =
      this.watchers.size === 0
        ? this.clock.after(LINGER_MS, () => this.stopListening())
        : this.clock.after(FALLBACK_MS, () => {
            this.setTimer();
            this.announce();
          });
  }

  private stopListening(): void {
    this.listening?.stop();
    this.listening = null;
  }

  async close(): Promise<void> {
    this.watchers.clear();
    this.callOffTimer?.();
    this.stopListening();
    if (this.callOffResults !== null) await this.tellResults();
  }
}
