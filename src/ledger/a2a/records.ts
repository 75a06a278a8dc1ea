// The deduplicating handler's records, in a ledger's store: which messages were taken, and what came of each.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { Message, Task } from "@a2a-js/sdk";
import { isTask } from "../../a2a/task.js";
import { sleep, systemClock } from "../../base/clock.js";
import { type Admission, admit, type Entry, fence, type Loss, release } from "../../core/ledger.js";
import type { EntryId, LedgerStore } from "../../store/ledger-store.js";
import { Ledger } from "../ledger.js";
import { POLL_MS, REWRITE_MS } from "../limits.js";
import { type Failure, refusal } from "./handler-errors.js";

const CLOSED: Loss = { cause: "link-closed", detail: "the server was closed during the task", mayGoOn: true };
const UNRECORDED: Loss = {
  cause: "link-closed",
  detail: "the ledger lost track of the message",
  mayGoOn: true,
};

/** What is known of a message's run. A log has one when the task is named, and one when the call has ended. */
export interface Note {
  readonly result: Task | Message | null;
  /** The result is the end of the message's turn, whatever the task does later. */
  readonly final: boolean;
  /** The stamp of the status that the message answers. */
  readonly question: string | null;
  readonly failure: Failure | null;
}

/** A right to act under a key. It is held until `end` or `release`. */
export interface Hold {
  readonly id: EntryId;
  readonly log: string;
  notes: number;
}

export class Records {
  private readonly holds = new Set<string>();
  private readonly closer = new AbortController();

  static async over(store: LedgerStore, retainMs: number, warn: (message: string) => void): Promise<Records> {
    const { ledger, owner } = await Ledger.withOwner(store, retainMs, warn);
    return new Records(ledger, owner);
  }

  private constructor(
    private readonly ledger: Ledger,
    private readonly owner: string,
  ) {
    // Every duplicate that waits listens.
    setMaxListeners(0, this.closer.signal);
  }

  get storeId(): string {
    return this.ledger.store.id;
  }

  /** Gives a hold once it is durable that this copy, and no other, is the one to run. */
  async admit(
    id: EntryId,
    fingerprint: string,
    attempt: number | null,
  ): Promise<Hold | Exclude<Admission, "run">> {
    let admission = "run" as Admission;
    const hold = await this.take(id, fingerprint, (entry, recording) => {
      const decided = admit(entry, { attempt, recording, busy: false });
      admission = decided.admission;
      return decided.entry;
    });
    return hold ?? (admission as Exclude<Admission, "run">);
  }

  /** Null while another has had it for less than `patienceMs`. */
  async lock(id: EntryId, patienceMs: number): Promise<Hold | null> {
    await this.guard(() => this.current(id));
    return this.take(id, "", (entry, recording) => {
      const isHeld = entry.state === "running" && Date.now() - (entry.recording?.since ?? 0) < patienceMs;
      return isHeld ? entry : { ...entry, state: "running", recording, loss: null };
    });
  }

  /** Best effort: it only lets a duplicate see the task sooner. */
  async note(hold: Hold, note: Note): Promise<void> {
    const part = { log: hold.log, from: hold.notes, lines: [encode(note)] };
    await this.ledger.store.append(part).then(() => hold.notes++, this.ledger.warn);
  }

  end(hold: Hold, state: "completed" | "interrupted" | "cancelled", note: Note | null): Promise<void> {
    return this.settle(hold, (entry) => ({ ...entry, state }), note === null ? [] : [encode(note)]);
  }

  /** Only for a message that is known not to have run. */
  release(hold: Hold): Promise<void> {
    return this.settle(hold, release, []);
  }

  /** From now on no attempt up to this one can begin. */
  async fence(id: EntryId, attempt: number): Promise<void> {
    await this.guard(async () => {
      if ((await this.ledger.store.read(id)).attempt < attempt)
        await this.ledger.store.change(id, (entry) => fence(entry, attempt));
    });
  }

