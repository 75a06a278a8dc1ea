import type { Entry } from "../core/ledger.js";
import type { Message } from "../core/link.js";
import type { EntryId } from "../store/ledger-store.js";
import type { Ledger } from "./ledger.js";
import { FLUSH_CHARACTERS, FLUSH_MS, REWRITE_MS } from "./limits.js";

/** One line of a turn's log: the agent's notification, its request for a permission or an action, or its reply. */
export type Line = { readonly notify: Message } | { readonly ask: Message } | { readonly reply: Message };

/** `soon` and `now` lines are shown at once. A `first` line, and all after it, wait until it is durable. */
export type Saving = "soon" | "now" | "first";

/** The log of a running turn. Memory holds only the lines that are not yet in the store. */
export class TurnLog {
  /** The entry as it was left, once the turn's end is durable. */
  final: Entry | null = null;
  private tail: string[] = [];
  private saved = 0;
  private unsavedCharacters = 0;
  /** The numbers of the `first` lines that are not yet durable. */
  private gates: number[] = [];
  private ending: ((entry: Entry) => Entry) | null = null;
  private writing = false;
  private callOffSave: (() => void) | null = null;

  constructor(
    private readonly ledger: Ledger,
    private readonly id: EntryId,
    readonly name: string,
    private readonly onNews: () => void,
  ) {}

  get length(): number {
    return this.saved + this.tail.length;
  }

  get isEnding(): boolean {
    return this.ending !== null;
  }

  /** For a `first` line. */
  isDurable(line: number): boolean {
    return !this.gates.includes(line);
  }

  add(line: Line, saving: Saving): void {
    const text = JSON.stringify(line);
    if (saving === "first") this.gates.push(this.length);
    this.tail.push(text);
    this.unsavedCharacters += text.length;
    if (saving === "soon" && this.unsavedCharacters < FLUSH_CHARACTERS) this.saveIn(FLUSH_MS);
    else queueMicrotask(() => void this.save());
    this.onNews();
  }

  /** The outcome is committed with the last lines, so no answer is seen that a repeat would not get. */
  end(decide: (entry: Entry) => Entry): void {
    // If a commit that seemed to fail did not, the key may belong to a later attempt when it is made again.
    this.ending ??= (entry) => (entry.recording?.log === this.name ? decide(entry) : entry);
    void this.save();
  }

  /** The lines that may be shown from that number on, or null if they must be read from the store. */
  recent(from: number): string[] | null {
    if (from < this.saved) return null;
    return this.tail.slice(from - this.saved, (this.gates[0] ?? this.length) - this.saved);
  }

  private saveIn(ms: number): void {
    this.callOffSave ??= this.ledger.clock.after(ms, () => void this.save());
  }

  private async save(): Promise<void> {
    this.callOffSave?.();
    this.callOffSave = null;
    if (this.writing || this.final !== null || (this.tail.length === 0 && this.ending === null)) return;
    const { ending } = this;
    const part = { log: this.name, from: this.saved, lines: [...this.tail] };
    this.writing = true;
    this.unsavedCharacters = 0;
    try {
      if (ending === null) await this.ledger.store.append(part);
      else this.final = await this.ledger.store.change(this.id, ending, part);
    } catch (error) {
      this.ledger.warn(error);
      this.saveIn(REWRITE_MS);
      return;
    } finally {
      this.writing = false;
    }
    const saved = part.from + part.lines.length;
    this.gates = this.gates.filter((gate) => gate >= saved);
    // Told before the lines are let go, so that a client which keeps up never has to read the store.
    this.onNews();
    this.tail = this.tail.slice(part.lines.length);
    this.saved = saved;
    if (this.ending !== null || this.gates.length > 0) void this.save();
    else if (this.tail.length > 0) this.saveIn(FLUSH_MS);
  }
}