  read(id: EntryId): Promise<{ entry: Entry; note: Note | null }> {
    return this.guard(async () => {
      const entry = await this.current(id);
      let last: string | undefined;
      for (let from = 0, more = entry.recording !== null; more; ) {
        const page = await this.ledger.store.lines(entry.recording?.log ?? "", from);
        last = page.at(-1) ?? last;
        from += page.length;
        more = page.length > 0;
      }
      return { entry, note: last === undefined ? null : decode(last) };
    });
  }

  /** Waits until it is worth reading again. */
  pause(): Promise<void> {
    return sleep(systemClock, POLL_MS, this.closer.signal);
  }

  async close(): Promise<void> {
    if (this.closer.signal.aborted) return;
    this.closer.abort();
    await this.ledger.retire(this.owner, CLOSED).finally(() => this.ledger.close());
  }

  private async take(
    id: EntryId,
    fingerprint: string,
    decide: (entry: Entry, recording: NonNullable<Entry["recording"]>) => Entry,
  ): Promise<Hold | null> {
    const log = randomUUID();
    const recording = { log, owner: this.owner, fingerprint, since: Date.now(), whole: true };
    // Before the commit, or a reader in between would take the entry for one that we have lost.
    this.holds.add(log);
    let isOurs = false;
    try {
      const entry = await this.guard(() => this.ledger.store.change(id, (now) => decide(now, recording)));
      isOurs = entry.recording?.log === log;
      return isOurs ? { id, log, notes: 0 } : null;
    } finally {
      if (!isOurs) this.holds.delete(log);
    }
  }

  /** Made again until it works, since duplicates wait for it. */
  private async settle(hold: Hold, decide: (entry: Entry) => Entry, lines: string[]): Promise<void> {
    const { id, log, notes } = hold;
    const part = lines.length === 0 ? undefined : { log, from: notes, lines };
    while (!this.closer.signal.aborted) {
      try {
        await this.ledger.store.change(
          id,
          (entry) => (entry.recording?.log === log ? decide(entry) : entry),
          part,
        );
        break;
      } catch (error) {
        this.ledger.warn(error);
        await sleep(systemClock, REWRITE_MS, this.closer.signal);
      }
    }
    this.holds.delete(log);
  }

  /** The entry, once it is settled whether a run that it calls running still has an owner. */
  private async current(id: EntryId): Promise<Entry> {
    const { store } = this.ledger;
    const entry = await store.read(id);
    const { state, recording } = entry;
    if (state !== "running" || recording === null || this.holds.has(recording.log)) return entry;
    if (recording.owner !== this.owner) return this.ledger.sweep().then(() => store.read(id));
    // Its commit reached the disk though it was reported as failed. Or it has just ended.
    const isLost = (now: Entry): boolean => now.state === "running" && now.recording?.log === recording.log;
    return store.change(id, (now) =>
      isLost(now) ? { ...now, state: "interrupted", loss: UNRECORDED } : now,
    );
  }

  /** What is wrong with the store is for the server's log, and not for its callers. */
  private async guard<T>(use: () => Promise<T>): Promise<T> {
    if (this.closer.signal.aborted) throw refusal("unreadable");
    try {
      return await use();
    } catch (error) {
      this.ledger.warn(error);
      throw refusal("unreadable");
    }
  }
}

export function resultAsJson(result: Task | Message | null): { task?: unknown; message?: unknown } {
  if (result === null) return {};
  return isTask(result) ? { task: Task.toJSON(result) } : { message: Message.toJSON(result) };
}

function encode({ result, ...rest }: Note): string {
  return JSON.stringify({ ...rest, ...resultAsJson(result) });
}

function decode(line: string): Note {
  const { task, message, ...rest } = JSON.parse(line);
  return { ...rest, result: task ? Task.fromJSON(task) : message ? Message.fromJSON(message) : null };
}
